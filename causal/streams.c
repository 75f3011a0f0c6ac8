// Matches each read to the write of its last byte.
//
// TCP gives stream positions. Pipes and Unix sockets do not, so their bytes are counted, and the
// count is trusted only once the channel has been seen empty.
#include "causal/streams.h"

#include "causal/turns.h"

// A reader that is not traced never consumes, so the oldest sends are forgotten.
enum { MAX_UNREAD_SENDS = 1 << 14 };

void channel_free(void *data)
{
    struct channel *channel = data;
    g_queue_clear_full(&channel->sends, g_rc_box_release);
    g_clear_pointer(&channel->closing, g_rc_box_release);
    g_free(channel);
}

struct channel *channel_of(struct live *live, uint32_t resource)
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
    struct send *send = g_queue_pop_head(&channel->sends);
    if (send->flags & EVENT_CLOSING) {
        g_clear_pointer(&channel->closing, g_rc_box_release);
        channel->closing = send;
    } else {
        g_rc_box_release(send);
    }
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

void stall_sending(struct life *life)
{
    if (life->sending)
        life->sending->stalled = true;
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
    g_clear_pointer(&life->timers, g_hash_table_unref);
}

// Positions wrap at 32 bits.
static int64_t distance(uint32_t from, uint32_t to)
{
    return (int32_t)(to - from);
}

// Where a write begins shows how much of the one before it was really written.
static void trim_last_send(struct channel *channel, uint32_t next_position)
{
    struct send *last = g_queue_peek_tail(&channel->sends);
    if (!last || !last->returned || last->flags & (EVENT_OPENING | EVENT_CLOSING))
        return;
    int64_t written = distance(last->position, next_position);
    if (written >= 0 && (written < last->bytes || last->flags & EVENT_UNKNOWN_LENGTH)) {
        last->bytes = written;
        last->flags &= ~EVENT_UNKNOWN_LENGTH;
    }
}

// A close that somebody else makes after the reply is only tidying up.
static struct reading answer_request(struct channel *requests, const struct life *sender,
                                     const struct event *event)
{
    if (event->flags & EVENT_CLOSING && requests->answered_by &&
        requests->answered_by != sender->actor)
        return (struct reading){0};
    requests->answered_by = sender->actor;
    return requests->request;
}

void on_send(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (!life)
        return;
    if (event->cause == CAUSE_TIMER && !event->resource) {
        remember_timer(live, life, event);
        return;
    }
    struct channel *channel = channel_of(live, event->resource);
    if (channel->may_be_full && !(event->flags & EVENT_CLOSING))
        explain_wait_for_room(live, life, event);
    if (channel->is_opening)
        explain_wait_for_connection(life, event);
    channel->may_be_full = false;
    channel->is_opening = life->is_task && event->flags & EVENT_OPENING;
    bool travels = event->flags & EVENT_POSITIONED && !(event->flags & EVENT_OPENING);
    struct origin origin = origin_here(live, life, 0);
    struct send send = {.origin = event->flags & EVENT_ON_BEHALF ? last_origin(live, event->other)
                                                                 : origin,
                        .arrived = travels ? -1 : live->now,
                        .channel = event->resource,
                        .position = event->value,
                        .bytes = event->bytes,
                        .flags = event->flags,
                        .cause = event->cause};
    send.first_arrived = send.arrived;
    if (event->flags & EVENT_SERVER && event->reverse) {
        send.origin.request = answer_request(channel_of(live, event->reverse), life, event);
        if (event->cause != CAUSE_CONDITION)
            (event->flags & EVENT_CLOSING ? turn_close : turn_write)(live, life, event->reverse);
    } else if (event->cause == CAUSE_SOCKET && event->reverse && !(event->flags & EVENT_CLOSING)) {
        channel_of(live, event->reverse)->call = (struct reading){life->actor, live->now};
    }
    if (event->flags & (EVENT_EMPTY | EVENT_OPENING) && !channel->sends.length)
        channel->counted_from_empty = true;
    finish_sending(life);
    if (travels && !(event->flags & EVENT_CLOSING))
        trim_last_send(channel, send.position);
    life->sending = g_rc_box_acquire(add_send(channel, &send));
}

void on_sent(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    struct send *send = life ? life->sending : NULL;
    if (!send || send->channel != event->resource)
        return;
    struct channel *channel = channel_of(live, event->resource);
    channel->may_be_full = event->bytes < send->bytes || send->flags & EVENT_UNKNOWN_LENGTH;
    send->bytes = event->bytes;
    send->flags &= ~EVENT_UNKNOWN_LENGTH;
    if (event->flags & EVENT_UNKNOWN_LENGTH)
        channel->counted_from_empty = false;
    if (!send->bytes && g_queue_peek_tail(&channel->sends) == send)
        g_rc_box_release(g_queue_pop_tail(&channel->sends));
    finish_sending(life);
}

static bool reaches(const struct send *send, uint32_t position)
{
    return send->flags & EVENT_UNKNOWN_LENGTH || distance(send->position, position) <= send->bytes;
}

static struct origin origin_if_writing(struct live *live, const struct send *send)
{
    struct life *sender = id_map_get(live->lives, send->origin.actor);
    if (!sender || sender->sending != send || !send->stalled || sender->state != STATE_RUNNING)
        return (struct origin){0};
    struct origin origin = origin_here(live, sender, 0);
    origin.request = send->origin.request;
    return origin;
}

void on_arrive(struct live *live, const struct event *event)
{
    struct channel *channel = channel_of(live, event->resource);
    if (event->flags & EVENT_EMPTY) {
        channel->filled = live->now;
        return;
    }
    uint32_t end = event->value, start = end - event->bytes;
    bool explained = false;
    for (GList *link = channel->sends.tail; link; link = link->prev) {
        struct send *send = link->data;
        if (send->flags & EVENT_OPENING || distance(send->position, end) <= 0)
            continue;
        if (reaches(send, start + 1)) {
            send->resumed = origin_if_writing(live, send);
            send->first_arrived = send->arrived < 0 ? live->now : send->first_arrived;
            send->arrived = live->now;
            explained = true;
        }
        if (distance(send->position, start) >= 0)
            break;
    }
    if (!explained)
        add_send(channel, &(struct send){.arrived = live->now,
                                         .first_arrived = live->now,
                                         .position = start,
                                         .bytes = event->bytes,
                                         .flags = EVENT_POSITIONED,
                                         .returned = true});
}

static struct match match_opening(struct channel *channel)
{
    for (GList *link = channel->sends.head; link; link = link->next) {
        struct send *send = link->data;
        if (send->flags & EVENT_OPENING) {
            struct match match = {*send, .found = true};
            g_queue_delete_link(&channel->sends, link);
            g_rc_box_release(send);
            return match;
        }
    }
    return (struct match){0};
}

// A stream ends when the last of its writers closes it.
static struct match match_closing(struct channel *channel)
{
    while (channel->sends.length)
        drop_oldest(channel);
    if (!channel->closing)
        return (struct match){0};
    struct match match = {*channel->closing, .found = true};
    g_clear_pointer(&channel->closing, g_rc_box_release);
    return match;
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
        if (reaches(send, end - 1) && (!match.found || reaches(send, end)))
            match = (struct match){*send, .found = true};
        send->taken = distance(send->position, end);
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

// Without a count, only a read that empties the channel can be placed: it took the last write.
static struct match match_last(struct channel *channel)
{
    struct match match = {0};
    bool certain = channel->counted_from_empty && channel->sends.length == 1;
    channel->counted_from_empty = true;
    for (struct send *send; (send = g_queue_peek_head(&channel->sends)); drop_oldest(channel)) {
        if (send->flags & (EVENT_OPENING | EVENT_CLOSING))
            continue;
        // Nothing shows how much of an unfinished write is still to come.
        bool held_back = send->stalled && !send->returned;
        channel->counted_from_empty &= send->returned;
        if (!held_back || send->delivered)
            match = (struct match){*send, .found = true, .inferred = !certain};
        if (held_back)
            break;
    }
    return match;
}

static struct match match_count(struct channel *channel, const struct event *event)
{
    struct match match = {0};
    bool empty = event->flags & EVENT_EMPTY;
    if (!channel->counted_from_empty || event->flags & EVENT_UNKNOWN_LENGTH) {
        if (empty)
            return match_last(channel);
        channel->counted_from_empty = false;
        return match;
    }
    uint32_t wanted = event->bytes;
    for (struct send *send; wanted && (send = g_queue_peek_head(&channel->sends));) {
        bool open_ended = send->flags & EVENT_UNKNOWN_LENGTH;
        uint32_t taken =
            open_ended ? wanted : MIN(wanted, send->bytes - MIN(send->taken, send->bytes));
        wanted -= taken;
        match = (struct match){*send, .found = !wanted};
        send->taken += taken;
        if (!open_ended && send->taken >= send->bytes)
            drop_oldest(channel);
    }
    if (empty)
        settle(channel, &match);
    else if (wanted)
        channel->counted_from_empty = false;
    return match;
}

int64_t first_arrival(const struct channel *channel, const struct event *read)
{
    bool positioned = read->flags & EVENT_POSITIONED;
    uint32_t first_byte = read->value - read->bytes + 1;
    for (const GList *link = channel->sends.head; link; link = link->next) {
        const struct send *send = link->data;
        if (send->flags & EVENT_OPENING || (positioned && !reaches(send, first_byte)))
            continue;
        bool is_first = positioned ? distance(send->position, first_byte) > 0
                                   : channel->counted_from_empty || !link->next;
        return is_first ? send->first_arrived : -1;
    }
    return channel->filled > channel->last_read.ts ? channel->filled : -1;
}

struct match match_read(struct channel *channel, const struct event *event)
{
    if (event->flags & EVENT_OPENING)
        return match_opening(channel);
    if (event->flags & EVENT_CLOSING)
        return match_closing(channel);
    if (event->flags & EVENT_POSITIONED)
        return match_position(channel, event->value);
    return match_count(channel, event);
}
