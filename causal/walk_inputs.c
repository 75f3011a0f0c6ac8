// How the walk follows messages, replies and requests.
#include "causal/walk.h"
#include "store/requests.h"

void walk_enter_sender(struct walk *walk, const struct origin *sender, struct via waiter,
                       enum link link, bool inferred)
{
    struct exit exit = {.action = LEAVE_BY_REQUEST};
    walk_move_to(walk, sender->actor, link, inferred);
    if (!sender->request.actor || sender->request.ts > walk->now ||
        !message_at(walk->db, sender->request, &exit.message))
        return;
    walk_bound(walk, exit.message.read.ts, exit);
    waiter.for_reply = true;
    walk->at.via = walk_via_id(walk, waiter);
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
        walk_bound(walk, own_wait_step(walk->spans, message).end,
                   (struct exit){.action = LEAVE_BY_OWN_WAIT, .message = *message});
    if (!message->sender.serial)
        return;
    walk_bound(walk, message->arrived,
               (struct exit){.action = LEAVE_BY_SENDER, .message = *message});
    walk->at.reader = message->read.actor;
}

void walk_leave_by_sender(struct walk *walk, const struct message *message)
{
    walk_emit(walk, message->sender.ts,
              (struct step){.actor = message->read.actor,
                            .state = STATE_WAITING,
                            .cause = message->cause,
                            .flags = STEP_TRANSIT,
                            .resource = message->resource});
    bool by_order_alone = !(message->flags & (MESSAGE_REQUEST | MESSAGE_AWAITED));
    walk_enter_sender(walk, &message->sender,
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

void walk_enter_request(struct walk *walk, uint32_t id)
{
    struct request request;
    struct exit exit = {.action = LEAVE_BY_REQUEST};
    if (!request_with_id(walk->db, id, &request) || request.first_read.ts > walk->now ||
        !message_at(walk->db, request.first_read, &exit.message))
        return;
    walk->first_read = request.first_read;
    walk_bound(walk, request.first_read.ts, exit);
    walk->at.serving = request.channel;
    walk->at.serving_since = request.first_read.ts;
}

void walk_leave_by_request(struct walk *walk, const struct message *request)
{
    if (walk->at.actor != request->read.actor)
        walk_move_to(walk, request->read.actor, LINK_SEQUENCE, true);
    if (request->sender.serial)
        follow_input(walk, request);
    else if (is_the_subject(walk, request))
        walk->at.reader = request->read.actor;
    else
        return;
    walk->at.serving = request->resource;
    if (!(request->flags & MESSAGE_WOKE))
        walk->at.via = walk_via_id(walk, (struct via){.actor = request->sender.actor,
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
    walk_bound(walk, reply->arrived < 0 ? walk->now : reply->arrived, exit);
    walk->at.reader = reply->read.actor;
    if (!(reply->flags & MESSAGE_WOKE))
        walk->at.via = walk_via_id(walk, (struct via){.actor = reply->read.actor,
                                                      .cause = CAUSE_QUEUE,
                                                      .resource = reply->resource,
                                                      .unread_reply = true});
}

void walk_leave_by_call(struct walk *walk, const struct message *reply)
{
    walk_emit(walk, reply->sender.request.ts,
              (struct step){.state = STATE_WAITING,
                            .cause = CAUSE_SOCKET,
                            .flags = STEP_INFERRED,
                            .resource = reply->resource});
}

// Other requests, and other inputs of a batch, are only what the reader was busy with.
static bool is_beside_the_point(const struct walk *walk, const struct message *input)
{
    return (walk->at.serving && input->flags & MESSAGE_REQUEST) ||
           (walk->at.reader == input->read.actor && !(input->flags & MESSAGE_AWAITED));
}

void walk_leave_span(struct walk *walk, const struct span *span)
{
    struct message input;
    bool answered = walk->at.serving && span->flags & SPAN_ANSWERED;
    if (span->flags & SPAN_SPAWNED && span->waker.serial) {
        walk_move_to(walk, span->waker.actor, LINK_SPAWN, false);
    } else if ((answered || span->flags & SPAN_INPUT) && walk->exits->len < MAX_NESTING &&
               message_at(walk->db, (struct reading){span->actor, span->start}, &input)) {
        if (answered)
            follow_call(walk, &input);
        else if (!is_beside_the_point(walk, &input))
            follow_input(walk, &input);
    }
}
