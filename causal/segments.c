// Tiles each actor's life with spans.
#include "causal/live.h"

int64_t tick(struct live *live)
{
    return ++live->now;
}

static void open_span(struct live *live, struct life *life, enum state state)
{
    int64_t now = live->now;
    life->state = state;
    life->span = (struct span){
        .actor = life->actor,
        .serial = ++live->last_serial,
        .start = now,
        .woke = now,
        .ran = now,
        .cpu = -1,
        .partner = life->is_task ? life->carrier : life->task,
        .flags = (life->is_task ? SPAN_TASK : 0) | (state == STATE_UNKNOWN ? SPAN_UNKNOWN : 0),
        .cause = state == STATE_UNKNOWN ? CAUSE_UNKNOWN : CAUSE_NONE,
    };
}

struct life *life_of(struct live *live, uint32_t actor)
{
    struct life *life = id_map_get(live->lives, actor);
    if (life || !actor || id_map_get(live->outsiders, actor) || id_map_get(live->ends, actor))
        return life;
    life = g_new0(struct life, 1);
    life->actor = actor;
    life->born = live->now;
    open_span(live, life, STATE_UNKNOWN);
    id_map_put(live->lives, actor, life);
    return life;
}

struct life *acting_life(struct live *live, uint32_t actor)
{
    struct life *life = life_of(live, actor);
    return life && life->task ? life_of(live, life->task) ?: life : life;
}

void life_free(void *data)
{
    struct life *life = data;
    release_sends(life);
    g_clear_pointer(&life->futexes, g_hash_table_unref);
    g_clear_pointer(&life->unjoined, g_array_unref);
    g_clear_pointer(&life->uncounted, g_array_unref);
    g_free(life);
}

static bool is_idleness(const struct span *span)
{
    if (span->flags & SPAN_FOR_ROOM || span->waker.request.actor)
        return false;
    switch (span->cause) {
    case CAUSE_LOCK:
    case CAUSE_DISK:
    case CAUSE_PAGE_FAULT:
    case CAUSE_KERNEL:
    case CAUSE_GC:
        return false;
    case CAUSE_SOCKET:
    case CAUSE_PIPE:
    case CAUSE_JOIN:
        return span->flags & (SPAN_ANY | SPAN_REQUEST | SPAN_UNENDED);
    default:
        return true;
    }
}

static void note_stack(struct live *live, uint32_t stack)
{
    if (stack)
        g_hash_table_add(live->stacks, GSIZE_TO_POINTER(stack));
}

static void close_span(struct live *live, struct life *life)
{
    struct span *span = &life->span;
    span->end = live->now;
    if (life->state != STATE_RUNNING)
        span->ran = span->end;
    if (life->state == STATE_WAITING || life->state == STATE_UNKNOWN)
        span->woke = span->end;
    if (life->state == STATE_WAITING)
        span->flags |= SPAN_UNENDED;
    if (span->end == span->start)
        return;

    int64_t waited = span->woke - span->start;
    life->time_in[span->flags & SPAN_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING] += waited;
    life->time_in[STATE_READY] += span->ran - span->woke;
    life->time_in[STATE_RUNNING] += span->end - span->ran;
    life->held_up += is_idleness(span) ? 0 : waited;
    if (span->end > span->ran)
        life->last_ran =
            (struct origin){.actor = life->actor, .serial = span->serial, .ts = span->end};
    // An edge needs a node to lead to.
    if (span->woke == span->end)
        span->waker = (struct origin){0};
    row_writer_span(live->rows, span);
    note_stack(live, span->stack);
    note_stack(live, span->waker.stack);
    note_uncounted(live, life, span->end);
    track_add_span(live->db, &life->track, span);
}

void begin_span(struct live *live, struct life *life, enum state state)
{
    if (life->state == STATE_RUNNING && life->span.ran == live->now)
        tick(live);
    close_span(live, life);
    open_span(live, life, state);
}

void become_ready(struct life *life, int64_t ts)
{
    life->span.woke = ts;
    life->state = STATE_READY;
}

void become_running(struct live *live, struct life *life)
{
    if (life->state == STATE_RUNNING)
        return;
    if (life->state != STATE_READY)
        life->span.woke = live->now;
    life->span.ran = live->now;
    life->state = STATE_RUNNING;
    if (life->uncounted)
        g_array_set_size(life->uncounted, 0);
    if (life->span.woke == life->span.start && life->span.flags & SPAN_UNKNOWN) {
        life->span.flags &= ~SPAN_UNKNOWN;
        life->span.cause = CAUSE_NONE;
    }
    tick(live);
}

void split_running(struct live *live, struct life *life)
{
    become_running(live, life);
    int32_t cpu = life->span.cpu;
    begin_span(live, life, STATE_RUNNING);
    life->span.cpu = cpu;
}

struct origin origin_here(struct live *live, struct life *life, uint32_t stack)
{
    become_running(live, life);
    if (life->span.ran == live->now)
        tick(live);
    return (struct origin){
        .actor = life->actor, .stack = stack, .serial = life->span.serial, .ts = live->now};
}

void end_life(struct live *live, struct life *life, bool exited)
{
    locks_at_end(live, life);
    close_span(live, life);
    track_finish(live->db, &life->track, life->actor);
    db_batch_add(live->ended_lives,
                 (int64_t[]){life->actor, life->born, live->now, exited,
                             life->time_in[STATE_RUNNING], life->time_in[STATE_READY],
                             life->time_in[STATE_WAITING], life->time_in[STATE_UNKNOWN],
                             life->held_up, life->blocked_count, life->preempted_count});
}
