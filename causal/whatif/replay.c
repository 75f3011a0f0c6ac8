#include "causal/whatif/replay.h"

#include "causal/whatif/heap.h"

// Of things that happen at one instant, servers choose last, so that they see every arrival.
enum happening { FINISH, ARRIVE, EXPIRE, FREE, DISPATCH, STEAL };

// An operation from its beginning to its end.
struct progress {
    int64_t began;
    int64_t lag;       // left of its latency, which comes before its queueing
    int64_t left;      // of its time on its servers
    int64_t finish_at; // while it has them all; otherwise -1
    uint32_t held[USE_COUNT];
};

struct station {
    GArray *queue; // operations, by when each would start if it waited as long as it did
    uint32_t user; // 0 while it is free or lingers
    bool busy;
};

struct simulation {
    struct replay *replay;
    const struct plan *plan;
    int64_t now;
    GArray *agenda;
    GHashTable *active; // operation -> struct progress
    struct station *stations;
};

static void schedule(struct simulation *sim, int64_t time, enum happening what, uint32_t item)
{
    heap_push(sim->agenda, (struct entry){MAX(time, sim->now), what, item});
}

static struct progress *progress_of(const struct simulation *sim, uint32_t index)
{
    return g_hash_table_lookup(sim->active, GUINT_TO_POINTER(index));
}

static const struct server *pool_of(const struct simulation *sim, uint32_t server)
{
    return &g_array_index(sim->plan->servers, struct server, server);
}

static int64_t changed(const struct replay *replay, uint32_t index, int64_t length)
{
    return length - (replay->saved ? (int64_t)((double)length * replay->saved[index]) : 0);
}

// Other programs get their share of a CPU for as long as this one competes for it. A delay can
// make a moment's work a thousand times longer, but gives them no more than it takes itself.
static int64_t others_share(const struct replay *replay, uint32_t index, int64_t linger)
{
    const struct operation *op = operation(replay->plan, index);
    int64_t work = op->kind == OP_WORK ? op->end - op->ran : op->end - op->start;
    return MIN(changed(replay, index, linger),
               linger + MAX(changed(replay, index, work) - work, 0));
}

static void release(struct simulation *sim, uint32_t index, struct progress *progress)
{
    for (int use = 0; use < USE_COUNT; use++) {
        uint32_t server = progress->held[use];
        progress->held[use] = 0;
        if (!server)
            continue;
        sim->stations[server].user = 0;
        int64_t linger = operation(sim->plan, index)->uses[use].linger;
        schedule(sim,
                 sim->now + (use == USE_CPU ? others_share(sim->replay, index, linger) : linger),
                 FREE, server);
    }
}

// The scheduler gives a CPU at once to a thread that got one at once, at the expense of another.
static void preempt(struct simulation *sim, uint32_t server)
{
    struct station *station = &sim->stations[server];
    struct progress *victim = station->user ? progress_of(sim, station->user) : NULL;
    if (!victim || victim->finish_at <= sim->now)
        return;
    victim->left = victim->finish_at - sim->now;
    victim->finish_at = -1;
    victim->held[USE_CPU] = 0;
    heap_push(station->queue, (struct entry){sim->now, 1, station->user});
    station->user = 0;
    schedule(sim, sim->now, FREE, server);
}

static void enqueue(struct simulation *sim, uint32_t index, int use)
{
    const struct operation *op = operation(sim->plan, index);
    int64_t patience = op->kind == OP_WORK && op->queue == use ? op->ran - op->queued : 0;
    uint32_t home = op->uses[use].server;
    const struct station *station = &sim->stations[home];
    bool is_taken = station->user && progress_of(sim, station->user)->finish_at != sim->now;
    for (uint32_t other = pool_of(sim, home)->pool_first;
         is_taken && !op->stays && other < pool_of(sim, home)->pool_end; other++) {
        if (!sim->stations[other].busy) {
            schedule(sim, sim->now, STEAL, other);
            is_taken = false;
        }
    }
    if (is_taken && use == USE_CPU && !patience)
        preempt(sim, home);
    heap_push(station->queue, (struct entry){sim->now + patience, 0, index});
    schedule(sim, sim->now, DISPATCH, home);
}

static void take_next_server(struct simulation *sim, uint32_t index)
{
    const struct operation *op = operation(sim->plan, index);
    struct progress *progress = progress_of(sim, index);
    for (int use = 0; use < USE_COUNT; use++) {
        if (progress->lag && use == op->queue) {
            schedule(sim, sim->now + progress->lag, ARRIVE, index);
            progress->lag = 0;
            return;
        }
        if (op->uses[use].server && !progress->held[use]) {
            enqueue(sim, index, use);
            return;
        }
    }
    progress->finish_at = sim->now + progress->left;
    schedule(sim, progress->finish_at, op->kind == OP_AWAIT ? EXPIRE : FINISH, index);
}

static void serve(struct simulation *sim, uint32_t server, GArray *queue)
{
    uint32_t index = heap_pop(queue).item;
    struct progress *progress = progress_of(sim, index);
    if (!progress) { // an input came while its waiter was still queued
        schedule(sim, sim->now, DISPATCH, server);
        return;
    }
    const struct operation *op = operation(sim->plan, index);
    bool needs_worker = op->uses[USE_WORKER].server && !progress->held[USE_WORKER];
    progress->held[needs_worker ? USE_WORKER : USE_CPU] = server;
    sim->stations[server].user = index;
    sim->stations[server].busy = true;
    schedule(sim, sim->now, ARRIVE, index);
}

static void dispatch(struct simulation *sim, uint32_t server, bool may_steal)
{
    struct station *station = &sim->stations[server];
    const struct server *pool = pool_of(sim, server);
    if (station->busy)
        return;
    if (station->queue->len) {
        serve(sim, server, station->queue);
    } else if (!may_steal) {
        if (pool->pool_end - pool->pool_first > 1)
            schedule(sim, sim->now, STEAL, server);
    } else {
        for (uint32_t other = pool->pool_first; other < pool->pool_end && !station->busy; other++) {
            GArray *queue = sim->stations[other].queue;
            if (queue->len &&
                !operation(sim->plan, g_array_index(queue, struct entry, 0).item)->stays)
                serve(sim, server, queue);
        }
    }
}

static void end_await(struct simulation *sim, uint32_t index, int64_t began)
{
    const struct operation *op = operation(sim->plan, index);
    struct replay *replay = sim->replay;
    int64_t arrived = op->arrived;
    if (op->input) {
        int64_t transit = op->arrived - operation(sim->plan, op->input)->end;
        arrived = replay->done[op->input] +
                  (op->from_outside ? changed(replay, index, transit) : transit);
    }
    if (arrived >= began)
        replay->decider[index] = op->input;
    schedule(sim, MAX(began, arrived) + op->end - MAX(op->start, op->arrived), FINISH, index);
}

// Whether a wait keeps its recorded length, or a part of it, whatever its input does.
static bool is_cut_loose(const struct replay *replay, uint32_t index)
{
    const struct operation *op = operation(replay->plan, index);
    return (op->guard && replay->done[op->guard] < 0) ||
           (replay->saved && replay->saved[index] > 0 && !op->from_outside);
}

static void begin(struct simulation *sim, uint32_t index)
{
    const struct operation *op = operation(sim->plan, index);
    struct replay *replay = sim->replay;
    int64_t length = op->end - op->start;
    replay->decider[index] = op->after;
    if (op->kind == OP_LAG || (op->kind == OP_AWAIT && is_cut_loose(replay, index))) {
        schedule(sim, sim->now + changed(replay, index, length), FINISH, index);
        return;
    }
    struct progress *progress = g_new(struct progress, 1);
    *progress = (struct progress){.began = sim->now, .finish_at = -1};
    progress->left = changed(replay, index, op->kind == OP_WORK ? op->end - op->ran : length);
    progress->lag = op->kind == OP_WORK ? op->queued - op->start : 0;
    g_hash_table_insert(sim->active, GUINT_TO_POINTER(index), progress);
    if (op->kind == OP_AWAIT && (!op->input || replay->done[op->input] >= 0))
        end_await(sim, index, sim->now);
    if (op->kind != OP_AWAIT || op->uses[USE_WORKER].server)
        schedule(sim, sim->now, ARRIVE, index);
}

static void finish(struct simulation *sim, uint32_t index)
{
    const struct plan *plan = sim->plan;
    struct progress *progress = progress_of(sim, index);
    bool was_preempted =
        progress && operation(plan, index)->kind == OP_WORK && progress->finish_at != sim->now;
    if (was_preempted || sim->replay->done[index] >= 0)
        return;
    if (progress)
        release(sim, index, progress);
    g_hash_table_remove(sim->active, GUINT_TO_POINTER(index));
    sim->replay->done[index] = sim->now;
    const uint32_t *first = plan->dependents + plan->first_dependent[index];
    const uint32_t *end = plan->dependents + plan->first_dependent[index + 1];
    for (const uint32_t *next = first; next < end; next++)
        if (operation(plan, *next)->input == index && progress_of(sim, *next))
            end_await(sim, *next, progress_of(sim, *next)->began);
    for (const uint32_t *next = first; next < end; next++)
        if (operation(plan, *next)->after == index && (next == first || next[-1] != *next))
            begin(sim, *next);
}

static void handle(struct simulation *sim, enum happening what, uint32_t item)
{
    struct progress *progress = what == ARRIVE || what == EXPIRE ? progress_of(sim, item) : NULL;
    if (what == FINISH) {
        finish(sim, item);
    } else if (what == ARRIVE && progress) {
        take_next_server(sim, item);
    } else if (what == EXPIRE && progress) {
        // Keeping the worker for longer than recorded could keep out the sender itself.
        release(sim, item, progress);
    } else if (what >= FREE) {
        sim->stations[item].busy &= what != FREE;
        if (what == FREE)
            schedule(sim, sim->now, DISPATCH, item);
        else
            dispatch(sim, item, what == STEAL);
    }
}

struct replay *replay_run(const struct plan *plan, const float *saved)
{
    size_t count = plan->operations->len;
    struct replay *replay = g_new(struct replay, 1);
    *replay = (struct replay){plan, saved, g_new(int64_t, count), g_new0(uint32_t, count)};
    for (size_t i = 0; i < count; i++)
        replay->done[i] = -1;
    g_autoptr(GArray) agenda = heap_new();
    g_autoptr(GHashTable) active = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autofree struct station *stations = g_new(struct station, plan->servers->len);
    for (size_t i = 0; i < plan->servers->len; i++)
        stations[i] = (struct station){.queue = heap_new()};
    struct simulation sim = {replay, plan, plan->from, agenda, active, stations};
    schedule(&sim, sim.now, FINISH, 0);
    while (agenda->len) {
        struct entry next = heap_pop(agenda);
        sim.now = next.time;
        handle(&sim, next.rank, next.item);
    }
    for (size_t i = 0; i < plan->servers->len; i++)
        g_array_unref(stations[i].queue);
    return replay;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    g_free(replay->done);
    g_free(replay->decider);
    g_free(replay);
}

int64_t replay_time(const struct replay *replay, uint32_t actor, int64_t ts)
{
    uint32_t first, end, ended = operation_ended_by(replay->plan, actor, ts);
    operations_of(replay->plan, actor, &first, &end);
    if (!ended || replay->done[ended] < 0)
        return ended ? -1 : ts;
    const struct operation *next = ended + 1 < end ? operation(replay->plan, ended + 1) : NULL;
    int64_t beyond = ts - operation(replay->plan, ended)->end;
    if (!next || !beyond)
        return replay->done[ended] + beyond;
    if (replay->done[ended + 1] < 0)
        return -1;
    double stretch =
        (double)(replay->done[ended + 1] - replay->done[ended]) / (double)(next->end - next->start);
    return replay->done[ended] + (int64_t)((double)beyond * stretch);
}

int64_t replay_queueing(const struct replay *replay, uint32_t index)
{
    const struct operation *op = operation(replay->plan, index);
    if (op->kind != OP_WORK)
        return 0;
    return replay->done[index] - replay->done[op->after] - (op->queued - op->start) -
           changed(replay, index, op->end - op->ran);
}
