#include "causal/whatif/prediction.h"

#include <string.h>

#include "causal/fold.h"
#include "causal/units.h"
#include "causal/whatif/replay.h"
#include "causal/whatif/selection.h"
#include "store/id_map.h"

enum { MOST_REQUESTS = 20000 };

static void clear_speedup(void *speedup)
{
    g_free(((struct speedup *)speedup)->selector.name);
}

GArray *speedups_new(void)
{
    GArray *speedups = g_array_new(false, false, sizeof(struct speedup));
    g_array_set_clear_func(speedups, clear_speedup);
    return speedups;
}

static bool parse_part(const char *text, double *part)
{
    g_autofree char *amount = g_strstrip(g_strdup(text));
    char *unit;
    double factor = g_ascii_strtod(amount, &unit), percent = -1;
    g_strchug(unit);
    if (g_str_equal(unit, "x") || g_str_equal(unit, "×"))
        percent = factor >= 1 ? 100 - 100 / factor : -1;
    else if (strchr(text, '%'))
        parse_percent(text, &percent, NULL);
    *part = percent / 100;
    return percent >= 0 && percent <= 100;
}

bool speedups_parse(const char *text, GArray *speedups, GError **error)
{
    g_auto(GStrv) items = split_amounts(text);
    for (char **item = items; *item; item++) {
        char *at = strchr(*item, '@');
        struct speedup speedup;
        if (!at)
            return fail_usage(error, "'%s' is not a speed-up: write it like 50%%@actor:NAME", text);
        *at = '\0';
        if (!parse_part(*item, &speedup.part))
            return fail_usage(
                error, "'%s' is not a speed-up from 0%% to 100%%, or a factor like 2x", *item);
        if (!selector_parse(at + 1, &speedup.selector, error))
            return false;
        g_array_append_val(speedups, speedup);
    }
    return true;
}

float *savings_of(const struct predictor *predictor, const GArray *speedups, GError **error)
{
    size_t count = predictor->plan->operations->len;
    g_autofree float *saved = g_new0(float, count);
    for (size_t i = 0; i < speedups->len; i++) {
        const struct speedup *speedup = &g_array_index(speedups, struct speedup, i);
        g_autofree float *shares =
            select_operations(predictor->analysis, predictor->plan, speedup->selector, error);
        if (!shares)
            return NULL;
        for (size_t op = 0; op < count; op++)
            saved[op] += (1 - saved[op]) * shares[op] * (float)speedup->part;
    }
    return g_steal_pointer(&saved);
}

static void clear_limit(void *limit)
{
    g_free(((struct limit *)limit)->name);
}

static int by_falling_time(const void *left, const void *right)
{
    const struct limit *a = left, *b = right;
    return COMPARE(b->ns, a->ns) ?: strcmp(a->name, b->name);
}

// Actors that differ only in a number at the end of their names count as one.
static void add_actor_limits(GArray *limits, struct catalog *names, GHashTable *time_of)
{
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, time_of);
    for (void *actor, *ns; g_hash_table_iter_next(&iterator, &actor, &ns);) {
        const char *name = catalog_actor(names, GPOINTER_TO_SIZE(actor))->name;
        char *stem = name_stem(name);
        size_t place = GPOINTER_TO_SIZE(g_hash_table_lookup(places, stem));
        if (!place) {
            g_array_append_val(limits, ((struct limit){"actor", g_strdup(name), 0}));
            place = limits->len;
        }
        struct limit *limit = &g_array_index(limits, struct limit, place - 1);
        if (!g_str_equal(limit->name, name)) {
            g_free(limit->name);
            limit->name = g_strconcat(stem, "*", NULL);
        }
        limit->ns += (int64_t)GPOINTER_TO_SIZE(ns);
        g_hash_table_insert(places, stem, GSIZE_TO_POINTER(place));
    }
}

static GArray *limits_of(const struct predictor *predictor, const struct replay *replay,
                         int64_t start)
{
    const struct plan *plan = predictor->plan;
    g_autoptr(GHashTable) time_of = id_map_new(NULL);
    int64_t queued[USE_COUNT] = {0}, outside = 0;
    uint32_t index = operation_ended_by(plan, predictor->last_actor, predictor->subject.to);
    for (; index && replay->done[index] > start; index = replay->decider[index]) {
        const struct operation *op = operation(plan, index);
        int64_t took = replay->done[index] - MAX(replay->done[replay->decider[index]], start);
        int64_t queueing = CLAMP(replay_queueing(replay, index), 0, took);
        queued[op->queue] += queueing;
        if (!replay->decider[index])
            outside += took;
        else if (took > queueing)
            id_map_add(time_of, op->actor, took - queueing);
    }
    GArray *limits = g_array_new(false, false, sizeof(struct limit));
    g_array_set_clear_func(limits, clear_limit);
    add_actor_limits(limits, predictor->analysis->names, time_of);
    const struct limit others[] = {{"cpu", "the CPUs", queued[USE_CPU]},
                                   {"worker", "the workers that poll tasks", queued[USE_WORKER]},
                                   {"outside", "input from outside", outside}};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        struct limit limit = {others[i].kind, g_strdup(others[i].name), others[i].ns};
        g_array_append_val(limits, limit);
        g_array_set_size(limits, limits->len - !limit.ns);
    }
    g_array_sort(limits, by_falling_time);
    return limits;
}

// A traced client sends sooner when it is answered sooner; any other is taken not to.
static int64_t replayed_start(const struct predictor *predictor, const struct replay *replay,
                              const struct request *request)
{
    struct message first;
    if (!request->first_read.actor)
        return replay_time(replay, request->actor, request->start);
    if (!message_at(predictor->analysis->db, request->first_read, &first) || !first.sender.serial)
        return request->start;
    int64_t sent = MIN(first.sender.ts, request->start);
    return replay_time(replay, first.sender.actor, sent) + request->start - sent;
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void rank_requests(const struct predictor *predictor, const struct replay *replay,
                          struct outcome *outcome)
{
    size_t count = predictor->requests->len;
    g_autofree int64_t *durations = g_new(int64_t, count);
    for (size_t i = 0; i < count; i++) {
        const struct request *request = &g_array_index(predictor->requests, struct request, i);
        int64_t end = replay_time(replay, request->actor, request->start + request->duration);
        durations[i] = MAX(end - replayed_start(predictor, replay, request), 0);
    }
    qsort(durations, count, sizeof(*durations), by_value);
    outcome->p50 = durations[rank_of_percentile(50, (int64_t)count)];
    outcome->p99 = durations[rank_of_percentile(99, (int64_t)count)];
}

bool predict(const struct predictor *predictor, const float *saved, struct outcome *outcome,
             GError **error)
{
    g_autoptr(replay_t) replay = replay_run(predictor->plan, saved);
    for (size_t i = 0; i < predictor->plan->operations->len; i++)
        if (replay->done[i] < 0)
            return fail(error, "this cannot be replayed: its actors end up waiting for each other");
    struct request request;
    int64_t start = predictor->subject.from;
    if (predictor->requests &&
        request_with_id(predictor->analysis->db, predictor->subject.request, &request))
        start = replayed_start(predictor, replay, &request);
    int64_t end = replay_time(replay, predictor->last_actor, predictor->subject.to);
    *outcome = (struct outcome){.duration = MAX(end - start, 0),
                                .limits = limits_of(predictor, replay, start)};
    if (predictor->requests)
        rank_requests(predictor, replay, outcome);
    return true;
}

void outcome_clear(struct outcome *outcome)
{
    g_clear_pointer(&outcome->limits, g_array_unref);
}

static bool find_group(struct predictor *predictor, int64_t *from, int64_t *to, GError **error)
{
    struct request request;
    if (!request_with_id(predictor->analysis->db, predictor->subject.request, &request))
        return true;
    g_autofree char *id = g_strdup_printf("%u", request.group);
    predictor->group = request_group_find(predictor->analysis, id, error);
    if (!predictor->group || !predictor->group->count)
        return predictor->group;
    predictor->requests = requests_ranked(predictor->analysis, predictor->group, 0,
                                          predictor->group->count - 1, MOST_REQUESTS);
    for (size_t i = 0; i < predictor->requests->len; i++) {
        const struct request *member = &g_array_index(predictor->requests, struct request, i);
        *from = MIN(*from, member->start);
        *to = MAX(*to, member->start + member->duration);
    }
    if (!predictor->requests->len)
        g_clear_pointer(&predictor->requests, g_array_unref);
    return true;
}

// A part of a path ends in whichever actor the path was in just then.
static uint32_t last_actor_of(struct analysis *analysis, struct subject subject)
{
    if (subject.to == subject.end)
        return subject.actor;
    subject.from = subject.to - 1;
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    return path->steps->len ? path_step(path, 0)->actor : subject.actor;
}

struct predictor *predictor_new(struct analysis *analysis, struct subject subject, bool whole_group,
                                GError **error)
{
    g_autoptr(predictor_t) predictor = g_new(struct predictor, 1);
    *predictor =
        (struct predictor){analysis, subject, .last_actor = last_actor_of(analysis, subject)};
    int64_t from = subject.from, to = subject.to;
    if (whole_group && !find_group(predictor, &from, &to, error))
        return NULL;
    predictor->plan = plan_new(analysis, from, to, error);
    if (!predictor->plan || !predict(predictor, NULL, &predictor->baseline, error))
        return NULL;
    return g_steal_pointer(&predictor);
}

void predictor_free(struct predictor *predictor)
{
    if (!predictor)
        return;
    g_clear_pointer(&predictor->group, request_group_free);
    g_clear_pointer(&predictor->requests, g_array_unref);
    plan_free(predictor->plan);
    outcome_clear(&predictor->baseline);
    g_free(predictor);
}
