// The moves that every rule of the walk is made of.
#include "causal/walk.h"

#include "store/id_map.h"

uint32_t walk_via_id(struct walk *walk, struct via via)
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

void walk_emit(struct walk *walk, int64_t start, struct step step)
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
    struct spool *steps = walk->path->steps;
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
        spool_append(steps, &step);
}

void walk_emit_unknown(struct walk *walk, int64_t start, int64_t node)
{
    walk_emit(walk, start,
              (struct step){.state = STATE_UNKNOWN, .cause = CAUSE_UNKNOWN, .node = node});
}

void walk_emit_wait(struct walk *walk, const struct span *span, int64_t start, uint8_t flags)
{
    bool unended = span->flags & SPAN_UNENDED && !(span->flags & SPAN_MET_GAP);
    flags |= (unended ? STEP_UNENDED : 0) | (span->flags & SPAN_FOR_ROOM ? STEP_FOR_ROOM : 0) |
             (span->flags & SPAN_BEGAN_EARLIER ? STEP_BEGAN_EARLIER : 0);
    flags |= span->flags & SPAN_INTERRUPTED ? STEP_INTERRUPTED : 0;
    flags |= span->flags & SPAN_REQUEST && !(flags & STEP_TRANSIT) ? STEP_FOR_CLIENT : 0;
    bool woken = !(span->flags & SPAN_SPURIOUS);
    walk_emit(
        walk, start,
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

bool walk_bound(struct walk *walk, int64_t floor, struct exit exit)
{
    if (floor <= walk->at.floor && exit.action != RETURN && exit.action != RETURN_TO_TASK)
        return false;
    exit.outer = walk->at;
    g_array_append_val(walk->exits, exit);
    walk->at.floor = MAX(floor, walk->at.floor);
    return true;
}

void walk_move_to(struct walk *walk, uint32_t actor, enum link link, bool inferred)
{
    walk->at.actor = actor;
    walk->at.inferred = inferred;
    walk->at.queued_task = 0;
    walk->at.slept = false;
    walk->at.pending.cause = CAUSE_NONE;
    walk->link = link;
}
