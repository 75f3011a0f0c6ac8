// Turns reads and joins into edges, and decides which of them the path should follow.
#include "causal/streams.h"
#include "causal/turns.h"

void note_waking_send(struct life *woken, struct life *waker)
{
    g_clear_pointer(&woken->woken_by, g_rc_box_release);
    if (waker && waker->sending)
        woken->woken_by = g_rc_box_acquire(waker->sending);
}

static void mark_woken_by(struct span *span, const struct send *send)
{
    bool is_request = !(send->flags & EVENT_SERVER) && send->cause == CAUSE_SOCKET;
    span->flags |= SPAN_MESSAGE | (is_request ? SPAN_REQUEST : 0);
    span->waker.request = send->origin.request;
}

// Replaces the courier that ended a wait with the message that it delivered.
static void credit_sender(struct life *life, const struct send *send)
{
    struct span *span = &life->span;
    if (span->flags & SPAN_QUEUED && send->arrived >= 0) {
        // A task could have run as soon as its socket was readable.
        span->woke = CLAMP(send->arrived + 1, span->start + 1, span->woke);
        if (send->arrived < span->start)
            return;
    }
    // The rest of a write may have been held back by its reader, so its start explains nothing.
    const struct origin *origin = send->taken ? &send->resumed : &send->origin;
    if (!origin->actor || origin->actor == span->actor || origin->ts >= span->woke)
        return;
    span->waker = *origin;
    if (origin->actor == life->beneath_wake.actor)
        span->waker.stack = life->beneath_wake.stack;
    span->flags |= send->taken ? SPAN_INFERRED : 0;
    mark_woken_by(span, send);
}

static bool came_by_courier(const struct span *span)
{
    return span->woke > span->start && span->context != CONTEXT_TIMER && !span->waker.serial &&
           span->context != CONTEXT_NONE && span->cause != CAUSE_SIGNAL;
}

void link_wake_to_message(struct live *live, struct life *life)
{
    struct span *span = &life->span;
    struct channel *channel = id_map_get(live->channels, span->resource);
    if (!channel || span->flags & SPAN_MESSAGE)
        return;
    if (life->woken_by && life->woken_by->channel == span->resource &&
        life->woken_by->origin.actor == span->waker.actor) {
        life->woken_by->delivered = true;
        mark_woken_by(span, life->woken_by);
    }
    if (!came_by_courier(span))
        return;
    if (span->flags & SPAN_FOR_ROOM) {
        // Room comes with an acknowledgement, some time after a read.
        const struct origin *read = &channel->last_read;
        if (read->ts > span->start && read->ts < span->woke && read->actor != span->actor) {
            span->waker = *read;
            span->flags |= SPAN_INFERRED;
        }
        return;
    }
    const struct send *first = NULL;
    for (GList *link = channel->sends.tail; link; link = link->prev) {
        const struct send *send = link->data;
        if (send->arrived >= 0 && send->arrived < span->start)
            break;
        if (send->arrived >= 0 && send->arrived <= span->woke)
            first = send;
    }
    if (first)
        credit_sender(life, first);
}

// The first read after a wait shows what that wait was for, where the wakeup did not.
static void explain_wait(struct live *live, struct life *life, const struct event *event,
                         const struct match *match)
{
    struct span *span = &life->span;
    bool on_anything = !span->resource && (span->flags & (SPAN_ANY | SPAN_QUEUED));
    bool on_listener = event->flags & EVENT_OPENING && span->cause == CAUSE_SOCKET;
    // Nothing is sent when a Unix socket or a pipe is closed.
    if (on_anything && !life->consumed && !match->found && event->flags & EVENT_CLOSING &&
        span->context == CONTEXT_DRIVER) {
        span->cause = event->cause;
        span->resource = event->resource;
    }
    if (life->consumed || span->flags & SPAN_FOR_ROOM || !match->found ||
        !(on_anything || on_listener || span->resource == event->resource))
        return;
    const struct send *send = &match->send;
    if (came_by_courier(span) && MAX(send->arrived, send->origin.ts) <= span->woke) {
        credit_sender(life, send);
    } else if (!life->woken_by || life->woken_by->channel != event->resource) {
        return;
    }
    span->cause = event->cause;
    if (!on_listener)
        span->resource = event->resource;
    link_wake_to_message(live, life);
}

static bool is_unexplained_io(const struct life *life)
{
    const struct span *span = &life->span;
    return span->flags & SPAN_QUEUED && span->context == CONTEXT_DRIVER &&
           span->cause == CAUSE_POLL && !life->consumed;
}

void explain_wait_for_connection(struct life *life, const struct event *send)
{
    if (!is_unexplained_io(life))
        return;
    life->span.cause = send->cause;
    life->span.resource = send->resource;
}

void explain_wait_for_room(struct live *live, struct life *life, const struct event *send)
{
    if (!is_unexplained_io(life))
        return;
    life->span.cause = send->cause;
    life->span.resource = send->resource;
    life->span.flags |= SPAN_FOR_ROOM;
    life->driven.woke = 0;
    link_wake_to_message(live, life);
}

// `begins` is what the span that starts with this input would be: SPAN_INPUT, SPAN_ANSWERED.
static void record(struct live *live, struct life *life, struct message *message, uint32_t begins)
{
    const struct span *span = &life->span;
    const struct origin *sender = &message->sender;
    if (sender->actor && sender->actor == span->waker.actor && !life->consumed &&
        (message->cause == CAUSE_JOIN ? span->cause == CAUSE_JOIN
                                      : span->flags & SPAN_MESSAGE && sender->ts <= span->woke))
        message->flags |= MESSAGE_WOKE;
    if (!sender->actor && message->cause == CAUSE_SOCKET && !life->consumed &&
        span->resource == message->resource && span->woke > span->start)
        message->flags |= MESSAGE_WOKE;
    if (message->flags & MESSAGE_OWN_WAIT)
        begins = message->flags & MESSAGE_AWAITED ? SPAN_INPUT : 0;
    else if (!sender->actor)
        begins &= ~SPAN_INPUT;
    else if (message->flags & MESSAGE_WOKE)
        begins = 0;
    tick(live);
    if (begins || (!(message->flags & MESSAGE_WOKE) && sender->actor && sender->ts >= span->ran))
        split_running(live, life);
    life->span.flags |= begins;
    message->read = (struct reading){life->actor, live->now};
    message->serial = life->span.serial;
    row_writer_message(live->rows, message);
}

void record_join(struct live *live, struct life *life, struct origin child, uint32_t flags)
{
    if (!child.actor || child.ts <= live->gap_end || child.actor == life->actor)
        return;
    struct message message = {
        .sender = child, .arrived = child.ts, .flags = flags, .cause = CAUSE_JOIN};
    struct any_wait *any = &life->any;
    bool after_any = any->woke && !(flags & MESSAGE_INFERRED) &&
                     (child.ts > any->woke || (any->consumed && child.actor == any->waker));
    record(live, life, &message, after_any || flags & MESSAGE_AWAITED ? SPAN_INPUT : 0);
}

// A join that was seen need not be inferred.
static void note_joined(struct live *live, uint32_t actor, struct life *joiner)
{
    struct life *child = id_map_get(live->lives, actor);
    if (child)
        child->joinable = false;
    for (unsigned i = 0; joiner->unjoined && i < joiner->unjoined->len; i++)
        if (g_array_index(joiner->unjoined, struct origin, i).actor == actor)
            g_array_remove_index_fast(joiner->unjoined, i);
}

// Whether the last wait for any of several things reported this input. The one that ended that
// wait needs following only if another was read first.
static bool is_in_batch(const struct any_wait *any, const struct channel *channel,
                        const struct message *message)
{
    int64_t earliest = any->consumed && message->resource == any->resource ? any->began : any->woke;
    return any->woke && channel->read_after_any != any->woke && message->arrived > earliest &&
           message->arrived <= any->batch_end;
}

// Before Linux 6.3, an outsider's write to a Unix socket is seen only if it wakes the reader.
static int64_t arrival_by_wakeup(const struct life *life, const struct channel *channel,
                                 uint32_t resource)
{
    const struct span *span = &life->span;
    if (span->resource == resource && span->cause == CAUSE_SOCKET && span->woke > span->start &&
        span->woke > channel->last_read.ts)
        return span->woke;
    return life->any.resource == resource && life->any.woke > channel->last_read.ts ? life->any.woke
                                                                                    : -1;
}

// An event loop has served others since it made the call that this read answers, so its own waits
// in between say little about that call.
static bool is_amid_requests(const struct life *life, const struct channel *channel,
                             const struct event *event)
{
    return !(event->flags & EVENT_SERVER) && !life->is_task && channel->call.actor == life->actor &&
           life->served.ts > channel->call.ts;
}

// Waits that a task begins by itself and that no traced actor ends: timers, and calls to outsiders.
//
// A task can have several at once, and is then polled for each. Its spans show one short wait after
// another, so each is also kept as a message that says when it really began.

void remember_timer(struct live *live, struct life *task, const struct event *event)
{
    struct origin set = origin_here(live, task, event->stack);
    task->timers = task->timers ?: id_map_new(g_free);
    id_map_put(task->timers, event->bytes, g_memdup2(&set, sizeof(set)));
}

static void note_await(struct life *task)
{
    const struct span *span = &task->span;
    if (!task->is_task || (task->consumed && !(span->flags & SPAN_QUEUED)) ||
        task->await.polled == span->ran)
        return;
    bool delivered = span->flags & SPAN_QUEUED && span->woke > span->start &&
                     (span->context == CONTEXT_TIMER || span->context == CONTEXT_DRIVER);
    if (delivered)
        task->await = (typeof(task->await)){span->start, span->ran};
    else
        task->await = (typeof(task->await)){task->driven.began, task->driven.woke};
}

// Of those that ended while the task was suspended, the path follows the last.
static bool mark_as_own(struct life *task, struct message *message, int64_t began)
{
    message->flags |= MESSAGE_OWN_WAIT;
    message->sender.request = (struct reading){task->actor, began};
    if (message->arrived <= task->await.since || message->arrived > task->await.polled)
        return false;
    task->await.since = message->arrived;
    return true;
}

static bool match_timer(struct life *task, const struct event *event, struct message *message)
{
    const struct origin *known = task->timers ? id_map_get(task->timers, event->bytes) : NULL;
    if (!known || known->ts >= event->value)
        return false;
    struct origin set = *known;
    id_map_remove(task->timers, event->bytes);
    *message = (struct message){.arrived = event->value, .cause = CAUSE_TIMER, .stack = set.stack};
    if (task->span.cause == CAUSE_TIMER && !task->span.stack)
        task->span.stack = set.stack;
    message->flags |= mark_as_own(task, message, set.ts) ? MESSAGE_AWAITED : 0;
    return true;
}

static void match_own_call(struct life *task, const struct channel *channel,
                           struct message *message)
{
    if (!task->is_task || message->sender.actor || channel->call.actor != task->actor)
        return;
    // A reply may come in parts.
    int64_t began = MAX(channel->call.ts, channel->last_read.ts);
    if (message->arrived <= began)
        return;
    message->flags &= ~MESSAGE_AWAITED;
    message->flags |= mark_as_own(task, message, began) ? MESSAGE_AWAITED : 0;
}

void on_consume(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (!life)
        return;
    origin_here(live, life, 0);
    finish_sending(life);
    note_await(life);
    if (event->cause == CAUSE_TIMER && !event->resource) {
        struct message timer;
        if (match_timer(life, event, &timer))
            record(live, life, &timer, 0);
        return;
    }
    uint32_t awaited = event->flags & EVENT_AWAITED ? MESSAGE_AWAITED : 0;
    if (event->other) {
        // A runtime's driver can watch for the end of a process as it does for data.
        struct origin child = last_origin(live, event->other);
        if (is_unexplained_io(life) && child.ts > life->span.start) {
            life->span.cause = CAUSE_JOIN;
            awaited = MESSAGE_AWAITED;
        }
        record_join(live, life, child, awaited);
        note_joined(live, event->other, life);
        life->consumed = life->any.consumed = true;
        return;
    }
    struct channel *channel = channel_of(live, event->resource);
    int64_t arrived = event->flags & EVENT_SERVER ? first_arrival(channel, event) : -1;
    struct match match = match_read(channel, event);
    explain_wait(live, life, event, &match);
    if (match.found && life->span.start > life->driven.began &&
        match.send.arrived > life->driven.began && match.send.arrived <= life->driven.woke)
        awaited = MESSAGE_AWAITED;
    life->driven.woke = 0;

    struct message message = {
        .arrived = -1,
        .resource = event->resource,
        .bytes = event->bytes,
        .cause = event->cause,
        .flags = awaited | (event->flags & EVENT_SERVER ? MESSAGE_REQUEST : 0) |
                 (match.inferred ? MESSAGE_INFERRED : 0),
    };
    if (match.found) {
        message.sender = match.send.origin;
        message.arrived = MAX(match.send.arrived, match.send.origin.ts);
    }
    if (arrived < 0)
        arrived = arrival_by_wakeup(life, channel, event->resource);
    if (!match.found)
        message.arrived = arrived;
    bool begins = !match.found || !match.send.taken;
    bool follow = awaited || (begins && is_in_batch(&life->any, channel, &message));
    if (event->flags & EVENT_SERVER && life->span.resource == event->resource &&
        !(life->span.flags & SPAN_FOR_ROOM))
        life->span.flags |= SPAN_REQUEST;
    bool amid = is_amid_requests(life, channel, event);
    if (!(event->flags & EVENT_SERVER) && !message.sender.actor)
        message.sender.request = channel->call;
    match_own_call(life, channel, &message);
    record(live, life, &message,
           (follow && message.sender.actor != life->actor ? SPAN_INPUT : 0) |
               (amid ? SPAN_ANSWERED : 0));
    life->consumed = life->any.consumed = true;
    life->last_read = (typeof(life->last_read)){event->resource, event->flags & EVENT_SERVER};
    // A call between tasks is no request: it would be ranked among those that it helps to answer.
    if (event->flags & EVENT_SERVER && event->cause != CAUSE_CONDITION)
        turn_read(live, life, event, message.read, arrived);
    life->any.batch_end = MIN(life->any.batch_end, live->now);
    channel->read_after_any = life->any.woke;
    if (begins) {
        channel->request = message.read;
        channel->answered_by = 0;
    }
    channel->last_read =
        (struct origin){.actor = life->actor, .serial = life->span.serial, .ts = message.read.ts};
}
