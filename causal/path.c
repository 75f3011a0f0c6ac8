#include "causal/path.h"

#include <string.h>

#include "causal/locks/hangs.h"
#include "store/id_map.h"
#include "store/requests.h"

// Far beyond any real nesting of waits; it bounds the walk on a damaged trace.
enum { MAX_NESTING = 4096 };
enum { STEPS_BETWEEN_WAYPOINTS = 2048 };

// Where the walk is, and what it owes that position to.
struct place {
    uint32_t actor;
    uint32_t via;
    int64_t floor; // it must come back out at this time
    bool inferred;
    bool in_doubt;         // it came here across a gap, or through a wait of unknown purpose
    uint32_t reader;       // it is on its way back to the arrival of an input of this actor
    uint32_t serving;      // the channel of the request being served; other requests are not causes
    int64_t serving_since; // when that request was read
    bool slept;            // it has gone back past a wait of this actor for any of several things
    struct step pending;   // that wait, if the request's earlier waits there were for the same
    uint32_t queued_task;  // it is on this task's worker only to see what kept the task waiting
    uint8_t idle_cause;    // what to call that task's time while the worker was parked
};

// What to do on reaching the floor.
struct exit {
    enum {
        RETURN,
        RETURN_TO_TASK,
        NEXT_HOLDER,
        LEAVE_BY_REQUEST,
        LEAVE_BY_SENDER,
        LEAVE_BY_CALL,
        LEAVE_BY_OWN_WAIT,
        LEAVE_BY_WAKER
    } action;
    struct place outer;
    uint32_t lock; // NEXT_HOLDER
    union {
        struct message message; // the other ways to leave
        struct origin release;  // NEXT_HOLDER
        struct span span;       // RETURN_TO_TASK and LEAVE_BY_WAKER
    };
};

struct walk {
    struct db *db;
    struct span_cursor *spans;
    struct path *path;
    GArray *exits;
    GHashTable *via_ids; // hash of a via -> its id
    GHashTable *deaths;  // actor -> when it ended
    struct place at;
    int64_t now;
    size_t steps_at_waypoint;
    struct reading first_read; // of the subject, if that is a request
    enum link link;
    bool stays_put;
};

const char *link_word(enum link link)
{
    static const char *const words[] = {"sequence", "spawn", "wake",         "message",
                                        "join",     "lock",  "queued_behind"};
    return words[link];
}

enum link wake_link(const struct span *span)
{
    return span->flags & SPAN_SPAWNED   ? LINK_SPAWN
           : span->cause == CAUSE_JOIN  ? LINK_JOIN
           : span->cause == CAUSE_LOCK  ? LINK_LOCK
           : span->flags & SPAN_MESSAGE ? LINK_MESSAGE
                                        : LINK_WAKE;
}

static uint32_t via_id(struct walk *walk, struct via via)
{
    via.outer = walk->at.via;
    uint64_t key = id_pair(via.outer, via.actor) * 0x9e3779b97f4a7c15U +
                   id_pair(via.resource, via.stack) * 0xc2b2ae3d27d4eb4fU +
                   (uint64_t)(via.cause << 4 | via.by_rival << 3 | via.unread_reply << 2 |
                              via.for_reply << 1 | via.for_room);
    uint32_t id = id_map_number(walk->via_ids, key);
    if (!id) {
        id = walk->path->vias->len;
        g_array_append_val(walk->path->vias, via);
        id_map_put_number(walk->via_ids, key, id);
    }
    return id;
}

// Accounts for the time from `start` to now, and moves back to `start`.
static void emit(struct walk *walk, int64_t start, struct step step)
{
    const struct subject *subject = &walk->path->subject;
    start = MAX(start, walk->at.floor);
    if (start >= walk->now)
        return;
    step.start = MAX(start, subject->from);
    step.end = MIN(walk->now, subject->to);
    step.actor = step.actor ?: walk->at.actor;
    step.via = walk->at.via;
    step.flags |= walk->at.inferred || walk->at.in_doubt ? STEP_INFERRED : 0;
    step.link = walk->link;
    walk->now = start;
    walk->link = LINK_SEQUENCE;
    GArray *steps = walk->path->steps;
    struct step *next = steps->len ? path_step(walk->path, steps->len - 1) : NULL;
    if (next && next->flags & STEP_OVERDUE && next->actor == step.actor &&
        next->start == step.end && step.cause == CAUSE_TIMER && step.start < step.end &&
        !(step.flags & STEP_OVERDUE)) {
        step.end = next->end;
        step.link = next->link;
        *next = step;
        return;
    }
    if (step.start < step.end)
        g_array_append_val(walk->path->steps, step);
}

static void emit_unknown(struct walk *walk, int64_t start, int64_t node)
{
    emit(walk, start, (struct step){.state = STATE_UNKNOWN, .cause = CAUSE_UNKNOWN, .node = node});
}

static void emit_wait(struct walk *walk, const struct span *span, int64_t start, uint8_t flags)
{
    bool unended = span->flags & SPAN_UNENDED && !(span->flags & SPAN_MET_GAP);
    flags |= (unended ? STEP_UNENDED : 0) | (span->flags & SPAN_FOR_ROOM ? STEP_FOR_ROOM : 0) |
             (span->flags & SPAN_BEGAN_EARLIER ? STEP_BEGAN_EARLIER : 0);
    flags |= span->flags & SPAN_INTERRUPTED ? STEP_INTERRUPTED : 0;
    flags |= span->flags & SPAN_REQUEST && !(flags & STEP_TRANSIT) ? STEP_FOR_CLIENT : 0;
    bool woken = !(span->flags & SPAN_SPURIOUS);
    emit(walk, start,
         (struct step){.state = STATE_WAITING,
                       .cause = span->cause,
                       .flags = flags,
                       .node = span->woke > span->start ? node_id(span->serial, STATE_WAITING) : 0,
                       .resource = span->resource,
                       .stack = span->stack,
                       .call = span->call,
                       .waker = woken ? span->waker.actor : 0,
                       .waker_stack = woken ? span->waker.stack : 0});
}

// Keeps the walk above `floor`; when it gets there it takes `exit`. Does nothing, and returns
// false, if it is already bound to stop sooner.
static bool bound(struct walk *walk, int64_t floor, struct exit exit)
{
    if (floor <= walk->at.floor && exit.action != RETURN && exit.action != RETURN_TO_TASK)
        return false;
    exit.outer = walk->at;
    g_array_append_val(walk->exits, exit);
    walk->at.floor = MAX(floor, walk->at.floor);
    return true;
}

static void move_to(struct walk *walk, uint32_t actor, enum link link, bool inferred)
{
    walk->at.actor = actor;
    walk->at.inferred = inferred;
    walk->at.queued_task = 0;
    walk->at.slept = false;
    walk->at.pending.cause = CAUSE_NONE;
    walk->link = link;
}

// A walk that enters an actor through a reply leaves through the request that it answers.
static void enter_sender(struct walk *walk, const struct origin *sender, struct via waiter,
                         enum link link, bool inferred)
{
    struct exit exit = {.action = LEAVE_BY_REQUEST};
    move_to(walk, sender->actor, link, inferred);
    if (!sender->request.actor || sender->request.ts > walk->now ||
        !message_at(walk->db, sender->request, &exit.message))
        return;
    bound(walk, exit.message.read.ts, exit);
    waiter.for_reply = true;
    walk->at.via = via_id(walk, waiter);
    walk->at.serving = exit.message.resource;
    walk->at.serving_since = exit.message.read.ts;
}

struct step own_wait_step(struct span_cursor *spans, const struct message *message)
{
    bool is_timer = message->cause == CAUSE_TIMER;
    struct step step = {.start = message->sender.request.ts,
                        .end = message->arrived + !is_timer, // as the span's own wait does
                        .actor = message->read.actor,
                        .state = STATE_WAITING,
                        .cause = message->cause,
                        .resource = message->resource,
                        .stack = is_timer ? message->stack : 0};
    struct span span;
    if (span_before(spans, step.actor, step.end, &span) && span.woke >= step.end) {
        step.node = node_id(span.serial, STATE_WAITING);
        step.stack = step.stack ?: span.stack;
    }
    return step;
}

// From arrival to reading, the time is the reader's; before that, the sender's.
static void follow_input(struct walk *walk, const struct message *message)
{
    if (message->flags & MESSAGE_OWN_WAIT)
        bound(walk, own_wait_step(walk->spans, message).end,
              (struct exit){.action = LEAVE_BY_OWN_WAIT, .message = *message});
    if (!message->sender.serial)
        return;
    bound(walk, message->arrived, (struct exit){.action = LEAVE_BY_SENDER, .message = *message});
    walk->at.reader = message->read.actor;
}

static void leave_by_sender(struct walk *walk, const struct message *message)
{
    emit(walk, message->sender.ts,
         (struct step){.actor = message->read.actor,
                       .state = STATE_WAITING,
                       .cause = message->cause,
                       .flags = STEP_TRANSIT,
                       .resource = message->resource});
    bool by_order_alone = !(message->flags & (MESSAGE_REQUEST | MESSAGE_AWAITED));
    enter_sender(walk, &message->sender,
                 (struct via){.actor = message->read.actor,
                              .cause = message->cause,
                              .resource = message->resource},
                 message->cause == CAUSE_JOIN ? LINK_JOIN : LINK_MESSAGE,
                 by_order_alone || message->flags & MESSAGE_INFERRED);
}

static bool is_the_subject(const struct walk *walk, const struct message *request)
{
    return walk->first_read.actor == request->read.actor && walk->first_read.ts == request->read.ts;
}

// A request from a connection is walked as its client's wait for the reply would be.
static void enter_request(struct walk *walk, uint32_t id)
{
    struct request request;
    struct exit exit = {.action = LEAVE_BY_REQUEST};
    if (!request_with_id(walk->db, id, &request) || request.first_read.ts > walk->now ||
        !message_at(walk->db, request.first_read, &exit.message))
        return;
    walk->first_read = request.first_read;
    bound(walk, request.first_read.ts, exit);
    walk->at.serving = request.channel;
    walk->at.serving_since = request.first_read.ts;
}

static void leave_by_request(struct walk *walk, const struct message *request)
{
    if (walk->at.actor != request->read.actor)
        move_to(walk, request->read.actor, LINK_SEQUENCE, true);
    if (request->sender.serial)
        follow_input(walk, request);
    else if (is_the_subject(walk, request))
        walk->at.reader = request->read.actor;
    else
        return;
    walk->at.serving = request->resource;
    if (!(request->flags & MESSAGE_WOKE))
        walk->at.via = via_id(walk, (struct via){.actor = request->sender.actor,
                                                 .cause = CAUSE_QUEUE,
                                                 .resource = request->resource});
}

// Without task identity, a call is taken to be a request's if it was made after that was read, and
// the loop read its reply last before it acted for the request.
static void follow_call(struct walk *walk, const struct message *reply)
{
    const struct reading *call = &reply->sender.request;
    if (walk->at.slept || walk->at.reader == reply->read.actor || !call->actor ||
        call->ts < walk->at.serving_since)
        return;
    struct exit exit = {.action = reply->sender.serial ? LEAVE_BY_SENDER : LEAVE_BY_CALL,
                        .message = *reply};
    bound(walk, reply->arrived < 0 ? walk->now : reply->arrived, exit);
    walk->at.reader = reply->read.actor;
    if (!(reply->flags & MESSAGE_WOKE))
        walk->at.via = via_id(walk, (struct via){.actor = reply->read.actor,
                                                 .cause = CAUSE_QUEUE,
                                                 .resource = reply->resource,
                                                 .unread_reply = true});
}

// The callee is outside the capture, so the whole call is one wait.
static void leave_by_call(struct walk *walk, const struct message *reply)
{
    emit(walk, reply->sender.request.ts,
         (struct step){.state = STATE_WAITING,
                       .cause = CAUSE_SOCKET,
                       .flags = STEP_INFERRED,
                       .resource = reply->resource});
}

// A lock may have passed through several holders during one wait.
static void enter_holder(struct walk *walk, uint32_t lock, uint32_t holder)
{
    struct origin earlier;
    walk->at.actor = holder;
    if (lock && release_between(walk->db, lock, walk->at.floor, walk->now, &earlier))
        bound(walk, earlier.ts,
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
    emit_wait(walk, span, MAX(span->waker.ts, span->start), 0);
    if (walk->now <= span->start)
        return;
    bound(walk, first_attempt(walk, span), (struct exit){.action = RETURN});
    walk->at.via = via_id(walk, via_of(span));
    walk->at.in_doubt |= is_unclassified(span);
    // What a rival holds, it holds for its own client.
    if (span->flags & SPAN_RIVAL)
        walk->at.serving = 0;
    move_to(walk, span->waker.actor, span->cause == CAUSE_LOCK ? LINK_LOCK : LINK_WAKE,
            span->flags & SPAN_INFERRED || is_unclassified(span));
    if (span->cause == CAUSE_LOCK)
        enter_holder(walk, span->resource, span->waker.actor);
}

static void enter_waker(struct walk *walk, const struct span *span)
{
    // Without task identity, nothing proves that an event loop made this call for this request.
    bool untied = walk->at.serving && span->flags & SPAN_ANY && !(span->flags & SPAN_TASK);
    enum link link = span->flags & SPAN_MESSAGE  ? LINK_MESSAGE
                     : span->cause == CAUSE_JOIN ? LINK_JOIN
                                                 : LINK_WAKE;
    enter_sender(walk, &span->waker, via_of(span), link,
                 untied || span->flags & SPAN_INFERRED || is_unclassified(span));
}

// Dependency: the last input to arrive, followed back past the start of the wait.
static void follow(struct walk *walk, const struct span *span)
{
    if (!(span->flags & SPAN_WOKE_EARLY) || span->context != CONTEXT_THREAD) {
        emit_wait(walk, span, span->waker.ts, span->flags & SPAN_MESSAGE ? STEP_TRANSIT : 0);
        enter_waker(walk, span);
        return;
    }
    // The time since an early wakeup is the sleeper's own. A thread had found its input missing
    // by then; a task may have had the whole of its poll still to do.
    emit_wait(walk, span, span->start, 0);
    if (!(span->flags & SPAN_QUEUED))
        bound(walk, span->waker.ts, (struct exit){.action = LEAVE_BY_WAKER, .span = *span});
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
        emit(walk, span->start, walk->at.pending);
        return true;
    }
    struct step step = {.state = STATE_WAITING,
                        .cause = CAUSE_POLL,
                        .flags = STEP_INFERRED,
                        .stack = span->stack,
                        .call = span->call};
    if (!is_last && for_others) {
        emit(walk, span->start, step);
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
    emit_wait(walk, span, until, 0);
    if (span->cause == CAUSE_JOIN) {
        move_to(walk, awaited, LINK_JOIN, false);
        return true;
    }
    bound(walk, span->start, (struct exit){.action = RETURN});
    walk->at.via = via_id(walk, via_of(span));
    move_to(walk, awaited, LINK_LOCK, false);
    enter_holder(walk, span->resource, awaited);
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
    emit(walk, park->start, step);
}

static void walk_wait(struct walk *walk, const struct span *span)
{
    if (span->flags & SPAN_UNKNOWN) {
        emit_unknown(walk, span->start, node_id(span->serial, STATE_UNKNOWN));
        // The true chain may have left this actor during the gap.
        walk->at.in_doubt = true;
    } else if (walk->at.queued_task && is_parked(span)) {
        emit_idle_worker(walk, span);
    } else if (walk->at.reader == span->actor && span->flags & SPAN_REQUEST &&
               span->resource == walk->at.serving && !span->waker.serial) {
        emit_wait(walk, span, span->start, STEP_TRANSIT);
    } else if (enter_awaited(walk, span) || walk_wait_for_others(walk, span)) {
        return;
    } else if (is_for_other_client(walk, span) || is_for_earlier_call(walk, span)) {
        emit_wait(walk, span, span->start, STEP_INFERRED);
    } else if (!span->waker.serial || span->flags & SPAN_SPURIOUS || !can_reach_waker(walk, span) ||
               walk->exits->len >= MAX_NESTING) {
        emit_wait(walk, span, span->start, 0);
    } else if (is_contention(span) && !waker_then_ended(walk, span)) {
        descend(walk, span);
    } else {
        follow(walk, span);
    }
}

static void walk_ready(struct walk *walk, const struct span *span)
{
    bool queued = span->flags & SPAN_QUEUED;
    if (queued && span->partner && walk->exits->len < MAX_NESTING) {
        // A task waits for its worker: that is contention too.
        bound(walk, span->woke, (struct exit){.action = RETURN_TO_TASK, .span = *span});
        walk->at.via = via_id(walk, (struct via){.actor = span->actor, .cause = CAUSE_QUEUE});
        // One that was never polled again is taken to be waiting for its last worker.
        move_to(walk, span->partner, LINK_QUEUE, walk->at.inferred || span->ran == span->end);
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
    emit(walk, span->woke, step);
}

// Other requests, and other inputs of a batch, are only what the reader was busy with.
static bool is_beside_the_point(const struct walk *walk, const struct message *input)
{
    return (walk->at.serving && input->flags & MESSAGE_REQUEST) ||
           (walk->at.reader == input->read.actor && !(input->flags & MESSAGE_AWAITED));
}

// The walk has come to the very start of a span that did not begin with a wait.
static void leave_span(struct walk *walk, const struct span *span)
{
    struct message input;
    bool answered = walk->at.serving && span->flags & SPAN_ANSWERED;
    if (span->flags & SPAN_SPAWNED && span->waker.serial) {
        move_to(walk, span->waker.actor, LINK_SPAWN, false);
    } else if ((answered || span->flags & SPAN_INPUT) && walk->exits->len < MAX_NESTING &&
               message_at(walk->db, (struct reading){span->actor, span->start}, &input)) {
        if (answered)
            follow_call(walk, &input);
        else if (!is_beside_the_point(walk, &input))
            follow_input(walk, &input);
    }
}

// A thread's time inside a poll belongs to the task.
static bool enter_polled_task(struct walk *walk, const struct span *span)
{
    struct span inner;
    if (span->flags & SPAN_TASK || !span->partner || walk->exits->len >= MAX_NESTING ||
        !span_before(walk->spans, span->partner, walk->now, &inner) || inner.end < walk->now ||
        inner.partner != span->actor)
        return false;
    int64_t floor = MAX(span->start, inner.flags & SPAN_QUEUED ? inner.ran : inner.start);
    if (floor >= walk->now)
        return false;
    // The walk comes back to a thread that is the subject, or that only held something up.
    // Otherwise its task's history is the cause, and the thread's own parks are not.
    if (walk->at.via || walk->at.reader == span->actor || span->actor == walk->path->subject.actor)
        bound(walk, floor, (struct exit){.action = RETURN});
    move_to(walk, span->partner, walk->link, walk->at.inferred);
    return true;
}

// So does a task's time inside another's poll, unless that is as brief as any call.
static bool enter_borrower(struct walk *walk, const struct span *span)
{
    enum { BRIEF_NS = 1000000 };
    if (!(span->flags & SPAN_LENT) || !span->partner || span->end - span->start < BRIEF_NS ||
        walk->exits->len >= MAX_NESTING)
        return false;
    bound(walk, span->start, (struct exit){.action = RETURN});
    move_to(walk, span->partner, walk->link, walk->at.inferred);
    return true;
}

static void take_exit(struct walk *walk)
{
    struct exit exit = g_array_index(walk->exits, struct exit, walk->exits->len - 1);
    g_array_set_size(walk->exits, walk->exits->len - 1);
    uint32_t inner_actor = walk->at.actor;
    walk->at = exit.outer;
    switch (exit.action) {
    case RETURN:
        walk->link = LINK_QUEUE;
        break;
    case RETURN_TO_TASK:
        walk->link = LINK_QUEUE;
        if (walk->now == exit.span.start)
            leave_span(walk, &exit.span);
        break;
    case LEAVE_BY_WAKER:
        enter_waker(walk, &exit.span);
        break;
    case NEXT_HOLDER:
        walk->link = LINK_LOCK;
        enter_holder(walk, exit.lock, exit.release.actor);
        break;
    case LEAVE_BY_REQUEST:
        walk->at.actor = inner_actor;
        leave_by_request(walk, &exit.message);
        break;
    case LEAVE_BY_SENDER:
        leave_by_sender(walk, &exit.message);
        break;
    case LEAVE_BY_CALL:
        leave_by_call(walk, &exit.message);
        break;
    case LEAVE_BY_OWN_WAIT:
        emit(walk, exit.message.sender.request.ts, own_wait_step(walk->spans, &exit.message));
        break;
    }
}

static void advance(struct walk *walk)
{
    struct span span;
    if (!span_before(walk->spans, walk->at.actor, walk->now, &span)) {
        // A task that was first seen at a poll has no history but its thread's.
        if (span_before(walk->spans, walk->at.actor, walk->now + 1, &span) &&
            span.flags & SPAN_TASK && span.partner && !walk->stays_put)
            move_to(walk, span.partner, LINK_SEQUENCE, true);
        else
            emit_unknown(walk, walk->at.floor, 0);
        return;
    }
    uint32_t actor = walk->at.actor;
    if (walk->stays_put) {
        span.waker.serial = span.partner = 0;
        span.flags &= ~(SPAN_INPUT | SPAN_ANSWERED);
    }
    if (span.end < walk->now)
        emit_unknown(walk, span.end, 0);
    else if (enter_polled_task(walk, &span) || enter_borrower(walk, &span))
        return;
    else if (walk->now > span.ran)
        emit(walk, span.ran,
             (struct step){.state = STATE_RUNNING, .node = node_id(span.serial, STATE_RUNNING)});
    else if (walk->now > span.woke)
        walk_ready(walk, &span);
    else
        walk_wait(walk, &span);
    if (walk->now == span.start && span.woke == span.start && walk->at.actor == actor)
        leave_span(walk, &span);
}

static void leave_waypoint(struct walk *walk)
{
    const struct place *at = &walk->at;
    size_t steps = walk->path->steps->len;
    if (steps < walk->steps_at_waypoint + STEPS_BETWEEN_WAYPOINTS || walk->exits->len || at->via ||
        at->reader || at->serving || at->queued_task)
        return;
    struct waypoint point = {walk->now, at->actor, at->inferred, at->in_doubt, walk->link};
    g_array_append_val(walk->path->waypoints, point);
    walk->steps_at_waypoint = steps;
}

static void resume(struct walk *walk, const struct waypoint *point)
{
    walk->now = point->ts;
    walk->at.actor = point->actor;
    walk->at.inferred = point->inferred;
    walk->at.in_doubt = point->in_doubt;
    walk->link = point->link;
}

static void reverse(GArray *steps)
{
    struct step *first = (struct step *)steps->data;
    for (size_t i = 0; i < steps->len / 2; i++) {
        struct step swapped = first[i];
        first[i] = first[steps->len - 1 - i];
        first[steps->len - 1 - i] = swapped;
    }
}

struct path *path_walk(struct db *trace, struct span_cursor *spans, struct subject subject,
                       const struct walk_limit *limit)
{
    struct path *path = g_new(struct path, 1);
    *path = (struct path){.subject = subject,
                          .steps = g_array_new(false, false, sizeof(struct step)),
                          .vias = g_array_new(false, true, sizeof(struct via)),
                          .waypoints = g_array_new(false, false, sizeof(struct waypoint)),
                          .samples = g_array_new(false, false, sizeof(struct path_sample))};
    g_array_set_size(path->vias, 1);
    struct walk walk = {.db = trace,
                        .spans = spans,
                        .path = path,
                        .exits = g_array_new(false, false, sizeof(struct exit)),
                        .via_ids = id_map_new(NULL),
                        .deaths = id_map_new(NULL),
                        .at = {.actor = subject.actor, .floor = subject.start},
                        .now = subject.end,
                        .stays_put = limit && limit->stays_put};
    if (limit && limit->resume)
        resume(&walk, limit->resume);
    if (subject.request)
        enter_request(&walk, subject.request);
    for (int idle_moves = 0; walk.now > subject.from;) {
        leave_waypoint(&walk);
        int64_t before = walk.now;
        if (limit && (path->steps->len >= limit->max_steps ||
                      (limit->stop && !walk.exits->len &&
                       limit->stop(walk.at.actor, walk.now, limit->data))))
            break;
        if (walk.now <= walk.at.floor) {
            take_exit(&walk);
        } else if (++idle_moves > MAX_NESTING) {
            emit_unknown(&walk, walk.at.floor, 0); // only a damaged trace has a cycle
        } else {
            advance(&walk);
        }
        idle_moves = walk.now < before ? 0 : idle_moves;
    }
    reverse(path->steps);
    path->first_link = walk.link;
    g_array_unref(walk.exits);
    g_hash_table_unref(walk.via_ids);
    g_hash_table_unref(walk.deaths);
    return path;
}

void path_free(struct path *path)
{
    if (!path)
        return;
    g_array_unref(path->steps);
    g_array_unref(path->vias);
    g_array_unref(path->samples);
    g_array_unref(path->waypoints);
    g_free(path);
}

const struct step *path_step_before(const struct path *path, int64_t ts)
{
    size_t low = 0, high = path->steps->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (path_step(path, middle)->end < ts)
            low = middle + 1;
        else
            high = middle;
    }
    return low < path->steps->len && path_step(path, low)->start < ts ? path_step(path, low) : NULL;
}
