#include "collector/runtimes/tokio/events.h"

#include "store/id_map.h"

enum phase { PHASE_NEW, PHASE_READY, PHASE_RUNNING, PHASE_WAITING, PHASE_DONE };

// One for each address that has held a task. It outlives the task, whose result is read later.
struct task {
    struct task_type *type;
    uint64_t key; // unlike the address, never reused
    uint32_t actor;
    enum phase phase;
    bool awaited;      // its JoinHandle was waiting when it finished
    bool woken;        // while running
    uint32_t thread;   // the last to poll it
    int64_t suspended; // when
    int64_t due;       // of a timer that is about to wake it
};

struct thread {
    bool is_worker;
    // A task that has finished stays until it has woken whoever waits for it.
    struct task *finishing;
    struct moment finished;
    uint64_t semaphore; // the last to give permits to a waiter
    // The timers that are about to fire and whose waker is not a task's own.
    unsigned other_timers;
    int64_t other_due;
    bool firing;
};

struct events {
    struct tasks *tasks;
    GHashTable *by_address, *threads;
    uint64_t last_key;
};

// One record, with everything that it is read against.
struct hit {
    struct events *events;
    struct tasks *tasks;
    const struct mapped_program *mapped;
    struct thread *thread;
    struct moment at;
    const struct tokio_record *record;
    size_t size;
    struct task_type *type;
};

struct events *events_new(struct tasks *tasks)
{
    struct events *events = g_new(struct events, 1);
    *events = (struct events){tasks, id_map_new(g_free), id_map_new(g_free), 0};
    return events;
}

void events_free(struct events *events)
{
    if (!events)
        return;
    g_hash_table_unref(events->by_address);
    g_hash_table_unref(events->threads);
    g_free(events);
}

static void *entry(GHashTable *map, uint64_t key, size_t size)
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
    struct task *task = entry(hit->events->by_address, hit->record->address, sizeof(*task));
    finish_now(hit, task);
    task_end(hit->tasks, hit->at, task->key); // if its end was lost
    *task = (struct task){.type = hit->type, .key = ++hit->events->last_key, .phase = phase};
    task->actor = phase == PHASE_NEW ? task_spawn(hit->tasks, hit->at, task->key, name_of(hit))
                                     : task_discover(hit->tasks, task->key, name_of(hit));
    return task;
}

// The registers may also hold tasks that were spawned just before.
static void on_spawn(const struct hit *hit)
{
    const struct task *known = live_task(hit);
    if (!known || known->phase != PHASE_NEW)
        new_task(hit, PHASE_NEW);
}

static void on_start(const struct hit *hit)
{
    struct task *task = live_task(hit) ?: new_task(hit, PHASE_READY);
    // The probe comes after the swap, so another worker can be quicker than the last one's probe.
    if (task->phase == PHASE_RUNNING) {
        struct moment before = {.ts = hit->at.ts - 1, .thread = task->thread};
        task_suspend(hit->tasks, before, task->actor, (struct awaited){0}, 0);
    }
    task->phase = PHASE_RUNNING;
    task->thread = hit->at.thread;
    task->woken = false;
    task->due = 0;
    task_run(hit->tasks, hit->at, task->actor);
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
    task->phase = stays_ready || task->woken ? PHASE_READY : PHASE_WAITING;
    task->suspended = hit->at.ts;
    task_suspend(hit->tasks, hit->at, task->actor,
                 (struct awaited){.cause = stays_ready ? CAUSE_QUEUE : CAUSE_NONE}, stack);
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
    task->awaited = (hit->record->state & AWAITED) == AWAITED;
    if (!task->awaited)
        let_finish(hit->tasks, hit->thread);
}

// Only the first wakeup of a wait counts.
static void wake(const struct hit *hit, struct moment at, enum context context,
                 struct awaited awaited, int64_t due)
{
    struct task *task = live_task(hit);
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

static void wake_by_timer(const struct hit *hit, const struct task *task)
{
    const struct thread *thread = hit->thread;
    int64_t due = task->due ?: thread->other_timers == 1 ? thread->other_due : 0;
    wake(hit, hit->at, CONTEXT_TIMER, (struct awaited){.cause = CAUSE_TIMER},
         due > task->suspended ? due : 0);
}

static void wake_by_semaphore(const struct hit *hit)
{
    uint64_t semaphore = hit->thread->semaphore;
    char name[64];
    g_snprintf(name, sizeof(name), "%#" G_GINT64_MODIFIER "x (async)", semaphore);
    uint32_t resource = semaphore ? tasks_resource(hit->tasks, semaphore, name) : 0;
    wake(hit, hit->at, CONTEXT_THREAD, (struct awaited){.cause = CAUSE_LOCK, .resource = resource},
         0);
}

static void on_wake(const struct hit *hit)
{
    struct thread *thread = hit->thread;
    enum waker waker = program_waker(
        hit->mapped->program, (const struct tokio_wake_record *)hit->record, hit->mapped->bias);
    if (thread->finishing && waker == WAKER_TASK_END) {
        thread->finished = hit->at;
        thread->finished.ts++;
        wake(hit, hit->at, CONTEXT_THREAD, (struct awaited){.cause = CAUSE_JOIN}, 0);
    }
    let_finish(hit->tasks, thread);
    const struct task *task = live_task(hit);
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
    // The future of block_on has no waits of its own to show what held it up. The reader can also
    // be quicker than the probe on the task's end.
    bool waited = task->awaited || task->phase != PHASE_DONE;
    task_join(hit->tasks, hit->at, task->actor,
              waited && !tasks_polled_by(hit->tasks, hit->at.thread));
}

// A Sleep keeps its deadline, as seconds and nanoseconds, beside its timer. Other instants may lie
// nearby too, but of those that have passed, the deadline is the latest.
static int64_t deadline_near(const struct hit *hit, const __u64 *words, size_t count)
{
    const uint64_t second = 1000000000, now = hit->record->runtime.head.ts;
    uint64_t latest = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        uint64_t nanoseconds = (uint32_t)words[i + 1], instant = words[i] * second + nanoseconds;
        if (words[i] <= now / second && nanoseconds < second && instant <= now)
            latest = MAX(latest, instant);
    }
    return tasks_time(hit->tasks, latest);
}

// The task whose own waker is in the timer: a pointer to it beside the waker's vtable.
static struct task *task_near(const struct hit *hit, const __u64 *words, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        if (id_map_get(hit->mapped->program->wakers, words[i] - hit->mapped->bias))
            return id_map_get(hit->events->by_address, words[i + 1])
                       ?: id_map_get(hit->events->by_address, words[i - 1]);
    return NULL;
}

static void on_timer(const struct hit *hit)
{
    enum { TIMER_SIZE = 8, PADDED_TIMER_SIZE = 40 }; // in words
    const __u64 *words = ((const struct tokio_timer_record *)hit->record)->around;
    struct thread *thread = hit->thread;
    bool padded = hit->record->runtime.cookie & TOKIO_PADDED_TIMER;
    struct task *task = padded ? task_near(hit, words, 1, PADDED_TIMER_SIZE)
                               : task_near(hit, words, TOKIO_TIMER_WORDS / 2, TIMER_SIZE);
    int64_t due = deadline_near(hit, words, padded ? TOKIO_PADDED_TIMER_WORDS : TOKIO_TIMER_WORDS);
    if (thread->firing)
        thread->other_timers = 0;
    thread->firing = false;
    if (task) {
        task->due = task->due ?: due;
    } else {
        thread->other_timers++;
        thread->other_due = due;
    }
}

void events_add(struct events *events, const struct mapped_program *mapped, struct moment at,
                const struct tokio_record *record, size_t size)
{
    struct hit hit = {events, events->tasks,
                      mapped, entry(events->threads, at.thread, sizeof(struct thread)),
                      at,     record,
                      size,   id_map_get(mapped->program->types, record->vtable - mapped->bias)};
    enum tokio_probe probe = TOKIO_PROBE(record->runtime.cookie);
    if (probe != TOKIO_WAKE)
        let_finish(hit.tasks, hit.thread);
    if (probe == TOKIO_TIMER) {
        on_timer(&hit);
    } else if (probe == TOKIO_GRANT) {
        hit.thread->semaphore = record->address;
    } else if (!hit.type) {
        return;
    } else if (task_type_is_worker(mapped->program, hit.type)) {
        if (probe == TOKIO_TRANSITION)
            hit.thread->is_worker = record->new_state & TOKIO_RUNNING;
    } else if (probe == TOKIO_SPAWN) {
        on_spawn(&hit);
    } else if (probe == TOKIO_TRANSITION) {
        hit.thread->firing = true;
        on_transition(&hit);
    } else if (probe == TOKIO_WAKE) {
        on_wake(&hit);
    } else {
        on_join(&hit);
    }
}
