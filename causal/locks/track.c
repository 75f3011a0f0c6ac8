#include "causal/locks/track.h"

#include "causal/live.h"

enum { LONGEST_CYCLE = 256, MOST_CYCLES = 256, BRIEFEST_CYCLE_NS = 1000000 };
enum { LONGEST_EXIT_NS = 200000000 };

struct lock_state {
    uint32_t owner; // 0 if it is free or unknown
    int64_t acquired, handed_on;
    int64_t acquisitions, held, longest_hold; // where a source sees them all
};

struct lock_tracker {
    struct db *db;
    struct db_batch *waits;
    GHashTable *locks; // resource -> struct lock_state
    int cycles;
    bool met_gap;
};

struct lock_tracker *lock_tracker_new(struct db *trace)
{
    struct lock_tracker *tracker = g_new(struct lock_tracker, 1);
    *tracker = (struct lock_tracker){
        .db = trace, .waits = db_batch_new(trace, "_lock_waits", 9), .locks = id_map_new(g_free)};
    return tracker;
}

void lock_tracker_finish(struct lock_tracker *tracker)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tracker->locks);
    for (void *resource, *value; g_hash_table_iter_next(&iterator, &resource, &value);) {
        const struct lock_state *lock = value;
        if (lock->acquisitions && !tracker->met_gap)
            db_run(tracker->db,
                   "INSERT OR IGNORE INTO _lock_facts VALUES (?, NULL, NULL, NULL, ?, ?, ?)",
                   DB_INT(GPOINTER_TO_SIZE(resource)), DB_INT(lock->acquisitions),
                   DB_ID(lock->held), DB_ID(lock->longest_hold));
    }
    db_batch_finish(tracker->waits);
    g_hash_table_unref(tracker->locks);
    g_free(tracker);
}

static struct lock_state *state_of(struct live *live, uint32_t resource)
{
    struct lock_state *lock = id_map_get(live->locks->locks, resource);
    if (!lock) {
        lock = g_new0(struct lock_state, 1);
        id_map_put(live->locks->locks, resource, lock);
    }
    return lock;
}

static bool is_asleep(const struct life *life)
{
    return life->attempt.sleeps && !life->attempt.end;
}

static uint32_t awaited_by(struct live *live, const struct life *life)
{
    const struct attempt *attempt = &life->attempt;
    if (attempt->cause != CAUSE_LOCK)
        return attempt->holder;
    const struct lock_state *lock = id_map_get(live->locks->locks, attempt->resource);
    // Parts of a file have holders of their own.
    if (attempt->holder && (!lock || attempt->holder_seen > lock->handed_on))
        return attempt->holder;
    return lock ? lock->owner : 0;
}

static void store_wait(struct live *live, uint32_t actor, const struct attempt *attempt)
{
    db_batch_add(live->locks->waits,
                 (int64_t[]){attempt->start, attempt->end - attempt->start, actor,
                             null_if_zero(attempt->resource), null_if_zero(attempt->stack),
                             null_if_zero(attempt->holder), null_if_zero(attempt->holder_stack),
                             null_if_zero(attempt->sleeps), attempt->flags});
}

static void close_attempt(struct live *live, struct life *life)
{
    struct attempt *attempt = &life->attempt;
    // Without its wakeup, nothing says when the wait ended.
    if (attempt->cause == CAUSE_LOCK && attempt->end && !attempt->is_mirror)
        store_wait(live, life->actor, attempt);
    *attempt = (struct attempt){0};
}

// Looked for just as a wait ends, so that a cycle is found whatever broke it.
static void look_for_cycle(struct live *live, struct life *first, enum cycle_outcome outcome)
{
    struct life *members[LONGEST_CYCLE], *next = first;
    size_t count = 0;
    do {
        if (!next || !is_asleep(next) || next->attempt.in_cycle || count == LONGEST_CYCLE ||
            next->attempt.holder_is_process || live->now - next->attempt.start < BRIEFEST_CYCLE_NS)
            return;
        members[count++] = next;
        next = id_map_get(live->lives, awaited_by(live, next));
    } while (next != first);
    // Cycles that timeouts keep breaking must leave room for one that lasts.
    if (live->locks->cycles >= (outcome == CYCLE_ABANDONED ? MOST_CYCLES / 2 : MOST_CYCLES))
        return;
    live->locks->cycles++;
    for (size_t i = 0; i < count; i++) {
        struct attempt *attempt = &members[i]->attempt;
        attempt->in_cycle = true;
        db_run(live->db, "INSERT INTO _cycles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
               DB_INT(members[i]->actor), DB_INT(attempt->start), DB_INT(live->now),
               DB_INT(attempt->cause), DB_ID(attempt->resource), DB_ID(attempt->stack),
               DB_INT(members[(i + 1) % count]->actor), DB_INT(live->locks->cycles),
               DB_INT(outcome));
    }
}

// A thread that is being killed may still sleep on its way out.
static bool is_tidying_up(const struct attempt *attempt, const struct event *event)
{
    return attempt->interrupted && (event->cause == CAUSE_KERNEL || event->cause == CAUSE_DISK ||
                                    event->cause == CAUSE_PAGE_FAULT);
}

void locks_at_sleep(struct live *live, struct life *life, const struct event *event)
{
    struct attempt *attempt = &life->attempt;
    if (is_tidying_up(attempt, event))
        return;
    bool goes_on = (event->flags & (EVENT_RETRY | EVENT_AGAIN) || attempt->interrupted) &&
                   attempt->cause == event->cause && attempt->resource == event->resource &&
                   attempt->stack == event->stack;
    if (!goes_on)
        close_attempt(live, life);
    *attempt = (struct attempt){.start = goes_on ? attempt->start : life->span.start,
                                .reported_ns = event->ts,
                                .ran_before = life->time_in[STATE_RUNNING],
                                .resource = event->resource,
                                .stack = event->stack,
                                .sleeps = attempt->sleeps + 1,
                                .cause = event->cause,
                                .is_idle = event->flags & EVENT_IDLE,
                                .is_mirror = !life->is_task && life->task};
}

static void hand_on(struct live *live, uint32_t resource)
{
    struct lock_state *lock = state_of(live, resource);
    lock->handed_on = live->now;
    lock->owner = lock->acquired ? lock->owner : 0;
}

void locks_at_wake(struct live *live, struct life *life)
{
    const struct span *span = &life->span;
    struct attempt *attempt = &life->attempt;
    if (!is_asleep(life))
        return;
    // Some sources learn what a wait was for only from its wakeup.
    if (span->cause == CAUSE_LOCK) {
        attempt->cause = CAUSE_LOCK;
        attempt->resource = span->resource;
    }
    attempt->interrupted = span->flags & SPAN_INTERRUPTED;
    uint32_t owner = awaited_by(live, life);
    // A task is also woken to be cancelled, and then the lock still has its owner.
    bool cancelled = life->is_task && !life->carrier && owner && owner != span->waker.actor &&
                     owner != life->actor;
    if (attempt->interrupted || span->context == CONTEXT_TIMER || cancelled) {
        look_for_cycle(live, life, attempt->interrupted ? CYCLE_INTERRUPTED : CYCLE_ABANDONED);
        attempt->flags = LOCK_WAIT_GAVE_UP;
        attempt->holder = owner;
    } else {
        attempt->holder = span->waker.actor;
        attempt->holder_stack = span->waker.stack;
        if (attempt->cause == CAUSE_LOCK)
            hand_on(live, attempt->resource);
    }
    attempt->end = MAX(span->woke, attempt->start + 1);
}

static void leave_unended(struct live *live, struct life *life)
{
    life->attempt.holder = awaited_by(live, life);
    life->attempt.end = MAX(live->now, life->attempt.start + 1);
    life->attempt.flags = LOCK_WAIT_UNENDED;
}

// One that went on to compute for longer than it had waited was not killed by the signal.
static bool only_exited_since(const struct live *live, const struct life *life)
{
    const struct attempt *attempt = &life->attempt;
    int64_t ran = life->time_in[STATE_RUNNING] - attempt->ran_before +
                  (life->state == STATE_RUNNING ? live->now - life->span.ran : 0);
    return ran < MAX(attempt->end - attempt->start, LONGEST_EXIT_NS);
}

void locks_at_end(struct live *live, struct life *life)
{
    struct attempt *attempt = &life->attempt;
    bool still_waiting = is_asleep(life) && life->state == STATE_WAITING;
    if (still_waiting) {
        look_for_cycle(live, life, CYCLE_INTERRUPTED);
        leave_unended(live, life);
    }
    bool killed = attempt->interrupted && only_exited_since(live, life);
    if ((still_waiting || killed) && !attempt->is_idle &&
        (!life->is_task || (attempt->cause == CAUSE_LOCK && !life->carrier)))
        db_run(live->db, "INSERT INTO _hangs VALUES (?, ?, ?, ?, ?, ?, ?)", DB_INT(life->actor),
               DB_INT(attempt->start), DB_INT(attempt->end), DB_ID(attempt->cause),
               DB_ID(attempt->resource), DB_ID(attempt->stack), DB_ID(attempt->holder));
    close_attempt(live, life);
}

void locks_at_capture_end(struct live *live, GList *survivors)
{
    for (GList *link = survivors; link; link = link->next)
        look_for_cycle(live, link->data, CYCLE_OUTLASTED);
}

void locks_at_gap(struct live *live, GList *lives)
{
    for (GList *link = lives; link; link = link->next) {
        if (is_asleep(link->data))
            leave_unended(live, link->data);
        close_attempt(live, link->data);
    }
    live->locks->met_gap = true;
    g_hash_table_remove_all(live->locks->locks);
}

void locks_at_acquire(struct live *live, uint32_t resource, uint32_t actor)
{
    struct lock_state *lock = state_of(live, resource);
    lock->owner = actor;
    lock->acquired = live->now;
    lock->acquisitions++;
}

void locks_at_release(struct live *live, uint32_t resource)
{
    struct lock_state *lock = state_of(live, resource);
    int64_t hold = lock->acquired ? live->now - lock->acquired : 0;
    lock->held += hold;
    lock->longest_hold = MAX(lock->longest_hold, hold);
    lock->owner = 0;
    lock->acquired = 0;
}

void on_held_by(struct live *live, const struct event *event)
{
    struct life *life = id_map_get(live->lives, event->actor);
    if (!life || !is_asleep(life) || life->attempt.reported_ns != event->value)
        return;
    life->attempt.holder = event->other;
    life->attempt.holder_seen = live->now;
    life->attempt.holder_is_process = event->flags & EVENT_ANY;
    if (event->resource && life->attempt.cause == CAUSE_LOCK)
        state_of(live, event->resource)->owner = event->other;
    else if (event->resource)
        life->attempt.resource = life->span.resource = event->resource;
}

// The sleep that ended a wait for a kernel lock was for that lock, which its call did not show.
static void explain_kernel_sleep(struct life *life, const struct attempt *attempt)
{
    struct span *span = life ? &life->span : NULL;
    if (span && span->start >= attempt->start &&
        (span->cause == CAUSE_KERNEL || span->cause == CAUSE_PAGE_FAULT)) {
        span->cause = CAUSE_LOCK;
        span->resource = attempt->resource;
    }
}

void on_contended(struct live *live, const struct event *event)
{
    struct life *thread = id_map_get(live->lives, event->actor);
    if (!thread || event->value > event->ts)
        return;
    struct life *task = id_map_get(live->lives, thread->task);
    struct attempt attempt = {.start = event->value,
                              .end = MAX(event->ts, event->value + 1),
                              .resource = event->resource,
                              .stack = event->stack,
                              .holder = event->other,
                              .flags = LOCK_WAIT_IN_KERNEL |
                                       (event->flags & EVENT_SNAPSHOT ? LOCK_WAIT_UNENDED : 0) |
                                       (event->flags & EVENT_INTERRUPTED ? LOCK_WAIT_GAVE_UP : 0)};
    if (event->cause == CAUSE_LOCK && !(event->flags & EVENT_INTERRUPTED)) {
        explain_kernel_sleep(thread, &attempt);
        explain_kernel_sleep(task, &attempt);
    }
    if (thread->span.cause == CAUSE_LOCK && thread->span.resource == attempt.resource) {
        // With the program's own frames.
        attempt.stack = thread->span.stack ?: attempt.stack;
        attempt.holder = thread->span.waker.actor ?: attempt.holder;
        attempt.holder_stack = thread->span.waker.stack;
    }
    store_wait(live, (task ?: thread)->actor, &attempt);
}
