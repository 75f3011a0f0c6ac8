// Moves actors between states, and links each wakeup to its cause.
//
// A thread that stops inside a poll takes its task with it, so the task's own spans show the
// kernel's waits and edges too.
#include "causal/live.h"
#include "causal/turns.h"

static struct life *polled_task(struct live *live, const struct life *thread)
{
    return thread->task ? life_of(live, thread->task) : NULL;
}

static bool is_new(const struct live *live, const struct life *life)
{
    return life->state == STATE_UNKNOWN && life->born == live->now;
}

struct origin last_origin(struct live *live, uint32_t actor)
{
    const struct origin *end = id_map_get(live->ends, actor);
    struct life *life = id_map_get(live->lives, actor);
    struct origin origin = {0};
    if (life)
        origin = life->state == STATE_RUNNING ? origin_here(live, life, 0) : life->last_ran;
    else if (end)
        origin = *end;
    return origin.ts > live->gap_end ? origin : (struct origin){0};
}

void on_spawn(struct live *live, const struct event *event)
{
    bool in_gap = event->ts <= live->gap_end;
    struct life *spawner = in_gap ? NULL : acting_life(live, event->other);
    struct origin origin = spawner ? origin_here(live, spawner, event->stack) : (struct origin){0};
    struct life *child = life_of(live, event->actor);
    if (!child || !is_new(live, child))
        return;
    child->is_task = event->flags & EVENT_TASK;
    child->joinable = event->flags & EVENT_JOINABLE;
    child->spawner = origin.actor;
    begin_span(live, child, in_gap ? STATE_UNKNOWN : STATE_READY);
    child->span.flags |= SPAN_SPAWNED | (child->is_task ? SPAN_QUEUED : 0);
    child->span.waker = origin;
}

static uint32_t wait_flags(const struct event *event)
{
    return (event->flags & EVENT_FOR_ROOM ? SPAN_FOR_ROOM : 0) |
           (event->flags & EVENT_BROADCAST ? SPAN_BROADCAST : 0) |
           (event->flags & EVENT_LIKELY ? SPAN_INFERRED : 0) |
           (event->flags & EVENT_THROTTLED ? SPAN_THROTTLED : 0) |
           (event->flags & EVENT_ANY ? SPAN_ANY : 0) | (event->flags & EVENT_IDLE ? SPAN_IDLE : 0);
}

static void note_release(struct live *live, const struct span *span, int64_t woke)
{
    // Keyed by the wakeup, since one release can wake many.
    db_batch_add(live->releases, (int64_t[]){span->resource, woke, span->waker.actor,
                                             null_if_zero(span->waker.stack)});
}

// Waits that come back to back, each ended by another actor that never waits there itself, collect
// results. Those who take turns at a lock all wait on it.
static void note_gathering(struct live *live, struct life *life)
{
    enum { MUCH_LESS = 10 };
    struct span *span = &life->span;
    if (!span->waker.serial ||
        (span->cause != CAUSE_FUTEX && span->cause != CAUSE_CONDITION && span->cause != CAUSE_JOIN))
        return;
    const struct life *waker = id_map_get(live->lives, span->waker.actor);
    int64_t waited = span->woke - span->start, ran = life->time_in[STATE_RUNNING];
    bool back_to_back = ran - life->last_input.ran < life->last_input.waited / MUCH_LESS;
    if (span->cause == CAUSE_FUTEX && back_to_back && life->last_input.waker != span->waker.actor &&
        !(waker && waker->futexes && id_map_get(waker->futexes, span->resource)))
        span->flags |= SPAN_GATHERED | SPAN_INFERRED;
    if (!back_to_back || waited > life->last_input.waited / MUCH_LESS)
        life->last_input = (typeof(life->last_input)){span->waker.actor, waited, ran};
}

static void apply_wake(struct live *live, struct life *life, const struct wake *wake, int64_t woke,
                       bool mirrored)
{
    const struct event *event = &wake->event;
    struct span *span = &life->span;
    if (event->cause)
        span->cause = event->cause;
    if (event->resource)
        span->resource = event->resource;
    span->flags |= wait_flags(event);
    span->context = event->context;
    span->waker = wake->origin;
    span->waker.ts = MIN(span->waker.ts, woke);
    if (event->flags & EVENT_INTERRUPTED) {
        span->flags |= SPAN_INTERRUPTED;
    } else if (event->context == CONTEXT_TIMER) {
        span->cause = CAUSE_TIMER;
        span->due = event->value ?: life->due;
    }
    life->due = 0;

    bool awaits_worker = life->is_task && !life->carrier;
    if (awaits_worker)
        span->flags |= SPAN_QUEUED;
    // A wait ends when it was due, not when somebody noticed.
    if (awaits_worker && span->due)
        woke = CLAMP(span->due, span->start + 1, woke);
    become_ready(life, woke);
    note_gathering(live, life);
    locks_at_wake(live, life);
    if (awaits_worker && event->context == CONTEXT_DRIVER && !(span->flags & SPAN_FOR_ROOM))
        life->driven = (typeof(life->driven)){span->start, woke};

    if (span->cause == CAUSE_LOCK && span->resource && span->waker.serial && !mirrored &&
        !(span->flags & SPAN_WOKE_EARLY))
        note_release(live, span, woke);
    if (span->cause == CAUSE_JOIN && !mirrored) {
        struct life *joined = id_map_get(live->lives, span->waker.actor);
        if (joined)
            joined->joinable = false;
        life->joined_child = wake->by_joinable_child;
    }
    const struct life *beneath =
        event->context == CONTEXT_SOFTIRQ ? id_map_get(live->lives, event->other) : NULL;
    life->beneath_wake.actor = beneath ? beneath->task ?: beneath->actor : 0;
    life->beneath_wake.stack = event->stack;
    link_wake_to_message(live, life);
    note_rivalry(live, life);
    if (span->flags & SPAN_ANY)
        life->any = (struct any_wait){.began = span->start,
                                      .woke = span->woke,
                                      .batch_end = span->cause == CAUSE_TIMER ? woke : INT64_MAX,
                                      .waker = span->waker.actor,
                                      .resource = span->resource};
}

// A task's timer ends its wait even if no driver ever said so.
static void wake_if_overdue(struct live *live, struct life *task)
{
    static const struct wake timer = {.event.context = CONTEXT_TIMER};
    if (task->state == STATE_WAITING && task->span.cause == CAUSE_TIMER && task->due &&
        task->due < live->now && task->span.start < live->now)
        apply_wake(live, task, &timer, live->now, false);
}

void abandon_task(struct live *live, struct life *task)
{
    if (!task->is_task || task->carrier)
        return;
    wake_if_overdue(live, task);
    if (task->state == STATE_READY && task->span.flags & SPAN_QUEUED)
        task->span.partner = task->last_poll.partner;
}

// A courier has nothing to do with the thread that it found on the CPU. The exception is the
// acknowledgement that a loopback reader delivers from inside its own read.
static bool is_act_of_other(const struct event *wake)
{
    return wake->context == CONTEXT_THREAD ||
           (wake->context == CONTEXT_SOFTIRQ && wake->flags & EVENT_FOR_ROOM);
}

void on_wake(struct live *live, const struct event *event)
{
    struct life *life = id_map_get(live->lives, event->actor);
    if (!life)
        return;
    struct wake wake = {.event = *event};
    struct life *waker = NULL;
    bool acted = is_act_of_other(event);
    if ((acted || event->context == CONTEXT_KERNEL_THREAD) &&
        id_map_get(live->outsiders, event->other)) {
        wake.origin = (struct origin){.actor = event->other, .ts = live->now};
    } else if (acted) {
        waker = event->flags & EVENT_ON_BEHALF ? NULL : acting_life(live, event->other);
        wake.origin =
            waker ? origin_here(live, waker, event->stack) : last_origin(live, event->other);
    }
    if (wake.origin.actor == life->actor)
        wake.origin = (struct origin){0};
    wake.by_joinable_child = waker && waker->joinable && waker->spawner == life->actor;

    struct life *acting = polled_task(live, life) ?: life;
    note_waking_send(acting, event->flags & EVENT_BY_SEND ? waker : NULL);
    if (life->state != STATE_WAITING || life->carrier) {
        life->has_early_wake = true;
        life->early_wake = wake;
        return;
    }
    apply_wake(live, life, &wake, live->now, false);
    if (acting != life && acting->state == STATE_WAITING)
        apply_wake(live, acting, &wake, live->now, true);
}

static bool keeps_any_wait(enum cause cause)
{
    return cause == CAUSE_LOCK || cause == CAUSE_DISK || cause == CAUSE_PAGE_FAULT ||
           cause == CAUSE_SPAWN || cause == CAUSE_KERNEL || cause == CAUSE_GC;
}

static void stop(struct live *live, struct life *life, const struct event *event)
{
    struct span *span = &life->span;
    if (event->cause == CAUSE_CPU || event->cause == CAUSE_QUEUE) {
        begin_span(live, life, STATE_READY);
        span->flags |= event->flags & EVENT_THROTTLED ? SPAN_THROTTLED : 0;
        if (event->cause == CAUSE_QUEUE || (life->is_task && !life->carrier))
            span->flags |= SPAN_QUEUED;
        return;
    }
    // Sleeping again for room means that some was found; for anything else, that nothing was.
    bool makes_progress =
        span->flags & SPAN_FOR_ROOM || keeps_any_wait(span->cause) || keeps_any_wait(event->cause);
    if (event->flags & EVENT_AGAIN && span->woke > span->start && !makes_progress &&
        !(span->flags & SPAN_UNKNOWN))
        span->flags |= SPAN_SPURIOUS;
    begin_span(live, life, STATE_WAITING);
    span->cause = event->cause;
    span->resource = event->resource;
    span->stack = event->stack;
    span->call = event->call;
    span->flags |= wait_flags(event);
    life->consumed = false;
    locks_at_sleep(live, life, event);
    if (event->cause == CAUSE_FUTEX) {
        life->futexes = life->futexes ?: id_map_new(NULL);
        id_map_put_number(life->futexes, event->resource, true);
    }
    if (keeps_any_wait(event->cause))
        return;
    life->any = (struct any_wait){0};
    life->driven.woke = 0;
    if (event->flags & EVENT_FOR_ROOM)
        stall_sending(life);
    else
        finish_sending(life);
}

// The task inside whose poll this one is being polled, if any.
static struct life *lender_of(struct live *live, const struct life *task)
{
    struct life *outer = id_map_get(live->lives, task->outer);
    return outer && outer->state == STATE_RUNNING ? outer : NULL;
}

static void end_poll(struct live *live, struct life *task)
{
    struct life *thread = id_map_get(live->lives, task->carrier);
    task->carrier = 0;
    if (!thread || thread->task != task->actor)
        return;
    struct life *lender = lender_of(live, task);
    if (lender)
        split_running(live, lender);
    thread->task = id_map_get(live->lives, task->outer) ? task->outer : 0;
    if (thread->state == STATE_RUNNING)
        split_running(live, thread);
    task->last_poll.partner = thread->actor;
    thread->last_poll.partner = task->actor;
    thread->last_poll.end = live->now;
}

static void apply_early_wake(struct live *live, struct life *life, const struct life *woken)
{
    if (!woken->has_early_wake || woken->early_wake.origin.ts > life->span.start)
        return;
    life->span.flags |= SPAN_WOKE_EARLY;
    apply_wake(live, life, &woken->early_wake, life->span.start + 1, life != woken);
}

void on_suspend(struct live *live, const struct event *event)
{
    struct life *life = life_of(live, event->actor);
    if (!life)
        return;
    if (event->flags & EVENT_SNAPSHOT) {
        if (is_new(live, life)) {
            life->is_task = event->flags & EVENT_TASK;
            stop(live, life, event);
            life->span.flags |= SPAN_BEGAN_EARLIER;
        }
        return;
    }
    become_running(live, life);
    bool stays_ready = event->cause == CAUSE_CPU || event->cause == CAUSE_QUEUE;
    *(stays_ready ? &life->preempted_count : &life->blocked_count) += 1;
    if (life->is_task) {
        end_poll(live, life);
        stop(live, life, event);
        if (life->has_early_wake && !stays_ready) {
            tick(live);
            apply_early_wake(live, life, life);
        }
        life->has_early_wake = false;
        return;
    }
    cpu_switched(live, event->cpu, event->actor, event->other);
    if (event->flags & EVENT_THROTTLED)
        cpu_throttled(live, event->cpu);
    stop(live, life, event);
    struct life *task = polled_task(live, life);
    if (task)
        stop(live, task, event);
}

// Joining a thread that has already ended makes no system call, so it is placed at the
// spawner's next join of such a thread.
static void infer_joins(struct live *live, struct life *life)
{
    bool joined = life->joined_child && life->span.cause == CAUSE_JOIN;
    life->joined_child = false;
    if (!joined || !life->unjoined)
        return;
    g_autoptr(GArray) children = g_steal_pointer(&life->unjoined);
    for (unsigned i = 0; i < children->len; i++)
        record_join(live, life, g_array_index(children, struct origin, i), MESSAGE_INFERRED);
}

static void begin_poll(struct live *live, struct life *task, struct life *thread)
{
    if (task->carrier)
        end_poll(live, task);
    become_running(live, thread);
    task->is_task = true;
    wake_if_overdue(live, task);
    task->due = 0;
    if (task->state == STATE_READY && thread->last_poll.partner != task->actor &&
        thread->last_poll.end > task->span.woke)
        task->span.behind[0] = thread->last_poll.partner;
    task->has_early_wake = false;
    task->carrier = thread->actor;
    task->outer = thread->task;
    thread->task = task->actor;
    split_running(live, thread);
    if (task->state == STATE_RUNNING)
        split_running(live, task);
    task->span.flags |= SPAN_TASK;
    task->span.partner = thread->actor;
    task->span.cpu = thread->span.cpu;
    become_running(live, task);
    struct life *lender = lender_of(live, task);
    if (lender) {
        split_running(live, lender);
        lender->span.flags |= SPAN_LENT;
    }
}

static void get_cpu(struct live *live, struct life *life, const struct life *thread, unsigned cpu)
{
    if (life->state == STATE_RUNNING)
        return;
    if (life->state == STATE_WAITING)
        apply_early_wake(live, life, thread);
    if (life->state == STATE_READY && life->span.woke >= live->now)
        tick(live);
    life->span.cpu = (int32_t)cpu;
    become_running(live, life);
    cpu_rivals(live, &life->span);
    turn_resume(live, life);
}

void on_run(struct live *live, const struct event *event)
{
    struct life *life = life_of(live, event->actor);
    if (!life || (event->flags & EVENT_SNAPSHOT && !is_new(live, life)))
        return;
    if (life->is_task || event->flags & EVENT_TASK) {
        struct life *thread = life_of(live, event->other);
        if (thread && !thread->is_task && thread != life)
            begin_poll(live, life, thread);
        return;
    }
    if (!(event->flags & EVENT_SNAPSHOT))
        cpu_switched(live, event->cpu, event->other, event->actor);
    bool was_preempted = life->state == STATE_READY && life->span.woke == life->span.start;
    struct life *task = polled_task(live, life);
    if (event->flags & EVENT_THROTTLED && life->state == STATE_READY &&
        cpu_throttled_since(live, event->cpu, life->span.woke)) {
        life->span.flags |= SPAN_THROTTLED;
        (task ?: life)->span.flags |= SPAN_THROTTLED;
    }
    get_cpu(live, life, life, event->cpu);
    if (task)
        get_cpu(live, task, life, event->cpu);
    // A thread preempted on its way to sleep keeps the wakeup that will cut that sleep short.
    if (!was_preempted)
        life->has_early_wake = false;
    infer_joins(live, life);
}

void on_exit_event(struct live *live, const struct event *event)
{
    struct life *life = life_of(live, event->actor);
    if (!life)
        return;
    if (event->ts > live->gap_end && !life->is_task) {
        origin_here(live, life, 0);
        cpu_switched(live, event->cpu, event->actor, event->other);
    }
    struct life *task = polled_task(live, life);
    if (task) {
        task->carrier = 0;
        begin_span(live, task, STATE_UNKNOWN);
    }
    end_poll(live, life);
    finish_sending(life);
    end_life(live, life, true);
    id_map_put(live->ends, life->actor, g_memdup2(&life->last_ran, sizeof(life->last_ran)));

    struct life *spawner = life->joinable ? id_map_get(live->lives, life->spawner) : NULL;
    if (spawner) {
        if (!spawner->unjoined)
            spawner->unjoined = g_array_new(false, false, sizeof(struct origin));
        g_array_append_val(spawner->unjoined, life->last_ran);
    }
    id_map_remove(live->lives, life->actor);
}

// Where a source sees every acquisition, a change of holder is known even if it woke nobody.
void on_lock(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (!life || !event->resource)
        return;
    if (event->kind == EVENT_RELEASE) {
        struct origin release = origin_here(live, life, event->stack);
        id_map_put(live->holders, event->resource, g_memdup2(&release, sizeof(release)));
        locks_at_release(live, event->resource);
        return;
    }
    locks_at_acquire(live, event->resource, life->actor);
    const struct origin *release = id_map_get(live->holders, event->resource);
    if (release && release->actor != life->actor)
        db_batch_add(live->releases, (int64_t[]){event->resource, release->ts, release->actor,
                                                 null_if_zero(release->stack)});
    id_map_remove(live->holders, event->resource);
}
