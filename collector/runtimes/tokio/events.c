#include "collector/runtimes/tokio/events.h"

#include "collector/runtimes/tokio/hits.h"

struct events *events_new(struct tasks *tasks)
{
    struct events *events = g_new(struct events, 1);
    *events = (struct events){.tasks = tasks,
                              .by_address = id_map_new(g_free),
                              .threads = id_map_new(g_free),
                              .roots = id_map_new(g_free),
                              .root_wakers = id_map_new(NULL),
                              .timers = id_map_new(g_free),
                              .fired = id_map_new((GDestroyNotify)g_array_unref)};
    return events;
}

void events_free(struct events *events)
{
    if (!events)
        return;
    GHashTable *maps[] = {events->by_address,  events->threads, events->roots,
                          events->root_wakers, events->timers,  events->fired};
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++)
        g_hash_table_unref(maps[i]);
    g_free(events);
}

void *entry_in(GHashTable *map, uint64_t key, size_t size)
{
    void *value = id_map_get(map, key);
    if (!value) {
        value = g_malloc0(size);
        id_map_put(map, key, value);
    }
    return value;
}

static void let_finish(struct tasks *tasks, struct thread *thread)
{
    if (thread->finishing)
        task_end(tasks, thread->finished, thread->finishing->key);
    thread->finishing = NULL;
}

static void finish_now(const struct hit *hit, struct task *task)
{
    struct thread *thread = id_map_get(hit->events->threads, task->thread);
    if (thread && thread->finishing == task)
        let_finish(hit->tasks, thread);
}

static uint64_t poll_function(const struct hit *hit)
{
    return program_slot(hit->mapped->program, hit->type, TOKIO_SLOT_POLL);
}

static const char *name_of(const struct hit *hit)
{
    struct async_stacks *stacks = hit->mapped->stacks;
    return (stacks ? async_future_name(stacks, poll_function(hit)) : NULL)
               ?: task_type_name(hit->mapped->program, hit->type);
}

static struct task *live_task(const struct hit *hit)
{
    struct task *task = id_map_get(hit->events->by_address, hit->record->address);
    return task && task->type == hit->type && task->phase != PHASE_DONE ? task : NULL;
}

static struct task *new_task(const struct hit *hit, enum phase phase)
{
    struct task *task = entry_in(hit->events->by_address, hit->record->address, sizeof(*task));
    finish_now(hit, task);
    task_end(hit->tasks, hit->at, task->key); // if its end was lost
    *task = (struct task){.type = hit->type, .key = ++hit->events->last_key, .phase = phase};
    task->actor = phase == PHASE_NEW ? task_spawn(hit->tasks, hit->at, task->key, name_of(hit))
                                     : task_discover(hit->tasks, task->key, name_of(hit));
    return task;
}

// The registers may also hold tasks that were spawned just before. And memcpy leaves one pointing
// into the new task, whose padding came from the stack and can hold another task's old header.
static void on_spawn(const struct hit *hit)
{
    uint64_t bias = hit->mapped->bias;
    if (!id_map_get(hit->mapped->program->spawns,
                    id_pair(hit->record->pc - bias, hit->record->vtable - bias)))
        return;
    const struct task *known = live_task(hit);
    if (!known || known->phase != PHASE_NEW)
        new_task(hit, PHASE_NEW);
}

void begin_poll(const struct hit *hit, struct task *task)
{
    task->phase = PHASE_RUNNING;
    task->thread = hit->at.thread;
    task->woken = false;
    task->due = 0;
    hit->thread->polled = task;
    task_run(hit->tasks, hit->at, task->actor);
    take_fired_timers(hit, task);
}

void end_poll(const struct hit *hit, struct task *task, bool stays_ready, uint32_t stack)
{
    task->phase = stays_ready || task->woken ? PHASE_READY : PHASE_WAITING;
    task->suspended = hit->thread->busy_until = hit->at.ts;
    task_suspend(hit->tasks, hit->at, task->actor,
                 (struct awaited){.cause = stays_ready ? CAUSE_QUEUE : CAUSE_NONE}, stack);
}

static void on_start(const struct hit *hit)
{
    suspend_root(hit);
    struct task *task = live_task(hit) ?: new_task(hit, PHASE_READY);
    // The probe comes after the swap, so another worker can be quicker than the last one's probe.
    if (task->phase == PHASE_RUNNING) {
        struct moment before = {.ts = hit->at.ts - 1, .thread = task->thread};
        task_suspend(hit->tasks, before, task->actor, (struct awaited){0}, 0);
    }
    begin_poll(hit, task);
}

static void on_stop(const struct hit *hit)
{
    struct task *task = live_task(hit);
    if (!task || task->phase != PHASE_RUNNING || task->thread != hit->at.thread)
        return;
    bool stays_ready = hit->record->state & TOKIO_NOTIFIED;
    size_t copied = hit->size - sizeof(*hit->record);
    const uint8_t *copy = (const uint8_t *)(hit->record + 1);
    uint32_t stack = copied && hit->mapped->stacks ? async_stack(hit->mapped->stacks, hit->tasks,
                                                                 poll_function(hit), copy, copied)
                                                   : 0;
    end_poll(hit, task, stays_ready, stack);
}

static void on_end(const struct hit *hit)
{
    enum { AWAITED = TOKIO_JOIN_INTEREST | TOKIO_JOIN_WAKER };
    struct task *task = live_task(hit);
    if (!task)
        return;
    task->phase = PHASE_DONE;
    task->thread = hit->at.thread;
    hit->thread->finishing = task;
    hit->thread->finished = hit->at;
    hit->thread->busy_until = hit->at.ts;
    task->awaited = (hit->record->state & AWAITED) == AWAITED;
    if (!task->awaited)
        let_finish(hit->tasks, hit->thread);
}

static struct task *woken_task(const struct hit *hit)
{
    return hit->type ? live_task(hit) : root_with_waker(hit);
}

// Only the first wakeup of a wait counts.
static void wake(const struct hit *hit, struct moment at, enum context context,
                 struct awaited awaited, int64_t due)
{
    struct task *task = woken_task(hit);
    if (!task || !(task->phase == PHASE_WAITING || (task->phase == PHASE_RUNNING && !task->woken)))
        return;
    task_wake(hit->tasks, at, task->actor, context, awaited, due);
    task->woken = true;
    if (task->phase == PHASE_WAITING)
        task->phase = PHASE_READY;
}

static void on_transition(const struct hit *hit)
{
    uint64_t gained = hit->record->new_state & ~hit->record->state;
    uint64_t lost = hit->record->state & ~hit->record->new_state;
    if (gained & TOKIO_COMPLETE)
        on_end(hit);
    else if (gained & TOKIO_RUNNING && lost & TOKIO_NOTIFIED)
        on_start(hit);
    else if (lost & TOKIO_RUNNING)
        on_stop(hit);
    else if (gained & TOKIO_CANCELLED && gained & TOKIO_NOTIFIED)
        wake(hit, hit->at, CONTEXT_THREAD, (struct awaited){0}, 0);
}

static void wake_by_timer(const struct hit *hit, struct task *task)
{
    const struct thread *thread = hit->thread;
    int64_t due = task->due ?: thread->other_timers == 1 ? thread->other_due : 0;
    bool was_waiting = task->phase == PHASE_WAITING;
    due = due > task->suspended ? due : 0;
    wake(hit, hit->at, CONTEXT_TIMER, (struct awaited){.cause = CAUSE_TIMER}, due);
    // A root has a thread of its own, but only a worker can fire its timers. If this one was too
    // busy for that, a moment's turn here shows whom the root was behind.
    if (!task->type && was_waiting && thread->is_worker && due && due < thread->busy_until) {
        task_run(hit->tasks, hit->at, task->actor);
        take_fired_timers(hit, task);
        task_suspend(hit->tasks, hit->at, task->actor, (struct awaited){.cause = CAUSE_QUEUE}, 0);
    }
}

static void wake_by_semaphore(const struct hit *hit)
{
    uint64_t semaphore = hit->thread->semaphore;
    bool for_room = hit->thread->grants_room;
    struct awaited awaited = {for_room ? CAUSE_CONDITION : CAUSE_LOCK, 0, for_room};
    char name[64];
    g_snprintf(name, sizeof(name), "%s%#" G_GINT64_MODIFIER "x%s", for_room ? "channel " : "",
               semaphore, for_room ? "" : " (async)");
    // An address may be reused by the other kind, and is never odd.
    awaited.resource = semaphore ? tasks_resource(hit->tasks, semaphore + for_room, name) : 0;
    wake(hit, hit->at, CONTEXT_THREAD, awaited, 0);
}

static void on_wake(const struct hit *hit)
{
    struct thread *thread = hit->thread;
    enum waker waker = program_waker(
        hit->mapped->program, (const struct tokio_stack_record *)hit->record, hit->mapped->bias);
    if (thread->finishing && waker == WAKER_TASK_END) {
        thread->finished = hit->at;
        thread->finished.ts++;
        wake(hit, hit->at, CONTEXT_THREAD, (struct awaited){.cause = CAUSE_JOIN}, 0);
    }
    let_finish(hit->tasks, thread);
    struct task *task = woken_task(hit);
    if (!task)
        return;
    bool between_polls = !tasks_polled_by(hit->tasks, hit->at.thread);
    if (waker == WAKER_TIMER) {
        thread->firing = true;
        wake_by_timer(hit, task);
    } else if (waker == WAKER_IO) {
        wake(hit, hit->at, CONTEXT_DRIVER, (struct awaited){.cause = CAUSE_POLL}, 0);
    } else if (waker == WAKER_SEMAPHORE) {
        wake_by_semaphore(hit);
    } else if (waker == WAKER_SCHEDULER && between_polls && task->thread == hit->at.thread) {
        // It yielded, and the scheduler held its waker back. It was ready all along.
        struct moment then = {task->suspended + 1, hit->at.thread, 0, hit->at.cpu};
        wake(hit, then, CONTEXT_NONE, (struct awaited){0}, 0);
    } else {
        // Between polls, a worker only passes on what happened elsewhere.
        bool courier = between_polls && thread->is_worker;
        wake(hit, hit->at, courier ? CONTEXT_NONE : CONTEXT_THREAD, (struct awaited){0}, 0);
    }
}

static void on_join(const struct hit *hit)
{
    struct task *task = id_map_get(hit->events->by_address, hit->record->address);
    if (!task || task->type != hit->type)
        return;
    finish_now(hit, task);
    // A block_on that began before the capture has no waits of its own to show what held it up.
    // The reader can also be quicker than the probe on the task's end.
    bool waited = task->awaited || task->phase != PHASE_DONE;
    task_join(hit->tasks, hit->at, task->actor,
              waited && !tasks_polled_by(hit->tasks, hit->at.thread));
}

static void on_task_probe(const struct hit *hit, enum tokio_probe probe)
{
    if (task_type_is_worker(hit->mapped->program, hit->type)) {
        if (probe == TOKIO_TRANSITION)
            hit->thread->is_worker = hit->record->new_state & TOKIO_RUNNING;
        if (probe == TOKIO_TRANSITION && hit->record->new_state & TOKIO_COMPLETE)
            on_worker_end(hit);
    } else if (probe == TOKIO_SPAWN) {
        on_spawn(hit);
    } else if (probe == TOKIO_TRANSITION) {
        hit->thread->firing = true;
        on_transition(hit);
    } else if (probe == TOKIO_WAKE) {
        on_wake(hit);
    } else {
        on_join(hit);
    }
}

void events_add(struct events *events, const struct mapped_program *mapped, struct moment at,
                const struct tokio_record *record, size_t size)
{
    struct hit hit = {events, events->tasks,
                      mapped, entry_in(events->threads, at.thread, sizeof(struct thread)),
                      at,     record,
                      size,   id_map_get(mapped->program->types, record->vtable - mapped->bias)};
    enum tokio_probe probe = TOKIO_PROBE(record->runtime.cookie);
    if (probe != TOKIO_WAKE && probe != TOKIO_WAKE_ROOT)
        let_finish(hit.tasks, hit.thread);
    switch (probe) {
    case TOKIO_TIMER:
        on_timer_fired(&hit);
        break;
    case TOKIO_SET_TIMER:
        on_timer_set(&hit);
        break;
    case TOKIO_GRANT:
        hit.thread->semaphore = record->address;
        hit.thread->grants_room = program_grants_room(
            mapped->program, (const struct tokio_stack_record *)record, mapped->bias);
        break;
    case TOKIO_WAKE_ROOT:
        on_wake(&hit);
        break;
    default:
        if (probe >= TOKIO_ENTER)
            on_root_probe(&hit, probe);
        else if (hit.type)
            on_task_probe(&hit, probe);
    }
}
