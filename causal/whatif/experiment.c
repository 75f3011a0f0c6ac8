#include "causal/whatif/experiment.h"

#include <math.h>

#include "causal/statistics.h"
#include "causal/whatif/prediction.h"
#include "causal/whatif/selection.h"
#include "store/trace.h"

bool trial_measure(struct analysis *analysis, GHashTable *delays, struct trial *trial,
                   GError **error)
{
    struct subject subject;
    if (!subject_choose(analysis, (struct subject_choice){0}, &subject, error))
        return false;
    trial->duration = (double)(subject.to - subject.from - trace_int(analysis->db, "held_ns", 0));
    trial->hits = (double)db_int(analysis->db, 0, "SELECT count(*) FROM delays");
    trial->predicted = NAN;
    g_autoptr(predictor_t) predictor =
        trial->scale ? NULL : predictor_new(analysis, subject, false, NULL);
    if (predictor) {
        g_autofree float *saved = savings_of_delays(analysis, predictor->plan, delays);
        g_auto(outcome_t) outcome = {0};
        if (predict(predictor, saved, &outcome, NULL))
            trial->predicted = (double)(outcome.duration - predictor->baseline.duration);
    }
    return db_check(analysis->db, error);
}

static void add_estimate(cJSON *document, const char *key, struct estimate estimate, double unit)
{
    g_autofree char *low = g_strconcat(key, "_low", NULL), *high = g_strconcat(key, "_high", NULL);
    // cJSON writes NaN as null.
    cJSON_AddNumberToObject(document, key, estimate.value / unit);
    cJSON_AddNumberToObject(document, low, (estimate.value - estimate.margin) / unit);
    cJSON_AddNumberToObject(document, high, (estimate.value + estimate.margin) / unit);
}

char *experiment_document(const GArray *trials, const char *delays, int64_t longest_ns)
{
    size_t count = trials->len, undelayed = 0, predicted = 0;
    g_autofree double *columns = g_new(double, 5 * count);
    double *scales = columns, *durations = scales + count, *hits = durations + count;
    double *baselines = hits + count, *predictions = baselines + count;
    cJSON *document = json_document("experiment");
    json_take_text(document, "delays", g_utf8_make_valid(delays, -1));
    json_int(document, "delay_ns", longest_ns);
    cJSON *runs = cJSON_AddArrayToObject(document, "runs");
    for (size_t i = 0; i < count; i++) {
        const struct trial *trial = &g_array_index(trials, struct trial, i);
        scales[i] = trial->scale;
        durations[i] = trial->duration;
        hits[i] = trial->hits;
        if (!trial->scale)
            baselines[undelayed++] = trial->duration;
        if (!isnan(trial->predicted))
            predictions[predicted++] = trial->predicted;
        cJSON *run = json_append_object(runs);
        json_int(run, "delay_ns", llround(trial->scale * (double)longest_ns));
        json_int(run, "duration_ns", llround(trial->duration));
        json_int(run, "injections", llround(trial->hits));
    }
    struct estimate effect = estimate_slope(scales, durations, count);
    struct estimate prediction =
        predicted ? estimate_mean(predictions, predicted) : (struct estimate){NAN, NAN};
    json_int(document, "baseline_ns", llround(estimate_mean(baselines, undelayed).value));
    json_int(document, "injections", llround(estimate_mean(hits, count).value));
    add_estimate(document, "slope", effect, (double)longest_ns);
    add_estimate(document, "predicted_slope", prediction, (double)longest_ns);
    cJSON_AddBoolToObject(document, "beyond_noise", is_beyond_noise(effect));
    return json_finish(document);
}
