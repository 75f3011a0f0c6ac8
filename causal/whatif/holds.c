#include "causal/whatif/holds.h"

#include "causal/tally.h"
#include "store/id_map.h"

// A release that wakes nobody is not seen, so an old acquisition may be long over. These say, in
// multiples of the wait, how far back one still counts, and how far back an unseen one may lie.
enum { SEEN_ACQUISITION_REACH = 20, UNSEEN_ACQUISITION_REACH = 4 };

struct search {
    const GArray *spans;
    GHashTable *busy_since;   // serial of a wait -> struct reading
    GHashTable *acquisitions; // (actor, lock) -> the wait that gave it the lock, until it lets go
    GHashTable *releases;     // lock -> when it was last handed on
};

static int by_wakeup(const void *left, const void *right)
{
    return COMPARE((*(const struct span *const *)left)->woke,
                   (*(const struct span *const *)right)->woke);
}

// Nobody takes a lock while asleep.
static int64_t awake_by(const GArray *spans, uint32_t actor, int64_t ts)
{
    size_t low = 0, high = spans->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct span *span = &g_array_index(spans, struct span, middle);
        if (span->actor < actor || (span->actor == actor && span->start <= ts))
            low = middle + 1;
        else
            high = middle;
    }
    const struct span *span = low ? &g_array_index(spans, struct span, low - 1) : NULL;
    return span && span->actor == actor && ts < span->ran ? span->start : ts;
}

static struct hold explain(struct search *search, const struct span *wait)
{
    struct hold hold = {wait->waker.actor, wait->resource, .end = wait->waker.ts};
    int64_t waited = wait->woke - wait->start;
    const struct span *taken = id_map_get(search->acquisitions, id_pair(hold.actor, hold.lock));
    struct reading since = {.actor = hold.actor};
    if (taken && (wait->start - taken->ran) / SEEN_ACQUISITION_REACH <= waited) {
        hold.start = taken->ran;
        since = *(struct reading *)id_map_get(search->busy_since, taken->serial);
    } else {
        int64_t surely = MAX(wait->start, (int64_t)id_map_number(search->releases, hold.lock));
        hold.start = awake_by(search->spans, hold.actor, surely);
        since.ts = MIN(hold.start, wait->start - waited * UNSEEN_ACQUISITION_REACH) - 1;
    }
    since.ts = MIN(since.ts, wait->start - 1);
    id_map_put(search->busy_since, wait->serial, g_memdup2(&since, sizeof(since)));
    id_map_remove(search->acquisitions, id_pair(hold.actor, hold.lock));
    id_map_put(search->acquisitions, id_pair(wait->actor, hold.lock), (void *)wait);
    id_map_put_number(search->releases, hold.lock, hold.end);
    return hold;
}

GHashTable *find_holds(const GArray *spans, GArray *holds)
{
    g_autoptr(GPtrArray) waits = g_ptr_array_new();
    for (size_t i = 0; i < spans->len; i++) {
        struct span *span = &g_array_index(spans, struct span, i);
        bool mirrors_task = span->partner && !(span->flags & SPAN_TASK);
        if (span->cause == CAUSE_LOCK && span->waker.serial && !mirrors_task &&
            !(span->flags & (SPAN_WOKE_EARLY | SPAN_INTERRUPTED)))
            g_ptr_array_add(waits, span);
    }
    g_ptr_array_sort(waits, by_wakeup);
    g_autoptr(GHashTable) acquisitions = id_map_new(NULL);
    g_autoptr(GHashTable) releases = id_map_new(NULL);
    struct search search = {spans, id_map_new(g_free), acquisitions, releases};
    for (size_t i = 0; i < waits->len; i++) {
        struct hold hold = explain(&search, waits->pdata[i]);
        if (hold.start < hold.end)
            g_array_append_val(holds, hold);
    }
    return search.busy_since;
}
