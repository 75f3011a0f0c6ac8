#include "causal/whatif/servers.h"

#include "causal/tally.h"
#include "store/id_map.h"

// One operation's time on a server.
struct turn {
    uint32_t pool; // 0 for the CPUs, or else the workers' process
    uint32_t server, operation;
    uint8_t use;
    int64_t ready, start, end;
};

// From `ts` on, this many more servers of a pool are busy.
struct change {
    int64_t ts;
    int busy;
};

static int by_server_and_start(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return COMPARE(a->use, b->use)         ?: COMPARE(a->pool, b->pool)
           ?: COMPARE(a->server, b->server) ?: COMPARE(a->start, b->start)
                                               ?: COMPARE(a->operation, b->operation);
}

static struct turn turn_of(const struct operation *op, int use)
{
    struct turn turn = {.server = op->uses[use].server,
                        .use = use,
                        .ready = op->start,
                        .start = op->start,
                        .end = op->end};
    if (op->kind == OP_WORK && (op->queue == use || use == USE_CPU))
        turn.start = op->ran;
    if (op->kind == OP_WORK && op->queue != use)
        turn.ready = turn.start;
    return turn;
}

static GArray *take_turns(struct plan *plan, struct catalog *names)
{
    GArray *turns = g_array_new(false, false, sizeof(struct turn));
    for (uint32_t i = 1; i < plan->operations->len; i++) {
        struct operation *op = operation(plan, i);
        for (int use = 0; use < USE_COUNT; use++) {
            struct turn turn = turn_of(op, use);
            op->uses[use].server = 0;
            if (!turn.server || turn.start >= turn.end)
                continue;
            turn.operation = i;
            turn.pool = use == USE_WORKER ? catalog_actor(names, turn.server)->pid : 0;
            g_array_append_val(turns, turn);
        }
    }
    g_array_sort(turns, by_server_and_start);
    return turns;
}

// Returns how many are left: a turn inside another, as nested polls have, takes no server.
static size_t drop_overlaps(struct turn *turns, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct turn *last = kept ? &turns[kept - 1] : NULL;
        if (!last || last->use != turns[i].use || last->server != turns[i].server ||
            last->end <= turns[i].start)
            turns[kept++] = turns[i];
    }
    return kept;
}

// A server that leaves somebody waiting between two turns is busy with something unseen.
static void explain_queue(struct plan *plan, struct turn *turns, size_t count)
{
    int64_t earliest_ready = INT64_MAX;
    for (size_t i = count; i--;) {
        struct turn *turn = &turns[i];
        struct use *use = &operation(plan, turn->operation)->uses[turn->use];
        use->server = plan->servers->len;
        if (earliest_ready <= turn->end)
            use->linger = MIN(turn[1].start - turn->end, UINT32_MAX);
        turn->end += use->linger;
        earliest_ready = MIN(earliest_ready, turn->ready);
    }
    for (size_t i = 0, busy_since = 0; i < count; i++) {
        struct operation *op = operation(plan, turns[i].operation);
        busy_since = i && turns[i - 1].end == turns[i].start ? busy_since : i;
        turns[i].ready = MAX(turns[i].ready, turns[busy_since].start);
        if (op->kind == OP_WORK && op->queue == turns[i].use)
            op->queued = turns[i].ready;
    }
}

static int by_time(const void *left, const void *right)
{
    return COMPARE(((const struct change *)left)->ts, ((const struct change *)right)->ts);
}

// The times at which the pool became full and had room again, alternately.
static GArray *full_stretches(const struct turn *turns, size_t count, int servers)
{
    g_autoptr(GArray) changes = g_array_sized_new(false, false, sizeof(struct change), 2 * count);
    for (size_t i = 0; i < count; i++)
        g_array_append_vals(changes, (struct change[]){{turns[i].start, 1}, {turns[i].end, -1}}, 2);
    g_array_sort(changes, by_time);
    GArray *bounds = g_array_new(false, false, sizeof(int64_t));
    const struct change *change = (struct change *)changes->data;
    int busy = 0;
    for (size_t i = 0; i < changes->len; i++) {
        busy += change[i].busy;
        bool settled = i + 1 == changes->len || change[i + 1].ts != change[i].ts;
        if (settled && (busy == servers) != bounds->len % 2)
            g_array_append_val(bounds, change[i].ts);
    }
    return bounds;
}

static bool was_full(const GArray *bounds, int64_t start, int64_t end)
{
    size_t low = 0, high = bounds->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(bounds, int64_t, middle) <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return low % 2 && g_array_index(bounds, int64_t, low) >= end;
}

static void assign_pool(struct plan *plan, struct turn *turns, size_t count)
{
    struct server server = {.pool_first = plan->servers->len};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && turns[end].server == turns[first].server)
            end++;
        explain_queue(plan, turns + first, end - first);
        g_array_append_val(plan->servers, server);
    }
    uint32_t pool_end = plan->servers->len;
    for (uint32_t i = server.pool_first; i < pool_end; i++)
        g_array_index(plan->servers, struct server, i).pool_end = pool_end;
    if (pool_end - server.pool_first == 1)
        return;
    g_autoptr(GArray) full = full_stretches(turns, count, (int)(pool_end - server.pool_first));
    for (size_t i = 0; i < count; i++)
        if (turns[i].ready < turns[i].start && !was_full(full, turns[i].ready, turns[i].start))
            operation(plan, turns[i].operation)->stays = true;
}

void assign_servers(struct plan *plan, struct catalog *names)
{
    g_autoptr(GArray) all = take_turns(plan, names);
    struct turn *turns = (struct turn *)all->data;
    size_t count = drop_overlaps(turns, all->len);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && turns[end].use == turns[first].use &&
               turns[end].pool == turns[first].pool)
            end++;
        assign_pool(plan, turns + first, end - first);
    }
}
