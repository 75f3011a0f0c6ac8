// Follows each goroutine through the records of the probes.
//
// The probes come before the change that they announce, and so before anyone can act on it. Records
// may still be missing: from before the probes went on, or when the ring was full.
#include <string.h>

#include "collector/runtimes/go/process.h"
#include "store/id_map.h"

struct thread {
    struct goroutine *running;
    int64_t timer_due; // of the last timer that it fired
};

// One record, with everything that it is read against.
struct hit {
    struct go_process *process;
    struct tasks *tasks;
    struct thread *thread;
    struct moment at;
    const struct go_record *record;
    uint64_t addresses[GO_MAX_FRAMES];
    size_t depth;
};

static void *entry(GHashTable *map, uint64_t key, size_t size)
{
    void *value = id_map_get(map, key);
    if (!value) {
        value = g_malloc0(size);
        id_map_put(map, key, value);
    }
    return value;
}

struct goroutine *goroutine_at(struct go_process *process, uint64_t address)
{
    struct goroutine *goroutine = entry(process->goroutines, address, sizeof(*goroutine));
    goroutine->address = address;
    return goroutine;
}

static struct goroutine *subject_of(const struct hit *hit)
{
    struct goroutine *goroutine = goroutine_at(hit->process, hit->record->subject);
    return goroutine->resumer ?: goroutine;
}

static const struct go_stack *stack_of(const struct hit *hit)
{
    return go_stack_of(hit->process->program, hit->tasks, hit->addresses, hit->depth);
}

static struct go_channel channel_of(const struct hit *hit)
{
    struct go_channel channel = {.address = hit->record->values[0]};
    memcpy(&channel.head, &hit->record->values[1], sizeof(channel.head));
    return channel;
}

static bool has_thread(const struct goroutine *goroutine)
{
    return goroutine->phase == GO_PHASE_RUNNING || goroutine->phase == GO_PHASE_ASSISTING ||
           goroutine->phase == GO_PHASE_STOPPING_WORLD;
}

// It is no longer on its thread, and nothing said why.
static void lose_sight(const struct hit *hit, struct goroutine *goroutine)
{
    if (!goroutine || !has_thread(goroutine))
        return;
    struct thread *thread = id_map_get(hit->process->threads, goroutine->thread);
    struct moment before = {hit->at.ts - 1, goroutine->thread, 0, hit->at.cpu};
    if (goroutine->phase == GO_PHASE_RUNNING)
        task_suspend(hit->tasks, before, goroutine->actor, (struct awaited){.cause = CAUSE_UNKNOWN},
                     0);
    goroutine->phase = GO_PHASE_WAITING;
    goroutine->wait_traits = 0;
    thread->running = NULL;
}

static void start(const struct hit *hit, struct goroutine *goroutine, struct moment at)
{
    lose_sight(hit, goroutine);
    lose_sight(hit, hit->thread->running);
    if (!goroutine->actor)
        goroutine->actor =
            task_discover(hit->tasks, goroutine->address, goroutine->name ?: "goroutine");
    goroutine->phase = GO_PHASE_RUNNING;
    goroutine->thread = at.thread;
    hit->thread->running = goroutine;
    task_run(hit->tasks, at, goroutine->actor);
}

// The goroutine at `address` has shown that it has this thread.
static struct goroutine *running(const struct hit *hit, uint64_t address)
{
    struct goroutine *goroutine = hit->thread->running;
    if (!address || (goroutine && goroutine->address == address))
        return address ? goroutine : NULL;
    struct goroutine *seen = goroutine_at(hit->process, address);
    if (seen->is_coroutine && goroutine)
        return seen->resumer = goroutine;
    struct moment before = hit->at;
    before.ts--;
    seen->resumer = NULL;
    start(hit, seen, before);
    return seen;
}

static void suspend(const struct hit *hit, struct goroutine *goroutine, enum go_phase phase,
                    struct awaited awaited, uint32_t stack)
{
    bool again = awaited.cause == CAUSE_LOCK && goroutine->retries;
    if (goroutine->phase == GO_PHASE_RUNNING)
        (again ? task_suspend_again : task_suspend)(hit->tasks, hit->at, goroutine->actor, awaited,
                                                    stack);
    goroutine->retries = false;
    goroutine->phase = phase;
    if (!has_thread(goroutine))
        hit->thread->running = NULL;
}

static void forget(const struct hit *hit, struct goroutine *goroutine)
{
    lose_sight(hit, goroutine);
    task_end(hit->tasks, hit->at, goroutine->address);
    *goroutine = (struct goroutine){.address = goroutine->address};
}

static struct go_origin origin_of_spawn(const struct hit *hit)
{
    const __u64 *values = hit->record->values;
    uint64_t bias = hit->process->bias;
    struct go_origin origin = {
        values[0] - bias, values[1] - bias, 0, {values[2] - bias, values[3] - bias}, 0};
    for (size_t i = hit->depth; i-- > 1;)
        if (hit->addresses[i - 1] == origin.spawned_at)
            origin.spawner_called = hit->addresses[i];
    return origin;
}

static void on_spawn(const struct hit *hit)
{
    const struct goroutine *spawner = running(hit, hit->record->current);
    struct goroutine *goroutine = goroutine_at(hit->process, hit->record->subject);
    forget(hit, goroutine);
    goroutine->origin = origin_of_spawn(hit);
    goroutine->name = go_goroutine_name(hit->process->program, &goroutine->origin);
    goroutine->phase = GO_PHASE_UNSEEN;
    goroutine->is_coroutine =
        go_is_coroutine(hit->process->program, hit->record->values[0] - hit->process->bias);
    if (goroutine->is_coroutine)
        return;
    const struct go_stack *stack = stack_of(hit);
    struct moment at = hit->at;
    at.stack = stack->id;
    // The thread that fires a timer had no part in setting it.
    if (!spawner && stack->traits & GO_IN_TIMER) {
        goroutine->timer_due = hit->thread->timer_due;
        at.thread = at.stack = 0;
    }
    goroutine->phase = GO_PHASE_READY;
    // The runtime's own are no part of the work of whoever happened to need them first.
    goroutine->actor = g_str_has_prefix(goroutine->name, "runtime.")
                           ? task_spawn_of(hit->tasks, at, goroutine->address, goroutine->name, 0)
                           : task_spawn(hit->tasks, at, goroutine->address, goroutine->name);
}

// Everyone who has called Done was an input of this Wait, however early.
static void collect_group(const struct hit *hit, struct go_group *group)
{
    struct moment at = hit->at;
    at.ts++;
    for (; group->finished; group->finished--)
        task_consume(hit->tasks, at, group->resource, CAUSE_JOIN);
}

static void identify(const struct hit *hit, struct goroutine *goroutine)
{
    const __u64 *values = hit->record->values;
    if (goroutine->goid && goroutine->goid != values[0])
        forget(hit, goroutine);
    goroutine->goid = values[0];
    if (goroutine->name)
        return;
    goroutine->origin = (struct go_origin){.function = values[1] - hit->process->bias,
                                           .spawned_at = values[2] - hit->process->bias};
    goroutine->name = go_goroutine_name(hit->process->program, &goroutine->origin);
    if (goroutine->actor)
        task_rename(hit->tasks, goroutine->actor, goroutine->name);
}

static void on_run(const struct hit *hit)
{
    identify(hit, goroutine_at(hit->process, hit->record->subject));
    struct goroutine *goroutine = subject_of(hit);
    // The poller's wakeups have no probe where they are inlined. The message dates them anyway.
    if (goroutine->phase == GO_PHASE_WAITING && goroutine->wait_traits & GO_IN_POLL)
        task_wake(hit->tasks, (struct moment){.ts = hit->at.ts - 1}, goroutine->actor,
                  CONTEXT_DRIVER, (struct awaited){0}, 0);
    start(hit, goroutine, hit->at);
    if (goroutine->group && goroutine->wait_traits & GO_IN_GROUP)
        collect_group(hit, g_steal_pointer(&goroutine->group));
}

static void on_yield(const struct hit *hit)
{
    struct go_process *process = hit->process;
    struct goroutine *goroutine = running(hit, hit->record->subject);
    if (!process->world_is_stopped) {
        suspend(hit, goroutine, GO_PHASE_READY, (struct awaited){.cause = CAUSE_QUEUE}, 0);
        return;
    }
    suspend(hit, goroutine, GO_PHASE_STOPPED, go_collector(process, "stop the world"), 0);
    g_ptr_array_add(process->stopped, goroutine);
}

// A `go` statement that calls through an interface does not say what it will call.
static void name_by_stack(const struct hit *hit, struct goroutine *goroutine)
{
    struct go_program *program = hit->process->program;
    goroutine->origin.called = go_called_first(program, hit->addresses, hit->depth);
    const char *name = go_goroutine_name(program, &goroutine->origin);
    if (strcmp(name, goroutine->name) != 0)
        task_rename(hit->tasks, goroutine->actor, goroutine->name = name);
}

static void on_park(const struct hit *hit)
{
    struct goroutine *goroutine = running(hit, hit->record->subject);
    const struct go_stack *stack = stack_of(hit);
    struct go_channel channel = channel_of(hit);
    if (!goroutine->has_parked && goroutine->name && goroutine->address == hit->record->subject)
        name_by_stack(hit, goroutine);
    goroutine->has_parked = true;
    suspend(hit, goroutine, GO_PHASE_WAITING, go_awaited(hit->process, goroutine, stack, &channel),
            stack->id);
    goroutine->wait_traits = stack->traits;
    goroutine->timer_due = 0;
}

static void on_stack_scan(const struct hit *hit)
{
    struct goroutine *goroutine = running(hit, hit->record->subject);
    suspend(hit, goroutine, GO_PHASE_WAITING, go_collector(hit->process, "stack scan"), 0);
    goroutine->wait_traits = GO_IN_COLLECTOR;
}

static enum context context_of(const struct goroutine *woken, const struct goroutine *waker,
                               unsigned waker_traits)
{
    if (woken->wait_traits & (GO_IN_ASSIST | GO_IN_COLLECTOR))
        return CONTEXT_NONE;
    if (waker_traits & GO_IN_TIMER)
        return CONTEXT_TIMER;
    if (woken->wait_traits & GO_IN_POLL && !(waker_traits & GO_IN_CANCEL_POLL))
        return CONTEXT_DRIVER;
    if (!waker || waker->phase != GO_PHASE_RUNNING)
        return CONTEXT_NONE;
    // Such as a context's deadline. The time since the timer was due is then spent behind it.
    return waker->timer_due && !(woken->wait_traits & GO_IN_LOCK) ? CONTEXT_TIMER : CONTEXT_THREAD;
}

static void on_wake(const struct hit *hit)
{
    const struct goroutine *waker = running(hit, hit->record->current);
    struct goroutine *goroutine = subject_of(hit);
    if (goroutine->phase != GO_PHASE_WAITING)
        return;
    const struct go_stack *stack = stack_of(hit);
    enum context context = context_of(goroutine, waker, stack->traits);
    struct awaited awaited = {0};
    struct go_channel channel = channel_of(hit);
    // Only now is it known which case a select takes.
    if (goroutine->wait_traits & GO_IN_SELECT && context == CONTEXT_THREAD)
        awaited = go_channel_awaited(hit->process, &channel, stack->traits & GO_IN_TAKE);
    int64_t due = context != CONTEXT_TIMER      ? 0
                  : stack->traits & GO_IN_TIMER ? hit->thread->timer_due
                                                : waker->timer_due;
    struct moment at = hit->at;
    at.stack = stack->id;
    task_wake(hit->tasks, at, goroutine->actor, context, awaited, due);
    goroutine->phase = GO_PHASE_READY;
}

static void on_exit_record(const struct hit *hit)
{
    struct goroutine *goroutine = goroutine_at(hit->process, hit->record->subject);
    if (hit->thread->running == goroutine) {
        hit->thread->running = NULL;
        goroutine->phase = GO_PHASE_DEAD;
    }
    forget(hit, goroutine);
}

static void on_pause(const struct hit *hit)
{
    const struct go_stack *stack = stack_of(hit);
    if (!(stack->traits & GO_IN_ASSIST) || stack->traits & GO_IN_COLLECTOR)
        return;
    struct goroutine *goroutine = running(hit, hit->record->subject);
    if (goroutine->phase == GO_PHASE_RUNNING)
        suspend(hit, goroutine, GO_PHASE_ASSISTING, go_collector(hit->process, "mark assist"),
                stack->id);
}

static void resume(const struct hit *hit, enum go_phase from)
{
    struct goroutine *goroutine = hit->thread->running;
    if (!goroutine || goroutine->phase != from)
        return;
    goroutine->phase = GO_PHASE_RUNNING;
    task_run(hit->tasks, hit->at, goroutine->actor);
}

static void on_resume(const struct hit *hit)
{
    resume(hit, GO_PHASE_ASSISTING);
}

static void on_stop_world(const struct hit *hit)
{
    struct goroutine *goroutine = running(hit, hit->record->current);
    hit->process->world_is_stopped = true;
    if (goroutine)
        suspend(hit, goroutine, GO_PHASE_STOPPING_WORLD,
                go_collector(hit->process, "stop the world"), stack_of(hit)->id);
}

static void on_start_world(const struct hit *hit)
{
    GPtrArray *stopped = hit->process->stopped;
    hit->process->world_is_stopped = false;
    resume(hit, GO_PHASE_STOPPING_WORLD);
    for (size_t i = 0; i < stopped->len; i++) {
        struct goroutine *goroutine = stopped->pdata[i];
        if (goroutine->phase != GO_PHASE_STOPPED)
            continue;
        goroutine->phase = GO_PHASE_READY;
        task_wake(hit->tasks, hit->at, goroutine->actor, CONTEXT_NONE, (struct awaited){0}, 0);
    }
    g_ptr_array_set_size(stopped, 0);
}

static void on_timer(const struct hit *hit)
{
    hit->thread->timer_due = tasks_time(hit->tasks, hit->record->values[0]);
}

static void on_semaphore(const struct hit *hit)
{
    struct goroutine *goroutine = running(hit, hit->record->current);
    goroutine->semaphore = hit->record->subject;
    goroutine->retries = (uint8_t)hit->record->values[0]; // it asks to be first in line
}

static void on_poll(const struct hit *hit)
{
    running(hit, hit->record->current)->file = hit->record->values[0];
}

static void on_group_done(const struct hit *hit)
{
    struct go_group *group = go_group_at(hit->process, hit->record->subject);
    running(hit, hit->record->current);
    task_send(hit->tasks, hit->at, group->resource, CAUSE_JOIN, !group->finished);
    group->finished++;
}

static void on_group_wait(const struct hit *hit)
{
    struct goroutine *goroutine = running(hit, hit->record->current);
    bool must_wait = hit->record->values[0] >> 32;
    goroutine->group = go_group_at(hit->process, hit->record->subject);
    if (!must_wait)
        collect_group(hit, g_steal_pointer(&goroutine->group));
}

void go_on_record(struct go_process *process, struct moment at, const struct go_record *record,
                  size_t size)
{
    static void (*const handlers[])(const struct hit *) = {
        [GO_EVENT_SPAWN] = on_spawn,
        [GO_EVENT_RUN] = on_run,
        [GO_EVENT_YIELD] = on_yield,
        [GO_EVENT_PARK] = on_park,
        [GO_EVENT_WAKE] = on_wake,
        [GO_EVENT_EXIT] = on_exit_record,
        [GO_EVENT_PAUSE] = on_pause,
        [GO_EVENT_RESUME] = on_resume,
        [GO_EVENT_STACK_SCAN] = on_stack_scan,
        [GO_EVENT_STOP_WORLD] = on_stop_world,
        [GO_EVENT_START_WORLD] = on_start_world,
        [GO_EVENT_TIMER] = on_timer,
        [GO_EVENT_SEMAPHORE] = on_semaphore,
        [GO_EVENT_POLL] = on_poll,
        [GO_EVENT_GROUP_DONE] = on_group_done,
        [GO_EVENT_GROUP_WAIT] = on_group_wait,
    };
    uint64_t site = record->pc - process->bias;
    enum go_event event = id_map_number(process->program->events, site);
    bool is_about_world = event == GO_EVENT_STOP_WORLD || event == GO_EVENT_START_WORLD;
    bool is_about_current =
        event == GO_EVENT_SEMAPHORE || event == GO_EVENT_POLL || event == GO_EVENT_GROUP_WAIT;
    // Both are registers, which a program can set to anything.
    if (!event || (!record->subject && !is_about_world) || (!record->current && is_about_current))
        return;
    struct hit hit; // not cleared, since few of its addresses are used
    hit.process = process;
    hit.tasks = process->tasks;
    hit.thread = entry(process->threads, at.thread, sizeof(struct thread));
    hit.at = at;
    hit.record = record;
    hit.depth = (size - offsetof(struct go_record, frames)) / sizeof(*record->frames);
    for (size_t i = 0; i < hit.depth; i++)
        hit.addresses[i] = site + record->frames[i];
    handlers[event](&hit);
}
