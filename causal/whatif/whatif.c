#include "causal/whatif/whatif.h"

#include <string.h>

#include "causal/units.h"
#include "store/trace.h"

enum { CURVE_STEPS = 10, MOST_LIMITS = 5, TAKES_OVER_PERCENT = 5 };

static int64_t time_under(const GArray *limits, const struct limit *wanted)
{
    int64_t sum = 0;
    for (size_t i = 0; i < limits->len; i++) {
        const struct limit *limit = &g_array_index(limits, struct limit, i);
        size_t common = MIN(strcspn(limit->name, "*"), strcspn(wanted->name, "*"));
        bool either_is_family = limit->name[common] == '*' || wanted->name[common] == '*';
        if (g_str_equal(limit->kind, wanted->kind) &&
            strncmp(limit->name, wanted->name, common + !either_is_family) == 0)
            sum += limit->ns;
    }
    return sum;
}

static cJSON *limit_json(const struct limit *limit)
{
    cJSON *object = cJSON_CreateObject();
    json_text(object, "kind", limit->kind);
    json_text(object, "name", limit->name);
    json_int(object, "path_ns", limit->ns);
    return object;
}

// What grew most on the path; if nothing did, what is largest there.
static cJSON *bottleneck_json(const struct outcome *baseline, const struct outcome *outcome)
{
    if (!outcome->limits->len)
        return cJSON_CreateNull();
    const struct limit *limits = (struct limit *)outcome->limits->data, *grown = NULL;
    int64_t most = outcome->duration / 100 * TAKES_OVER_PERCENT;
    for (size_t i = 0; i < outcome->limits->len && limits[i].ns > most; i++) {
        int64_t growth = limits[i].ns - time_under(baseline->limits, &limits[i]);
        grown = growth > most ? &limits[i] : grown;
        most = MAX(most, growth);
    }
    cJSON *object = limit_json(grown ?: limits);
    cJSON_AddBoolToObject(object, "takes_over", grown != NULL);
    return object;
}

void json_add_outcome(cJSON *object, const struct predictor *predictor,
                      const struct outcome *outcome)
{
    json_int(object, "predicted_ns", outcome->duration);
    json_int(object, "gain_ns", predictor->baseline.duration - outcome->duration);
    if (predictor->requests) {
        json_int(object, "predicted_p50_ns", outcome->p50);
        json_int(object, "predicted_p99_ns", outcome->p99);
    }
    cJSON_AddItemToObject(object, "bottleneck", bottleneck_json(&predictor->baseline, outcome));
}

static void add_curve(cJSON *document, const struct predictor *predictor, const GArray *speedups)
{
    size_t count = predictor->plan->operations->len;
    g_autoptr(GArray) whole = g_array_new(false, false, sizeof(struct speedup));
    g_array_append_vals(whole, speedups->data, speedups->len);
    for (size_t i = 0; i < whole->len; i++)
        g_array_index(whole, struct speedup, i).part = 1;
    g_autofree float *shares = savings_of(predictor, whole, NULL);
    g_autofree float *saved = g_new(float, count);
    cJSON *curve = cJSON_AddArrayToObject(document, "curve");
    for (int step = 0; shares && step <= CURVE_STEPS; step++) {
        g_auto(outcome_t) outcome = {0};
        for (size_t i = 0; i < count; i++)
            saved[i] = shares[i] * (float)step / CURVE_STEPS;
        if (!predict(predictor, saved, &outcome, NULL))
            continue;
        cJSON *point = json_append_object(curve);
        json_int(point, "percent", step * 100 / CURVE_STEPS);
        json_add_outcome(point, predictor, &outcome);
    }
}

static void add_caveats(cJSON *document, const struct predictor *predictor, const GArray *speedups)
{
    struct db *db = predictor->analysis->db;
    cJSON *caveats = cJSON_AddArrayToObject(document, "caveats");
    bool selects[SELECT_DELAY + 1] = {0};
    for (size_t i = 0; i < speedups->len; i++)
        selects[g_array_index(speedups, struct speedup, i).selector.kind] = true;
    const char *texts[] = {
        db_int(db, 0, "SELECT count(*) FROM gaps WHERE end_ns > ? AND start_ns < ?",
               DB_INT(predictor->plan->from), DB_INT(predictor->plan->to))
            ? "Events were lost, and their time is replayed as it was: the gain may be wrong."
            : NULL,
        trace_int(db, "lost_stacks", 0) && selects[SELECT_FUNCTION]
            ? "Some stacks were lost, so part of the function's time may have been missed."
            : NULL,
        selects[SELECT_FUNCTION] && !trace_int(db, "sample_hz", 0)
            ? "The trace has no samples, so only the function's waits were shortened."
            : NULL,
        selects[SELECT_LOCK]
            ? "Only the holds that somebody waited for are known, and only they were shortened."
            : NULL,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i])
            cJSON_AddItemToArray(caveats, cJSON_CreateString(texts[i]));
}

static cJSON *begin_document(const struct predictor *predictor, const GArray *speedups)
{
    cJSON *document = json_document("whatif");
    cJSON_AddItemToObject(document, "subject",
                          json_subject(predictor->analysis, predictor->subject));
    cJSON *array = cJSON_AddArrayToObject(document, "speedups");
    for (size_t i = 0; i < speedups->len; i++) {
        const struct speedup *speedup = &g_array_index(speedups, struct speedup, i);
        cJSON *entry = json_append_object(array);
        json_take_text(entry, "selector", selector_text(speedup->selector));
        cJSON_AddNumberToObject(entry, "percent", speedup->part * 100);
    }
    json_int(document, "baseline_ns", predictor->baseline.duration);
    json_text(document, "group", predictor->requests ? predictor->group->name : NULL);
    if (predictor->requests) {
        json_int(document, "baseline_p50_ns", predictor->baseline.p50);
        json_int(document, "baseline_p99_ns", predictor->baseline.p99);
    }
    return document;
}

char *whatif_document(struct analysis *analysis, const struct whatif_question *question,
                      GError **error)
{
    const GArray *speedups = question->speedups;
    g_autoptr(predictor_t) predictor =
        predictor_new(analysis, question->subject, question->whole_group, error);
    g_autofree float *saved = predictor ? savings_of(predictor, speedups, error) : NULL;
    g_auto(outcome_t) outcome = {0};
    if (!saved || !predict(predictor, saved, &outcome, error))
        return NULL;
    cJSON *document = begin_document(predictor, speedups);
    json_add_outcome(document, predictor, &outcome);
    cJSON *limits = cJSON_AddArrayToObject(document, "limits");
    for (size_t i = 0; i < MIN(outcome.limits->len, MOST_LIMITS); i++)
        cJSON_AddItemToArray(limits, limit_json(&g_array_index(outcome.limits, struct limit, i)));
    if (!speedups->len)
        cJSON_AddItemToObject(document, "opportunities", opportunities_json(predictor));
    else if (question->with_curve)
        add_curve(document, predictor, speedups);
    add_caveats(document, predictor, speedups);
    return json_finish(document);
}
