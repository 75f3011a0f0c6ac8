// Tries halving each of the largest parts of a path.
#include <string.h>

#include "causal/tally.h"
#include "causal/whatif/selection.h"
#include "causal/whatif/whatif.h"
#include "store/id_map.h"

enum { CANDIDATES_OF_A_KIND = 5, MOST_SHOWN = 10, WORTHWHILE_PERCENT = 1 };

struct ranked {
    const char *name;
    int64_t ns;
    cJSON *entry;
};

static int by_falling_time(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return COMPARE(b->ns, a->ns) ?: strcmp(a->name, b->name);
}

static void add_time(GHashTable *times, const char *name, int64_t ns)
{
    if (name)
        g_hash_table_insert(
            times, (char *)name,
            GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(times, name)) + ns));
}

static void propose_largest(GArray *candidates, enum selector_kind kind, GHashTable *times)
{
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(struct ranked));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, times);
    for (void *name, *ns; g_hash_table_iter_next(&iterator, &name, &ns);)
        g_array_append_val(parts, ((struct ranked){name, (int64_t)GPOINTER_TO_SIZE(ns), NULL}));
    g_array_sort(parts, by_falling_time);
    for (size_t i = 0; i < MIN(parts->len, CANDIDATES_OF_A_KIND); i++) {
        struct speedup half = {{kind, g_strdup(g_array_index(parts, struct ranked, i).name)}, 0.5};
        g_array_append_val(candidates, half);
    }
    g_hash_table_remove_all(times);
}

static GArray *candidates_of(const struct predictor *predictor)
{
    struct analysis *analysis = predictor->analysis;
    GArray *candidates = speedups_new();
    g_autoptr(path_t) path = analysis_path(analysis, predictor->subject);
    g_autoptr(GHashTable) times = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < predictor->baseline.limits->len; i++) {
        const struct limit *limit = &g_array_index(predictor->baseline.limits, struct limit, i);
        add_time(times, g_str_equal(limit->kind, "actor") ? limit->name : NULL, limit->ns);
    }
    propose_largest(candidates, SELECT_ACTOR, times);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        const struct named_frame *site = catalog_named_site(analysis->names, step->stack);
        add_time(times, site ? site->function : NULL, step->end - step->start);
    }
    propose_largest(candidates, SELECT_FUNCTION, times);
    g_autoptr(GHashTable) classes =
        lock_class_names(analysis, path->subject.from, path->subject.to);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        for (const struct via *via = path_via(path, step->via); via;
             via = path_via(path, via->outer))
            add_time(times, id_map_get(classes, via->resource), step->end - step->start);
    }
    propose_largest(candidates, SELECT_LOCK, times);
    return candidates;
}

cJSON *opportunities_json(const struct predictor *predictor)
{
    g_autoptr(GArray) candidates = candidates_of(predictor);
    g_autoptr(GArray) gains = g_array_new(false, false, sizeof(struct ranked));
    for (size_t i = 0; i < candidates->len; i++) {
        const struct speedup *half = &g_array_index(candidates, struct speedup, i);
        g_autoptr(GArray) alone = g_array_new(false, false, sizeof(*half));
        g_autofree float *saved = savings_of(predictor, g_array_append_vals(alone, half, 1), NULL);
        g_auto(outcome_t) outcome = {0};
        if (!saved || !predict(predictor, saved, &outcome, NULL))
            continue;
        int64_t gain = predictor->baseline.duration - outcome.duration;
        if (gain <= predictor->baseline.duration / 100 * WORTHWHILE_PERCENT)
            continue;
        cJSON *entry = cJSON_CreateObject();
        json_take_text(entry, "selector", selector_text(half->selector));
        json_int(entry, "percent", 50);
        json_add_outcome(entry, predictor, &outcome);
        g_array_append_val(gains, ((struct ranked){half->selector.name, gain, entry}));
    }
    g_array_sort(gains, by_falling_time);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < gains->len; i++) {
        if (i < MOST_SHOWN)
            cJSON_AddItemToArray(array, g_array_index(gains, struct ranked, i).entry);
        else
            cJSON_Delete(g_array_index(gains, struct ranked, i).entry);
    }
    return array;
}
