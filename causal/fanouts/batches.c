#include "causal/fanouts/batches.h"

#include "causal/fanouts/members.h"
#include "causal/fold.h"
#include "store/id_map.h"
#include "store/trace.h"

enum { LEAST_PERCENT = 10, MAX_SPANS = 500000, MAX_BIRTHS_CHECKED = 64 };

// From `ts` until the next, this many members were busy.
struct level {
    int64_t ts, busy;
};

static int by_time(const void *left, const void *right)
{
    const struct level *a = left, *b = right;
    return COMPARE(a->ts, b->ts) ?: COMPARE(a->busy, b->busy);
}

static int rising(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int64_t quantile(GArray *values, unsigned percent)
{
    g_array_sort(values, rising);
    return values->len ? g_array_index(values, int64_t, (uint64_t)(values->len - 1) * percent / 100)
                       : 0;
}

static void add_busy(GArray *levels, int64_t from, int64_t to)
{
    if (from < to)
        g_array_append_vals(levels, (struct level[]){{from, 1}, {to, -1}}, 2);
}

static GArray *levels_of(const struct crew *crew)
{
    GArray *levels = g_array_new(false, false, sizeof(struct level));
    for (size_t i = 0; i < crew->members->len; i++) {
        const struct sibling *member = crew_member(crew, i);
        int64_t from = member->begin;
        for (uint32_t j = member->first; j < member->last; j++) {
            const struct pause *pause = crew_pause(crew, j);
            if (!pause->gate)
                continue;
            add_busy(levels, from, MIN(pause->from, member->end));
            from = MAX(from, pause->to);
        }
        add_busy(levels, from, member->end);
    }
    g_array_sort(levels, by_time);
    struct level *all = (struct level *)levels->data;
    for (size_t i = 1; i < levels->len; i++)
        all[i].busy += all[i - 1].busy;
    return levels;
}

static double mean_level(const GArray *levels, int64_t from, int64_t to)
{
    const struct level *all = (struct level *)levels->data;
    double sum = 0;
    for (size_t i = 0; i + 1 < levels->len; i++)
        sum += (double)all[i].busy * (double)MAX(0, MIN(all[i + 1].ts, to) - MAX(all[i].ts, from));
    return to > from ? sum / (double)(to - from) : 0;
}

// The plateau is the highest level at or above which a quarter of the shared work was done.
static void find_plateau(struct batch *batch, const GArray *levels)
{
    const struct level *all = (struct level *)levels->data;
    g_autofree double *work_at = g_new0(double, batch->members + 1);
    double shared = 0, above = 0;
    for (size_t i = 0; i + 1 < levels->len; i++) {
        work_at[all[i].busy] += (double)all[i].busy * (double)(all[i + 1].ts - all[i].ts);
        batch->peak = MAX(batch->peak, all[i].busy);
    }
    for (int64_t level = 2; level <= batch->peak; level++)
        shared += work_at[level];
    batch->plateau = shared < work_at[1] / 10 ? 1 : batch->peak;
    for (; batch->plateau > 1 && (above += work_at[batch->plateau]) < shared / 4;)
        batch->plateau--;
    batch->steady_start = -1;
    for (size_t i = 0; i + 1 < levels->len; i++) {
        if (all[i].busy < batch->plateau)
            continue;
        batch->steady_start = batch->steady_start < 0 ? all[i].ts : batch->steady_start;
        batch->tail_start = all[i + 1].ts;
    }
}

// A job or a call.
struct unit {
    int64_t from, to;
};

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct unit *)left)->from, ((const struct unit *)right)->from);
}

static GArray *units_of(const struct crew *crew, bool by_calls)
{
    GArray *units = g_array_new(false, false, sizeof(struct unit));
    for (size_t i = 0; by_calls && i < crew->pauses->len; i++)
        if (is_main_call(crew, crew_pause(crew, i)))
            g_array_append_val(units,
                               ((struct unit){crew_pause(crew, i)->from, crew_pause(crew, i)->to}));
    for (size_t i = 0; !by_calls && i < crew->members->len; i++)
        g_array_append_val(units,
                           ((struct unit){crew_member(crew, i)->begin, crew_member(crew, i)->end}));
    g_array_sort(units, by_start);
    return units;
}

// The cold start also takes in the workers' setting up, and a first round that is much slower.
static void measure_units(struct batch *batch, const struct crew *crew)
{
    g_autoptr(GArray) units = units_of(crew, batch->calls);
    g_autoptr(GArray) lengths = g_array_new(false, false, sizeof(int64_t));
    const struct unit *all = (struct unit *)units->data;
    for (size_t i = 0; i < units->len; i++)
        g_array_append_val(lengths, (int64_t){all[i].to - all[i].from});
    batch->typical_ns = quantile(lengths, 50);
    batch->long_ns = quantile(lengths, 75);
    if (units->len < 3 * batch->plateau)
        return;
    int64_t slow = 0, warm = all[batch->plateau - 1].from, last_slow_end = 0;
    for (int64_t i = 0; i < batch->plateau; i++) {
        if (all[i].to - all[i].from > 2 * batch->typical_ns && all[i].to < batch->tail_start) {
            slow++;
            last_slow_end = MAX(last_slow_end, all[i].to);
        }
    }
    batch->starts_slowly = slow * 2 > batch->plateau;
    warm = batch->starts_slowly ? last_slow_end : warm;
    batch->steady_start = CLAMP(warm, batch->steady_start, batch->tail_start);
}

static struct step step_of(const struct crew *crew, const struct pause *pause)
{
    return (struct step){.start = pause->from,
                         .end = pause->to,
                         .actor = crew_member(crew, pause->member)->life.actor,
                         .resource = pause->resource,
                         .call = pause->call,
                         .stack = pause->stack,
                         .state = STATE_WAITING,
                         .cause = pause->cause};
}

static void measure_calls(struct batch *batch, const struct crew *crew)
{
    g_autoptr(GArray) asked = g_array_new(false, false, sizeof(int64_t));
    int64_t in_calls = 0, computing = 0;
    bool shares_a_queue = false;
    for (size_t i = 0; i < crew->pauses->len; i++) {
        const struct pause *pause = crew_pause(crew, i);
        // A child process that is awaited may well be computing.
        in_calls += pause->gate || pause->cause == CAUSE_JOIN ? 0 : pause->to - pause->from;
        computing += !pause->gate && pause->cause == CAUSE_JOIN ? pause->to - pause->from : 0;
        shares_a_queue |= pause->gate && pause->gate != GATE_THREAD && pause->cause != CAUSE_LOCK;
        if (!is_main_call(crew, pause))
            continue;
        batch->call = step_of(crew, pause);
        if (batch->call.actor == batch->example)
            g_array_append_val(asked, pause->asked);
    }
    for (size_t i = 0; i < crew->members->len; i++)
        computing += crew_member(crew, i)->running;
    batch->mostly_calls = in_calls > computing;
    batch->paced = batch->call.cause == CAUSE_TIMER && !shares_a_queue &&
                   quantile(asked, 75) <= quantile(asked, 25) / 2 * 3;
}

static void find_last(struct batch *batch, const struct crew *crew)
{
    const struct sibling *last = crew_member(crew, 0);
    int64_t others_end = batch->start;
    for (size_t i = 1; i < crew->members->len; i++) {
        const struct sibling *member = crew_member(crew, i);
        others_end = MAX(others_end, MIN(member->end, last->end));
        last = member->end > last->end ? member : last;
    }
    int64_t began = batch->members > batch->plateau ? last->begin : -1;
    // Its last job is a call that fills most of the time alone, or else follows its last wait.
    for (uint32_t i = last->first; i < last->last; i++) {
        const struct pause *pause = crew_pause(crew, i);
        bool fills = pause->to - MAX(pause->from, others_end) > (last->end - others_end) / 2;
        if (fills && !pause->gate) {
            began = batch->calls ? pause->from : last->begin;
            break;
        }
        if (batch->calls && pause->to <= others_end + batch->typical_ns)
            began = pause->to;
    }
    batch->last = (typeof(batch->last)){last->life.actor, last->life.born, began, others_end};
}

// Whether most late members were spawned straight after their parent had waited for another.
static bool is_refilled(struct analysis *analysis, const struct batch *batch,
                        const struct crew *crew)
{
    int64_t checked = 0, refills = 0, stride = batch->members / MAX_BIRTHS_CHECKED | 1;
    for (int64_t i = batch->plateau; i < batch->members; i += stride) {
        struct span span = {.start = crew_member(crew, i)->life.born};
        int64_t before = crew_member(crew, MAX(0, i - batch->plateau))->life.born;
        // Members that end together are replaced together.
        int64_t recently = span.start - batch->typical_ns / 2;
        checked++;
        for (int back = 0; back < MAX_BIRTHS_CHECKED && span.start > MAX(before, recently) &&
                           span_before(analysis->spans, crew->parent, span.start, &span);
             back++) {
            if (is_wait_for_result(&span) || span.cause == CAUSE_LOCK ||
                span.flags & SPAN_FOR_ROOM) {
                refills += branch_under(analysis->names, crew->parent, span.waker.actor) != 0;
                break;
            }
        }
    }
    return refills * 4 >= checked * 3;
}

// How many members, on average, stood at each kind of gate in the steady state.
static void measure_gates(struct batch *batch, const struct crew *crew, double *waiting)
{
    g_autoptr(GHashTable) time_at = id_map_new(NULL);
    uint64_t most = 0;
    for (size_t i = 0; i < crew->pauses->len; i++) {
        const struct pause *pause = crew_pause(crew, i);
        int64_t ns = MIN(pause->to, batch->tail_start) - MAX(pause->from, batch->steady_start);
        if (ns <= 0 || pause->to > batch->end ||
            pause->from >= crew_member(crew, pause->member)->end)
            continue;
        waiting[pause->gate] += (double)ns / (double)(batch->tail_start - batch->steady_start);
        if (pause->gate != GATE_SIBLING)
            continue;
        id_map_add(time_at, pause->site, ns);
        if (id_map_number(time_at, pause->site) > most) {
            most = id_map_number(time_at, pause->site);
            // Some libraries give each waiter a futex of its own.
            bool differs = batch->gate.stack == pause->stack && batch->gate.cause &&
                           batch->gate.resource != pause->resource;
            batch->gate = step_of(crew, pause);
            batch->gate.resource = differs ? 0 : pause->resource;
        }
    }
}

static enum limit find_limit(struct analysis *analysis, struct batch *batch,
                             const struct crew *crew)
{
    double waiting[GATE_SUPPLY + 1] = {0}, running = 0, ready = 0;
    measure_gates(batch, crew, waiting);
    for (size_t i = 0; i < crew->members->len; i++) {
        running += (double)crew_member(crew, i)->running;
        ready += (double)crew_member(crew, i)->ready;
    }
    bool is_level = batch->concurrency >= 0.75 * (double)batch->plateau;
    bool computes = !batch->mostly_calls &&
                    running + ready >
                        batch->concurrency * (double)(batch->tail_start - batch->steady_start) / 2;
    bool is_task = catalog_actor(analysis->names, batch->example)->is_task;
    batch->queued = MAX(waiting[GATE_THREAD], waiting[GATE_SIBLING]);
    if (computes &&
        ((!is_task && ready > running / 2) ||
         batch->concurrency >= 0.9 * (double)trace_int(analysis->db, "cpus", INT32_MAX)))
        return LIMIT_CPU;
    if (batch->queued >= MAX(0.5, batch->concurrency / 4) && batch->queued >= waiting[GATE_SUPPLY])
        return waiting[GATE_THREAD] > waiting[GATE_SIBLING] ? LIMIT_THREADS : LIMIT_GATE;
    if (waiting[GATE_SUPPLY] >= MAX(0.5, batch->concurrency / 4))
        return LIMIT_SUPPLY;
    if (batch->concurrency >= 0.75 * (double)batch->members)
        return batch->calls || computes ? LIMIT_WORKERS : LIMIT_NONE;
    if (batch->members > batch->peak && is_level && is_refilled(analysis, batch, crew))
        return LIMIT_SPAWNER;
    return batch->peak * 4 >= batch->members * 3 ? LIMIT_NONE : LIMIT_UNKNOWN;
}

static bool measure(struct analysis *analysis, const struct subject *subject,
                    const struct crew *crew, struct batch *batch)
{
    g_autoptr(GArray) levels = levels_of(crew);
    if (!levels->len)
        return false;
    const struct sibling *example = crew_member(crew, 0);
    *batch = (struct batch){.parent = crew->parent,
                            .members = crew->members->len,
                            .start = MAX(example->life.born, subject->from),
                            .end = g_array_index(levels, struct level, levels->len - 1).ts};
    for (size_t i = 1; i < crew->members->len; i++)
        if (crew_member(crew, i)->life.on_path > example->life.on_path)
            example = crew_member(crew, i);
    batch->example = example->life.actor;
    find_plateau(batch, levels);
    if (crew->calls > batch->members &&
        (batch->members <= batch->peak || crew->calls >= 2 * batch->members))
        batch->calls = crew->calls;
    measure_units(batch, crew);
    measure_calls(batch, crew);
    batch->concurrency = mean_level(levels, batch->steady_start, batch->tail_start);
    find_last(batch, crew);
    batch->limit = find_limit(analysis, batch, crew);
    return true;
}

static int by_batch_start(const void *left, const void *right)
{
    return COMPARE(((const struct batch *)left)->start, ((const struct batch *)right)->start);
}

GArray *batches_of(struct analysis *analysis, const struct path *path, const GPtrArray *families)
{
    GArray *batches = g_array_new(false, false, sizeof(struct batch));
    int64_t least = MAX(1, (path->subject.to - path->subject.from) / 100 * LEAST_PERCENT),
            budget = MAX_SPANS;
    for (size_t i = 0; i < families->len && ((struct family *)families->pdata[i])->on_path >= least;
         i++) {
        g_autoptr(GPtrArray) crews =
            crews_of(analysis, &path->subject, families->pdata[i], least, &budget);
        for (size_t j = 0; j < crews->len; j++) {
            struct batch batch;
            if (measure(analysis, &path->subject, crews->pdata[j], &batch))
                g_array_append_val(batches, batch);
        }
    }
    g_array_sort(batches, by_batch_start);
    return batches;
}
