#include "causal/whatif/polls.h"

#include "store/id_map.h"

static void classify_task(GHashTable *polls, const struct span *spans, size_t count, int64_t to)
{
    bool timed_out = false, is_tick = false;
    uint32_t stack = 0;
    for (size_t i = 0; i < count; i++) {
        const struct span *span = &spans[i];
        if (span->woke > span->start && span->flags & SPAN_QUEUED) {
            bool by_timer = span->cause == CAUSE_TIMER && !span->waker.serial;
            is_tick = by_timer && timed_out && span->stack == stack;
            timed_out = by_timer;
            stack = span->stack;
        }
        bool ends_root = i + 1 == count && span->end < to && spans->flags & SPAN_SPAWNED &&
                         spans->waker.actor == span->partner;
        if (ends_root || is_tick)
            id_map_put_number(polls, span->end,
                              id_pair(span->actor, ends_root ? POLL_ENDS_ROOT : POLL_TICK));
    }
}

GHashTable *classify_polls(const GArray *spans, int64_t to)
{
    GHashTable *polls = id_map_new(NULL); // a span's end -> id_pair() of its task and role
    const struct span *all = (struct span *)spans->data;
    for (size_t first = 0, end = 0; first < spans->len; first = end) {
        while (end < spans->len && all[end].actor == all[first].actor)
            end++;
        if (all[first].flags & SPAN_TASK)
            classify_task(polls, all + first, end - first, to);
    }
    return polls;
}

enum poll_role poll_role_of(GHashTable *polls, const struct span *mirror)
{
    uint64_t found = id_map_number(polls, mirror->end);
    return found >> 32 == mirror->partner ? (uint32_t)found : POLL_PLAIN;
}
