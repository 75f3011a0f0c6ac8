// The machine: CPUs, workers, timers and the passing of time.
#include "tests/unit/simulator.h"

#include <string.h>

#include "store/id_map.h"

enum { NS_BETWEEN_EVENTS = 20, PREEMPTION_RARITY = 4 };

int random_below(struct simulator *sim, int limit)
{
    return g_rand_int_range(sim->random, 0, limit);
}

static void emit_on(struct simulator *sim, int cpu, struct event event)
{
    event.ts = sim->now += NS_BETWEEN_EVENTS;
    event.cpu = cpu;
    g_array_append_val(sim->events, event);
}

// The kernel knows only threads, so it is for the reconstructor to see which task acted.
static uint32_t thread_id(const struct sim_actor *actor)
{
    return (actor->worker ?: actor)->id;
}

void emit(struct sim_actor *by, struct event event)
{
    event.actor = event.actor ?: thread_id(by);
    emit_on(by->sim, (by->worker ?: by)->cpu, event);
}

void note_edge(const struct sim_actor *from, const struct sim_actor *to, int tick)
{
    // After a gap, a poll that is under way can only be credited to its thread.
    id_map_put_number(from->sim->true_edges, edge_key(from->id, to->id, tick), true);
    id_map_put_number(from->sim->true_edges, edge_key(thread_id(from), to->id, tick), true);
    id_map_put_number(from->sim->true_edges, edge_key(from->id, thread_id(to), tick), true);
}

void copy_ticks(chain_t to, const chain_t from, int start, int end)
{
    memmove(to + start, from + start, (end - start) * sizeof(*to));
}

static void make_ready(struct sim_actor *actor)
{
    actor->state = STATE_READY;
    actor->since = actor->sim->tick;
    actor->timeout = NEVER;
}

struct sim_actor *spawn(struct simulator *sim, struct sim_actor *parent, enum job job)
{
    struct sim_actor *child = &sim->actors[++sim->actor_count];
    *child = (struct sim_actor){.id = sim->actor_count,
                                .job = job,
                                .born = sim->tick,
                                .died = NEVER,
                                .acts = parent ? 3 + random_below(sim, 25) : 60,
                                .parent = parent,
                                .sim = sim};
    make_ready(child);
    if (parent) {
        copy_ticks(child->chain, parent->chain, 0, sim->tick);
        note_edge(parent, child, sim->tick);
    }
    emit(parent ?: child, (struct event){.kind = EVENT_SPAWN,
                                         .actor = child->id,
                                         .other = parent ? thread_id(parent) : 0,
                                         .flags = job == JOB_TASK ? EVENT_TASK : 0});
    return child;
}

// A thread's switch is reported a little later, so another CPU's wakeup may come first.
static void stop_running(struct sim_actor *actor, struct event event)
{
    event.actor = actor->id;
    if (actor->job == JOB_TASK) {
        emit(actor, event);
        actor->worker->task = NULL;
        actor->worker = NULL;
    } else {
        actor->sim->cpus[actor->cpu] = (struct sim_cpu){.leaving = event};
    }
}

void suspend(struct sim_actor *actor, enum cause cause, uint32_t resource, uint32_t flags)
{
    make_ready(actor);
    if (cause != CAUSE_CPU && cause != CAUSE_QUEUE)
        actor->state = STATE_WAITING;
    actor->cause = cause;
    actor->resource = resource;
    stop_running(actor,
                 (struct event){
                     .kind = EVENT_SUSPEND, .cause = cause, .resource = resource, .flags = flags});
}

void leave(struct sim_actor *actor)
{
    actor->died = actor->sim->tick;
    actor->state = STATE_UNKNOWN;
    stop_running(actor, (struct event){.kind = EVENT_EXIT});
}

void wake(struct sim_actor *actor, struct sim_actor *waker, uint32_t flags)
{
    note_edge(waker, actor, actor->sim->tick);
    emit(waker, (struct event){.kind = EVENT_WAKE,
                               .actor = actor->id,
                               .other = thread_id(waker),
                               .context = CONTEXT_THREAD,
                               .flags = flags});
    make_ready(actor);
}

// The event names whichever thread it interrupted.
static void interrupt(struct sim_actor *actor, struct event event)
{
    struct simulator *sim = actor->sim;
    int cpu = random_below(sim, sim->cpu_count);
    event.kind = EVENT_WAKE;
    event.actor = actor->id;
    event.other = sim->cpus[cpu].actor ? sim->cpus[cpu].actor->id : 0;
    emit_on(sim, cpu, event);
}

void wake_by_courier(struct sim_actor *actor, struct event event)
{
    interrupt(actor, event);
    make_ready(actor);
}

static void fire_timers(struct simulator *sim)
{
    foreach (actor, sim) {
        if (actor->state != STATE_WAITING || actor->timeout != sim->tick)
            continue;
        actor->then = NULL;
        actor->overdue = actor->job == JOB_TASK;
        if (actor->overdue)
            make_ready(actor);
        else
            wake_by_courier(actor, (struct event){.context = CONTEXT_TIMER});
    }
}

static struct sim_actor *longest_ready(struct simulator *sim, bool task)
{
    struct sim_actor *first = NULL;
    foreach (actor, sim) {
        if (actor->state == STATE_READY && (actor->job == JOB_TASK) == task &&
            (!first || actor->since < first->since))
            first = actor;
    }
    return first;
}

static void poll_next_task(struct sim_actor *worker)
{
    struct simulator *sim = worker->sim;
    struct sim_actor *task = longest_ready(sim, true);
    if (!task) {
        suspend(worker, CAUSE_CONDITION, 0, EVENT_IDLE);
        return;
    }
    if (task->overdue)
        interrupt(task, (struct event){.context = CONTEXT_TIMER,
                                       .value = (int64_t)task->since * TICK_NS + 1});
    // Its time in the queue is owed to whatever this worker did instead.
    for (int tick = task->since; tick < sim->tick; tick++) {
        struct blame blame = worker->chain[tick];
        if (blame.actor == worker->id && blame.state == STATE_WAITING)
            blame = (struct blame){task->id, task->overdue ? STATE_WAITING : STATE_READY};
        task->chain[tick] = blame;
    }
    task->overdue = false;
    task->state = STATE_RUNNING;
    task->worker = worker;
    worker->task = task;
    emit(worker, (struct event){.kind = EVENT_RUN, .actor = task->id, .other = worker->id});
}

static void unpark_a_worker(struct simulator *sim)
{
    if (!longest_ready(sim, true) || random_below(sim, 3) == 0)
        return;
    foreach (worker, sim) {
        if (worker->job == JOB_WORKER && worker->state == STATE_WAITING && !worker->task) {
            wake_by_courier(worker, (struct event){.context = CONTEXT_INTERRUPT});
            return;
        }
    }
}

static void run_until_busy(struct sim_cpu *cpu)
{
    while (cpu->actor && !(cpu->actor->task ?: cpu->actor)->busy) {
        if (cpu->actor->job == JOB_WORKER && !cpu->actor->task)
            poll_next_task(cpu->actor);
        else
            act(cpu->actor->task ?: cpu->actor);
    }
}

// Returns whether any CPU was given a thread.
static bool dispatch(struct simulator *sim)
{
    for (int cpu = 0; cpu < sim->cpu_count; cpu++) {
        if (sim->cpus[cpu].leaving.actor)
            emit_on(sim, cpu, sim->cpus[cpu].leaving);
        sim->cpus[cpu].leaving.actor = 0;
    }
    bool any = false;
    for (int cpu = 0; cpu < sim->cpu_count; cpu++) {
        struct sim_actor *next = sim->cpus[cpu].actor ? NULL : longest_ready(sim, false);
        if (!next)
            continue;
        sim->cpus[cpu].actor = next;
        next->state = STATE_RUNNING;
        next->cpu = cpu;
        emit(next, (struct event){.kind = EVENT_RUN});
        any = true;
    }
    return any;
}

static void pass_one_tick(struct simulator *sim)
{
    foreach (actor, sim) {
        struct sim_actor *acting = actor->task ?: actor;
        enum state state = (actor->worker ?: actor)->state;
        actor->chain[sim->tick] = (struct blame){acting->id, state};
        if (state == STATE_RUNNING && actor->busy)
            actor->busy--;
    }
    sim->now = (int64_t)++sim->tick * TICK_NS;
}

struct simulator *simulate(GRand *random)
{
    struct simulator *sim = g_new0(struct simulator, 1);
    sim->random = random;
    sim->events = g_array_new(false, false, sizeof(struct event));
    sim->true_edges = id_map_new(NULL);
    sim->cpu_count = 1 + random_below(sim, MAX_CPUS);
    struct sim_actor *first = spawn(sim, NULL, JOB_THREAD);
    sim->server = spawn(sim, NULL, JOB_SERVER);
    for (int workers = random_below(sim, 3); workers; workers--)
        sim->has_workers = spawn(sim, NULL, JOB_WORKER);
    while (sim->tick < MAX_TICKS && first->died == NEVER) {
        fire_timers(sim);
        deliver_packets(sim);
        unpark_a_worker(sim);
        for (int cpu = 0; cpu < sim->cpu_count; cpu++)
            if (sim->cpus[cpu].actor && random_below(sim, PREEMPTION_RARITY) == 0)
                suspend(sim->cpus[cpu].actor, CAUSE_CPU, 0, 0);
        do {
            for (int cpu = 0; cpu < sim->cpu_count; cpu++)
                run_until_busy(&sim->cpus[cpu]);
        } while (dispatch(sim));
        pass_one_tick(sim);
    }
    return sim;
}

void simulator_free(struct simulator *sim)
{
    g_array_unref(sim->events);
    g_hash_table_unref(sim->true_edges);
    g_free(sim);
}
