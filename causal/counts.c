// Shares out what a thread counted among the segments that ran on it meanwhile, its tasks'
// included.
#include "causal/live.h"

// Without samples or switches there is no reading to empty the list.
enum { MOST_UNCOUNTED = 4096 };

struct uncounted {
    uint32_t actor;
    int64_t serial, start, end;
};

void note_uncounted(struct live *live, struct life *life, int64_t end)
{
    const struct span *span = &life->span;
    struct life *thread = life->is_task ? id_map_get(live->lives, span->partner) : life;
    if (!thread || span->ran >= end || (!life->is_task && span->partner))
        return;
    if (!thread->uncounted)
        thread->uncounted = g_array_new(false, false, sizeof(struct uncounted));
    if (thread->uncounted->len == MOST_UNCOUNTED)
        g_array_remove_range(thread->uncounted, 0, MOST_UNCOUNTED / 2);
    struct uncounted run = {life->actor, span->serial, span->ran, end};
    g_array_append_val(thread->uncounted, run);
}

static int64_t time_since(const struct uncounted *run, int64_t since)
{
    return MAX(run->end - MAX(run->start, since), 0);
}

void on_counted(struct live *live, const struct event *event)
{
    struct life *thread = id_map_get(live->lives, event->actor);
    struct life *acting = thread ? acting_life(live, event->actor) : NULL;
    if (acting && acting->state == STATE_RUNNING)
        note_uncounted(live, acting, live->now);
    if (!thread || !thread->uncounted)
        return;
    const struct uncounted *runs = (struct uncounted *)thread->uncounted->data;
    int64_t total = 0, shared = 0, given[COUNTS_PER_EVENT] = {0};
    for (size_t i = 0; i < thread->uncounted->len; i++)
        total += time_since(&runs[i], event->value);
    for (size_t i = 0; i < thread->uncounted->len; i++) {
        int64_t own = time_since(&runs[i], event->value);
        int64_t row[3 + COUNTS_PER_EVENT] = {runs[i].serial, runs[i].actor, own < total};
        bool any = false;
        shared += own;
        // By running sums, so that the parts add up exactly.
        for (int slot = 0; own && slot < COUNTS_PER_EVENT; slot++) {
            int64_t count = (int64_t)event->counts[slot] << (slot ? MIN(event->bytes, 16) : 0);
            int64_t due = (int64_t)((double)count * ((double)shared / (double)total));
            row[3 + slot] = due - given[slot];
            any |= due > given[slot];
            given[slot] = due;
        }
        if (any)
            db_batch_add(live->counts, row);
    }
    g_array_set_size(thread->uncounted, 0);
}
