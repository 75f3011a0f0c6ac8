// How the walk goes through a wait, or through time spent ready.
#include <string.h>

#include "causal/locks/hangs.h"
#include "causal/walk.h"
#include "store/id_map.h"

void walk_enter_holder(struct walk *walk, uint32_t lock, uint32_t holder)
{
    struct origin earlier;
    walk->at.actor = holder;
    if (lock && release_between(walk->db, lock, walk->at.floor, walk->now, &earlier))
        walk_bound(walk, earlier.ts,
                   (struct exit){.action = NEXT_HOLDER, .lock = lock, .release = earlier});
}

static bool is_unclassified(const struct span *span)
{
    return span->cause == CAUSE_FUTEX || span->cause == CAUSE_KERNEL;
}

bool is_contention(const struct span *span)
{
    return span->cause == CAUSE_LOCK || span->cause == CAUSE_QUEUE || span->cause == CAUSE_DISK ||
           span->cause == CAUSE_PAGE_FAULT || span->flags & (SPAN_FOR_ROOM | SPAN_RIVAL) ||
           (is_unclassified(span) && !(span->flags & SPAN_GATHERED));
}

static struct via via_of(const struct span *span)
{
    return (struct via){.actor = span->actor,
                        .cause = span->cause,
                        .resource = span->resource,
                        .stack = span->stack,
                        .for_room = span->flags & SPAN_FOR_ROOM,
                        .by_rival = span->flags & SPAN_RIVAL && span->flags & SPAN_ANY};
}

// A server wakes now and then to check on a long wait, and goes back to it.
static bool is_same_wait(const struct span *earlier, const struct span *span)
{
    return span->flags & SPAN_RIVAL && span->stack && earlier->stack == span->stack &&
           !earlier->waker.serial;
}

// A wait that signals have interrupted began before they did.
static int64_t first_attempt(struct walk *walk, const struct span *span)
{
    enum { MOST_PREEMPTIONS = 4 };
    int64_t start = span->start;
    struct span earlier = *span;
    for (int preemptions = 0; start > walk->at.floor && preemptions < MOST_PREEMPTIONS &&
                              span_before(walk->spans, span->actor, earlier.start, &earlier);) {
        if (earlier.woke == earlier.start) {
            preemptions++;
        } else if ((earlier.flags & SPAN_INTERRUPTED && earlier.resource == span->resource) ||
                   is_same_wait(&earlier, span)) {
            start = earlier.start;
            preemptions = 0;
        } else {
            break;
        }
    }
    return start;
}

// Contention: whoever held the thing, but only for as long as the wait lasted.
static void descend(struct walk *walk, const struct span *span)
{
    walk_emit_wait(walk, span, MAX(span->waker.ts, span->start), 0);
    if (walk->now <= span->start)
        return;
    walk_bound(walk, first_attempt(walk, span), (struct exit){.action = RETURN});
    walk->at.via = walk_via_id(walk, via_of(span));
    walk->at.in_doubt |= is_unclassified(span);
    // What a rival holds, it holds for its own client.
    if (span->flags & SPAN_RIVAL)
        walk->at.serving = 0;
    walk_move_to(walk, span->waker.actor, span->cause == CAUSE_LOCK ? LINK_LOCK : LINK_WAKE,
                 span->flags & SPAN_INFERRED || is_unclassified(span));
    if (span->cause == CAUSE_LOCK)
        walk_enter_holder(walk, span->resource, span->waker.actor);
}

void walk_enter_waker(struct walk *walk, const struct span *span)
{
    // Without task identity, nothing proves that an event loop made this call for this request.
    bool untied = walk->at.serving && span->flags & SPAN_ANY && !(span->flags & SPAN_TASK);
    enum link link = span->flags & SPAN_MESSAGE  ? LINK_MESSAGE
                     : span->cause == CAUSE_JOIN ? LINK_JOIN
                                                 : LINK_WAKE;
    walk_enter_sender(walk, &span->waker, via_of(span), link,
                      untied || span->flags & SPAN_INFERRED || is_unclassified(span));
}

// Dependency: the last input to arrive, followed back past the start of the wait.
static void follow(struct walk *walk, const struct span *span)
{
    if (!(span->flags & SPAN_WOKE_EARLY) || span->context != CONTEXT_THREAD) {
        walk_emit_wait(walk, span, span->waker.ts, span->flags & SPAN_MESSAGE ? STEP_TRANSIT : 0);
        walk_enter_waker(walk, span);
        return;
    }
    // The time since an early wakeup is the sleeper's own. A thread had found its input missing
    // by then; a task may have had the whole of its poll still to do.
    walk_emit_wait(walk, span, span->start, 0);
    if (!(span->flags & SPAN_QUEUED))
        walk_bound(walk, span->waker.ts, (struct exit){.action = LEAVE_BY_WAKER, .span = *span});
}

static bool is_parked(const struct span *span)
{
    return !span->partner && (span->flags & (SPAN_IDLE | SPAN_ANY) ||
                              span->cause == CAUSE_CONDITION || span->cause == CAUSE_FUTEX);
}

// A wakeup that is its waker's last act announces an end, whatever it was delivered through.
static bool waker_then_ended(struct walk *walk, const struct span *span)
{
    if (span->cause != CAUSE_FUTEX)
        return false;
    int64_t death = (int64_t)id_map_number(walk->deaths, span->waker.actor);
    if (!death) {
        death = db_int(walk->db, INT64_MAX,
                       "SELECT end_ns FROM _lives WHERE actor_id = ? AND ended AND end_ns > 0",
                       DB_INT(span->waker.actor));
        id_map_put_number(walk->deaths, span->waker.actor, death);
    }
    return death < span->waker.ts + (span->woke - span->start) / 10;
}

// A subject can end in the middle of a wait. If the lock did not change hands after that, whoever
// released it in the end was its holder already.
static bool can_reach_waker(struct walk *walk, const struct span *span)
{
    struct origin release;
    struct span holder;
    return walk->now >= span->waker.ts ||
           (span->cause == CAUSE_LOCK &&
            span_before(walk->spans, span->waker.actor, walk->now, &holder) &&
            !release_between(walk->db, span->resource, walk->now, span->waker.ts, &release));
}

static bool is_for_other_client(const struct walk *walk, const struct span *span)
{
    return walk->at.serving && span->flags & SPAN_REQUEST && span->resource != walk->at.serving;
}

// The reply is to a call that was made before this request was read.
static bool is_for_earlier_call(const struct walk *walk, const struct span *span)
{
    return walk->at.serving && span->flags & SPAN_ANY && span->waker.request.actor &&
           walk->at.reader != span->actor && span->waker.request.ts < walk->at.serving_since;
}

// An event loop that has put a request aside goes on waking for other things. Returns whether this
// was such a wait, which is then put down to whatever brought the request back.
static bool walk_wait_for_others(struct walk *walk, const struct span *span)
{
    if (!walk->at.serving || !(span->flags & SPAN_ANY) || span->flags & SPAN_TASK ||
        walk->at.reader == span->actor)
        return false;
    bool for_others = is_for_other_client(walk, span) || is_for_earlier_call(walk, span);
    bool is_last = !walk->at.slept;
    walk->at.slept = true;
    if (!is_last && walk->at.pending.cause && (for_others || span->cause == CAUSE_TIMER)) {
        walk_emit(walk, span->start, walk->at.pending);
        return true;
    }
    struct step step = {.state = STATE_WAITING,
                        .cause = CAUSE_POLL,
                        .flags = STEP_INFERRED,
                        .stack = span->stack,
                        .call = span->call};
    if (!is_last && for_others) {
        walk_emit(walk, span->start, step);
        return true;
    }
    if (is_last && (for_others || span->cause == CAUSE_TIMER)) {
        step.cause = span->cause;
        step.resource = span->resource;
        step.flags |= span->flags & SPAN_REQUEST ? STEP_FOR_CLIENT : 0;
        walk->at.pending = step;
    }
    return false;
}

// A wait that never ended has no waker, but it may be known whom it was for.
static bool enter_awaited(struct walk *walk, const struct span *span)
{
    int64_t until;
    if (walk->stays_put || walk->exits->len >= MAX_NESTING)
        return false;
    uint32_t awaited = awaited_in_hang(walk->db, span, &until);
    if (!awaited || until <= MAX(span->start, walk->at.floor))
        return false;
    walk_emit_wait(walk, span, until, 0);
    if (span->cause == CAUSE_JOIN) {
        walk_move_to(walk, awaited, LINK_JOIN, false);
        return true;
    }
    walk_bound(walk, span->start, (struct exit){.action = RETURN});
    walk->at.via = walk_via_id(walk, via_of(span));
    walk_move_to(walk, awaited, LINK_LOCK, false);
    walk_enter_holder(walk, span->resource, awaited);
    return true;
}

// Nobody was in the task's way. If it awaits a timer, the runtime's clock is merely coarse.
static void emit_idle_worker(struct walk *walk, const struct span *park)
{
    struct step step = {
        .actor = walk->at.queued_task, .state = STATE_READY, .cause = walk->at.idle_cause};
    if (step.cause == CAUSE_TIMER) {
        step.state = STATE_WAITING;
        step.flags = STEP_OVERDUE;
    }
    walk_emit(walk, park->start, step);
}

void walk_wait(struct walk *walk, const struct span *span)
{
    if (span->flags & SPAN_UNKNOWN) {
        walk_emit_unknown(walk, span->start, node_id(span->serial, STATE_UNKNOWN));
        // The true chain may have left this actor during the gap.
        walk->at.in_doubt = true;
    } else if (walk->at.queued_task && is_parked(span)) {
        emit_idle_worker(walk, span);
    } else if (walk->at.reader == span->actor && span->flags & SPAN_REQUEST &&
               span->resource == walk->at.serving && !span->waker.serial) {
        walk_emit_wait(walk, span, span->start, STEP_TRANSIT);
    } else if (enter_awaited(walk, span) || walk_wait_for_others(walk, span)) {
        return;
    } else if (is_for_other_client(walk, span) || is_for_earlier_call(walk, span)) {
        walk_emit_wait(walk, span, span->start, STEP_INFERRED);
    } else if (!span->waker.serial || span->flags & SPAN_SPURIOUS || !can_reach_waker(walk, span) ||
               walk->exits->len >= MAX_NESTING) {
        walk_emit_wait(walk, span, span->start, 0);
    } else if (is_contention(span) && !waker_then_ended(walk, span)) {
        descend(walk, span);
    } else {
        follow(walk, span);
    }
}

void walk_ready(struct walk *walk, const struct span *span)
{
    bool queued = span->flags & SPAN_QUEUED;
    if (queued && span->partner && walk->exits->len < MAX_NESTING) {
        // A task waits for its worker: that is contention too.
        walk_bound(walk, span->woke, (struct exit){.action = RETURN_TO_TASK, .span = *span});
        walk->at.via = walk_via_id(walk, (struct via){.actor = span->actor, .cause = CAUSE_QUEUE});
        // One that was never polled again is taken to be waiting for its last worker.
        walk_move_to(walk, span->partner, LINK_QUEUE, walk->at.inferred || span->ran == span->end);
        walk->at.queued_task = span->actor;
        walk->at.idle_cause = span->cause == CAUSE_TIMER ? CAUSE_TIMER : CAUSE_QUEUE;
        return;
    }
    struct step step = {.state = STATE_READY,
                        .cause = queued                         ? CAUSE_QUEUE
                                 : span->flags & SPAN_THROTTLED ? CAUSE_THROTTLED
                                                                : CAUSE_CPU,
                        .node = node_id(span->serial, STATE_READY)};
    memcpy(step.behind, span->behind, sizeof(step.behind));
    walk_emit(walk, span->woke, step);
}
