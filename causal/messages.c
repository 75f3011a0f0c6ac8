// Matches each read to the write of its last byte.
//
// TCP gives stream positions. Pipes and Unix sockets do not, so their bytes are counted, and the
// count is trusted only once the channel has been seen empty.
#include "causal/live.h"

// A reader that is not traced never consumes, so the oldest sends are forgotten.
enum { MAX_UNREAD_SENDS = 1 << 14 };

struct send {
    struct origin origin; // nobody, for bytes that arrived from outside the capture
    int64_t arrived;      // -1 until seen
    uint32_t channel;
    uint32_t position, bytes, taken;
    uint32_t flags; // the event's
    uint8_t cause;
    bool returned;  // the call is over
    bool delivered; // it has woken a reader
};

struct channel {
    GQueue sends; // unread, oldest first; reference-counted
    bool counted_from_empty;
    struct origin last_read;
    int64_t read_after_any; // the any_woke of the last reader
};

void channel_free(void *data)
{
    struct channel *channel = data;
    g_queue_clear_full(&channel->sends, g_rc_box_release);
    g_free(channel);
}

static struct channel *channel_of(struct live *live, uint32_t resource)
{
    struct channel *channel = id_map_get(live->channels, resource);
    if (!channel) {
        channel = g_new0(struct channel, 1);
        id_map_put(live->channels, resource, channel);
    }
    return channel;
}

static void drop_oldest(struct channel *channel)
{
    g_rc_box_release(g_queue_pop_head(&channel->sends));
}

static struct send *add_send(struct channel *channel, const struct send *send)
{
    if (channel->sends.length == MAX_UNREAD_SENDS) {
        drop_oldest(channel);
        channel->counted_from_empty = false;
    }
    g_queue_push_tail(&channel->sends, (g_rc_box_dup)(sizeof(*send), send));
    return g_queue_peek_tail(&channel->sends);
}

void finish_sending(struct life *life)
{
    if (life->sending)
        life->sending->returned = true;
    g_clear_pointer(&life->sending, g_rc_box_release);
}

void release_sends(struct life *life)
{
    finish_sending(life);
    g_clear_pointer(&life->woken_by, g_rc_box_release);
}

void on_send(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (!life)
        return;
    struct channel *channel = channel_of(live, event->resource);
    bool travels = event->flags & EVENT_POSITIONED && !(event->flags & EVENT_OPENING);
    struct send send = {.origin = origin_here(live, life, 0),
                        .arrived = travels ? -1 : live->now,
                        .channel = event->resource,
                        .position = event->value,
                        .bytes = event->bytes,
                        .flags = event->flags,
                        .cause = event->cause};
    if (event->flags & EVENT_SERVER && event->reverse) {
        const struct origin *request = &channel_of(live, event->reverse)->last_read;
        send.origin.request = (struct reading){request->actor, request->ts};
    }
    if (event->flags & (EVENT_EMPTY | EVENT_OPENING) && !channel->sends.length)
        channel->counted_from_empty = true;
    finish_sending(life);
    life->sending = g_rc_box_acquire(add_send(channel, &send));
}

void on_sent(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    struct send *send = life ? life->sending : NULL;
    if (!send || send->channel != event->resource)
        return;
    struct channel *channel = channel_of(live, event->resource);
    send->bytes = event->bytes;
    send->flags &= ~EVENT_UNKNOWN_LENGTH;
    if (event->flags & EVENT_UNKNOWN_LENGTH)
        channel->counted_from_empty = false;
    if (!send->bytes && g_queue_peek_tail(&channel->sends) == send)
        g_rc_box_release(g_queue_pop_tail(&channel->sends));
    finish_sending(life);
}

// Positions wrap at 32 bits.
static int64_t distance(uint32_t from, uint32_t to)
{
    return (int32_t)(to - from);
}

static bool reaches(const struct send *send, uint32_t position)
{
    return send->flags & EVENT_UNKNOWN_LENGTH || distance(send->position, position) <= send->bytes;
}

void on_arrive(struct live *live, const struct event *event)
{
    struct channel *channel = channel_of(live, event->resource);
    uint32_t end = event->value, start = end - event->bytes;
    bool explained = false;
    for (GList *link = channel->sends.tail; link; link = link->prev) {
        struct send *send = link->data;
        if (send->flags & EVENT_OPENING || distance(send->position, end) <= 0)
            continue;
        if (reaches(send, start + 1)) {
            send->arrived = live->now;
            explained = true;
        }
        if (distance(send->position, start) >= 0)
            break;
    }
    if (!explained)
        add_send(channel, &(struct send){.arrived = live->now,
                                         .position = start,
                                         .bytes = event->bytes,
                                         .flags = EVENT_POSITIONED,
                                         .returned = true});
}

struct match {
    struct send send;
    bool found, inferred;
};

static struct match match_marker(struct channel *channel, uint32_t marker)
{
    for (GList *link = channel->sends.head; link; link = link->next) {
        struct send *send = link->data;
        if (send->flags & marker) {
            struct match match = {*send, .found = true};
            g_queue_delete_link(&channel->sends, link);
            g_rc_box_release(send);
            return match;
        }
    }
    return (struct match){0};
}

static struct match match_position(struct channel *channel, uint32_t end)
{
    struct match match = {0};
    for (struct send *send; (send = g_queue_peek_head(&channel->sends)); drop_oldest(channel)) {
        if (send->flags & EVENT_OPENING)
            continue;
        if (send->flags & EVENT_CLOSING || distance(send->position, end) <= 0)
            break;
        // A FIN read together with the data takes one position more.
        match = (struct match){*send, .found = reaches(send, end - 1)};
        if (reaches(send, end + 1))
            break;
    }
    return match;
}

// The channel is empty, so whatever is known to have been written has been read.
static void settle(struct channel *channel, struct match *match)
{
    unsigned written = 0, place = 0;
    for (GList *link = channel->sends.head; link; link = link->next) {
        const struct send *send = link->data;
        place++;
        if (send->returned)
            written = place;
        else if (send->delivered)
            written = place - 1;
    }
    for (; written; written--, drop_oldest(channel)) {
        const struct send *send = g_queue_peek_head(&channel->sends);
        if (send->taken < send->bytes)
            *match = (struct match){*send, .found = true, .inferred = true};
    }
}

static struct match match_count(struct channel *channel, const struct event *event)
{
    struct match match = {0};
    bool empty = event->flags & EVENT_EMPTY;
    if (!channel->counted_from_empty || event->flags & EVENT_UNKNOWN_LENGTH) {
        if (empty && channel->sends.length) {
            match = (struct match){*(struct send *)g_queue_peek_tail(&channel->sends), true,
                                   !channel->counted_from_empty || channel->sends.length > 1};
            g_queue_clear_full(&channel->sends, g_rc_box_release);
        }
        channel->counted_from_empty = empty;
        return match;
    }
    uint32_t wanted = event->bytes;
    for (struct send *send; wanted && (send = g_queue_peek_head(&channel->sends));) {
        bool open_ended = send->flags & EVENT_UNKNOWN_LENGTH;
        uint32_t taken =
            open_ended ? wanted : MIN(wanted, send->bytes - MIN(send->taken, send->bytes));
        send->taken += taken;
        wanted -= taken;
        match = (struct match){*send, .found = !wanted};
        if (!open_ended && send->taken >= send->bytes)
            drop_oldest(channel);
    }
    if (empty)
        settle(channel, &match);
    else if (wanted)
        channel->counted_from_empty = false;
    return match;
}

static struct match match_read(struct channel *channel, const struct event *event)
{
    if (event->flags & (EVENT_OPENING | EVENT_CLOSING))
        return match_marker(channel, event->flags & (EVENT_OPENING | EVENT_CLOSING));
    if (event->flags & EVENT_POSITIONED)
        return match_position(channel, event->value);
    return match_count(channel, event);
}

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

static void credit_sender(struct span *span, const struct send *send)
{
    if (!send->origin.actor || send->origin.actor == span->actor || send->origin.ts >= span->woke)
        return;
    span->waker = send->origin;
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
        credit_sender(span, first);
}

// The first read after a wait shows what that wait was for, where the wakeup did not.
static void explain_wait(struct live *live, struct life *life, const struct event *event,
                         const struct match *match)
{
    struct span *span = &life->span;
    bool on_anything = !span->resource && (span->flags & (SPAN_ANY | SPAN_QUEUED));
    bool on_listener = event->flags & EVENT_OPENING && span->cause == CAUSE_SOCKET;
    if (life->consumed || span->flags & SPAN_FOR_ROOM || !match->found ||
        !(on_anything || on_listener || span->resource == event->resource))
        return;
    const struct send *send = &match->send;
    if (came_by_courier(span) && MAX(send->arrived, send->origin.ts) <= span->woke) {
        // A task could have run as soon as its socket was readable.
        if (span->flags & SPAN_QUEUED && send->arrived >= 0)
            span->woke = MAX(send->arrived + 1, span->start + 1);
        span->woke = MIN(span->woke, span->ran);
        credit_sender(span, send);
    } else if (!life->woken_by || life->woken_by->channel != event->resource) {
        return;
    }
    span->cause = event->cause;
    if (!on_listener)
        span->resource = event->resource;
    link_wake_to_message(live, life);
}

static void record(struct live *live, struct life *life, struct message *message, bool follow)
{
    const struct span *span = &life->span;
    const struct origin *sender = &message->sender;
    if (sender->actor && sender->actor == span->waker.actor && !life->consumed &&
        (message->cause == CAUSE_JOIN ? span->cause == CAUSE_JOIN
                                      : span->flags & SPAN_MESSAGE && sender->ts <= span->woke))
        message->flags |= MESSAGE_WOKE;
    follow = follow && sender->actor && !(message->flags & MESSAGE_WOKE);
    tick(live);
    if (follow || (!(message->flags & MESSAGE_WOKE) && sender->actor && sender->ts >= span->ran))
        split_running(live, life);
    if (follow)
        life->span.flags |= SPAN_INPUT;
    message->read = (struct reading){life->actor, live->now};
    message->serial = life->span.serial;
    message_batch_add(live->messages, message);
}

void record_join(struct live *live, struct life *life, struct origin child, uint32_t flags)
{
    if (!child.actor || child.ts <= live->gap_end || child.actor == life->actor)
        return;
    struct message message = {
        .sender = child, .arrived = child.ts, .flags = flags, .cause = CAUSE_JOIN};
    bool after_any = life->any_woke && child.ts > life->any_woke && !(flags & MESSAGE_INFERRED);
    record(live, life, &message, after_any || flags & MESSAGE_AWAITED);
}

void on_consume(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (!life)
        return;
    origin_here(live, life, 0);
    finish_sending(life);
    uint32_t awaited = event->flags & EVENT_AWAITED ? MESSAGE_AWAITED : 0;
    if (event->other) {
        record_join(live, life, last_origin(live, event->other), awaited);
        life->consumed = true;
        return;
    }
    struct channel *channel = channel_of(live, event->resource);
    struct match match = match_read(channel, event);
    explain_wait(live, life, event, &match);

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
    bool in_batch = life->any_woke && channel->read_after_any != life->any_woke &&
                    message.arrived > life->any_woke && message.arrived <= life->any_batch_end;
    record(live, life, &message, message.sender.actor != life->actor && (in_batch || awaited));
    life->consumed = true;
    life->any_batch_end = MIN(life->any_batch_end, live->now);
    channel->read_after_any = life->any_woke;
    channel->last_read =
        (struct origin){.actor = life->actor, .serial = life->span.serial, .ts = message.read.ts};
}
