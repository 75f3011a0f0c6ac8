// Actors that wait for one another in a cycle.
#include "causal/findings/inquiry.h"
#include "causal/locks/hangs.h"

void find_deadlock(struct inquiry *inquiry)
{
    struct subject subject = inquiry->path->subject;
    // The default subject stands for the whole capture, whoever is stuck in it.
    bool whole = subject_is_default(inquiry->analysis, subject);
    g_autoptr(GArray) deadlocks = deadlocks_between(inquiry->analysis, whole ? 0 : subject.from,
                                                    whole ? INT64_MAX : subject.to);
    for (size_t i = 0; i < deadlocks->len; i++) {
        const struct deadlock *deadlock = &g_array_index(deadlocks, struct deadlock, i);
        const struct hang *first = &g_array_index(deadlock->waits, struct hang, 0);
        bool resolved = deadlock->outcome == CYCLE_ABANDONED;
        int64_t cost = MIN(deadlock->end, subject.to) - MAX(deadlock->start, subject.from);
        if (resolved && !is_notable(inquiry, cost * MIN(deadlock->times, 16)))
            continue;
        g_autofree char *text = deadlock_text(inquiry->names, deadlock);
        add_finding(inquiry,
                    (struct finding){
                        .kind = "deadlock",
                        .cost = MAX(cost, 0),
                        .remedy = "Take the locks in one order everywhere, and let go of a lock "
                                  "before waiting for anyone who needs it.",
                        .overrides = true,
                        .start = deadlock->start,
                        .end = deadlock->end,
                        .culprit = first->owner,
                        .delayed = first->actor,
                        .resource = first->resource,
                        .stack = first->stack,
                        .evidence = g_strsplit("locks", " ", 0)},
                    g_string_new(text));
    }
}
