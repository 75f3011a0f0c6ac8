// Contention, as the kinds of finding see it: who held the thing during each wait on the path, and
// what that holder itself was doing.
#pragma once

#include "causal/findings/inquiry.h"

// Consecutive steps during which one actor kept one wait from ending.
struct hold {
    uint32_t first, end; // steps
    int64_t from, to;
    struct via wait;
    uint32_t holder;  // 0 if it was not seen
    bool begins_wait; // rather than takes over from another holder
    bool passed_on;   // to one that queued at the same futex, and that then passed it on too
};

// The holds of the outermost waits that are `wanted`, in order, but for steps already explained.
struct spool *holds_under(const struct inquiry *inquiry,
                          bool (*wanted)(const struct inquiry *, const struct via *));

// Holds that add up to one finding.
struct delay {
    int64_t ns, waits;
    struct hold longest;
    struct tally deeds;  // the holders' own
    GHashTable *holders; // actor -> time
    GHashTable *waiters; // the same
    struct spool *holds;
};

// A map from keys of the caller's choice to struct delay.
GHashTable *delays_new(void);
void delays_add(GHashTable *delays, uint64_t key, const struct inquiry *inquiry,
                const struct hold *hold);
// One delay for each resource that `wanted` waits were on.
GHashTable *delays_by_resource(const struct inquiry *inquiry,
                               bool (*wanted)(const struct inquiry *, const struct via *));
// Calls `report` with each delay that is at least `is_notable`.
void report_notable(struct inquiry *inquiry, GHashTable *delays,
                    void (*report)(struct inquiry *, const struct delay *));

// Fills in the finding's cost, actors and times, adds it, and marks the delay's steps as explained.
void add_delay(struct inquiry *inquiry, const struct delay *delay, struct finding finding,
               GString *text);
// "a waited 12 ms", or "a and 3 others waited 12 ms, in 40 waits,".
void append_waited(GString *text, struct catalog *names, const struct delay *delay);
// "b slept on a timer in f (f.c:3)".
void append_holders(GString *text, struct catalog *names, const struct delay *delay);

static inline bool holders_waited(const struct delay *delay)
{
    return delay->deeds.time_in[STATE_WAITING] > delay->ns / 2;
}

static inline bool is_wait_for_worker(const struct via *wait)
{
    return wait->cause == CAUSE_QUEUE && !wait->resource && !wait->for_reply;
}

// Whether a wait for a worker was one job's behind another, on a thread that runs only jobs.
bool is_pool_queue(const struct inquiry *inquiry, const struct hold *hold);
// Whether the runtime of this task preempts it.
bool is_preempted(const struct inquiry *inquiry, uint32_t task);
