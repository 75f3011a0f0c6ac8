// Finds the part of a wait that the critical path is under.
#include "causal/locks/census.h"
#include "causal/tally.h"
#include "store/id_map.h"

// An actor has two lists of stretches on the path: blocked, and running, which may be spinning.
static GArray *list_of(GHashTable *index, uint32_t actor, bool running)
{
    return id_map_get(index, id_pair(actor, running));
}

static void extend(GHashTable *index, uint32_t actor, bool running, const struct step *step)
{
    GArray *list = list_of(index, actor, running);
    if (!list)
        return;
    struct stretch *last = list->len ? &g_array_index(list, struct stretch, list->len - 1) : NULL;
    if (last && last->end >= step->start)
        last->end = step->end;
    else
        g_array_append_val(list, ((struct stretch){step->start, step->end}));
}

// A sleep for a kernel lock may go by the name of the call's own wait.
static bool could_be_for_a_lock(enum cause cause)
{
    return cause == CAUSE_LOCK || cause == CAUSE_KERNEL || cause == CAUSE_PAGE_FAULT ||
           cause == CAUSE_DISK || cause == CAUSE_TIMER;
}

static void want_list(GHashTable *index, uint32_t actor, bool running)
{
    if (!list_of(index, actor, running))
        id_map_put(index, id_pair(actor, running),
                   g_array_new(false, false, sizeof(struct stretch)));
}

GHashTable *index_path(const struct path *path, const GArray *waits)
{
    GHashTable *index = id_map_new((GDestroyNotify)g_array_unref);
    for (size_t i = 0; i < waits->len; i++) {
        const struct lock_wait *wait = &g_array_index(waits, struct lock_wait, i);
        want_list(index, wait->actor, false);
        if (wait->flags & LOCK_WAIT_IN_KERNEL)
            want_list(index, wait->actor, true);
    }
    for (size_t i = 0; waits->len && i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        if (step->state == STATE_RUNNING ||
            (step->state == STATE_WAITING && could_be_for_a_lock(step->cause)))
            extend(index, step->actor, step->state == STATE_RUNNING, step);
        for (const struct via *via = path_via(path, step->via); via;
             via = path_via(path, via->outer))
            if (!via->for_reply && could_be_for_a_lock(via->cause))
                extend(index, via->actor, false, step);
    }
    return index;
}

static void add_overlaps(const GArray *list, const struct lock_wait *wait, GArray *stretches)
{
    if (!list)
        return;
    const struct stretch *all = (const struct stretch *)list->data;
    size_t low = 0, high = list->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all[middle].end <= wait->start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < list->len && all[low].start < wait->end; low++) {
        struct stretch overlap = {MAX(all[low].start, wait->start), MIN(all[low].end, wait->end)};
        g_array_append_val(stretches, overlap);
    }
}

void add_time_on_path(const struct lock_census *census, const struct lock_wait *wait,
                      GArray *stretches)
{
    add_overlaps(list_of(census->on_path, wait->actor, false), wait, stretches);
    if (wait->flags & LOCK_WAIT_IN_KERNEL)
        add_overlaps(list_of(census->on_path, wait->actor, true), wait, stretches);
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct stretch *)left)->start, ((const struct stretch *)right)->start);
}

int64_t covered_time(GArray *stretches)
{
    g_array_sort(stretches, by_start);
    int64_t total = 0, reached = 0;
    for (size_t i = 0; i < stretches->len; i++) {
        struct stretch stretch = g_array_index(stretches, struct stretch, i);
        total += MAX(stretch.end - MAX(stretch.start, reached), 0);
        reached = MAX(reached, stretch.end);
    }
    return total;
}
