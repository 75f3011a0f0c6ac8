// The forward pass's account of locks: each attempt that had to wait, who holds what, and cycles.
#pragma once

#include "store/rows.h"

struct live;
struct life;

// store/locks.sql tests these bits by number.
enum lock_wait_flag {
    LOCK_WAIT_UNENDED = 1 << 0,
    LOCK_WAIT_GAVE_UP = 1 << 1, // a timeout or a signal ended it
    LOCK_WAIT_IN_KERNEL = 1 << 2,
};

enum cycle_outcome { CYCLE_OUTLASTED, CYCLE_INTERRUPTED, CYCLE_ABANDONED };

// An actor's latest wait, from its first sleep to its last wakeup.
struct attempt {
    int64_t start, end;  // `end` is 0 while it sleeps
    int64_t reported_ns; // when its source says that the latest sleep began
    int64_t holder_seen;
    int64_t ran_before;
    uint32_t resource, stack;
    uint32_t holder, holder_stack; // of a join: whom it is for
    uint32_t sleeps;               // 0 if there is no attempt
    uint8_t cause, flags;
    bool interrupted;
    bool holder_is_process; // so any of its threads may let go
    bool is_mirror;         // a thread's, whose task has the same
    bool is_idle;           // a worker with nothing to do
    bool in_cycle;          // that has been recorded
};

struct lock_tracker *lock_tracker_new(struct db *trace);
// Call it before the survivors' lives are ended.
void locks_at_capture_end(struct live *live, GList *survivors);
void lock_tracker_finish(struct lock_tracker *tracker);

// The life's open span has just begun as a wait; has just got its waker; is the life's last.
void locks_at_sleep(struct live *live, struct life *life, const struct event *event);
void locks_at_wake(struct live *live, struct life *life);
void locks_at_end(struct live *live, struct life *life);
void locks_at_gap(struct live *live, GList *lives);

void locks_at_acquire(struct live *live, uint32_t lock, uint32_t actor);
void locks_at_release(struct live *live, uint32_t lock);
void on_held_by(struct live *live, const struct event *event);
void on_contended(struct live *live, const struct event *event);
