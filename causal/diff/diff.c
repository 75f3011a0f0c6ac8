#include "causal/diff/diff.h"

#include <math.h>

#include "causal/requests.h"

// The median of fewer is as noisy as a single request.
enum { FEWEST_REQUESTS = 20 };

static double duration_of(const struct profile *profile, const void *what)
{
    (void)what;
    return (double)profile->duration;
}

static double own_duration_of(const struct profile *profile, const void *what)
{
    return duration_of(profile, what) - (double)profile->noise;
}

static double count_of(const struct profile *profile, const void *kind)
{
    int64_t count = profile->counts[*(const int *)kind];
    return count < 0 ? NAN : (double)count;
}

static double p50_of(const struct profile *profile, const void *key)
{
    const struct request_group *group = g_hash_table_lookup(profile->groups, key);
    return group && group->count >= FEWEST_REQUESTS ? (double)group->p50 : NAN;
}

static double p99_of(const struct profile *profile, const void *key)
{
    const struct request_group *group = g_hash_table_lookup(profile->groups, key);
    return group ? (double)group->p99 : NAN;
}

// Returns the growth in percent if it is significant, or else 0.
static double add_verdict(cJSON *object, const struct comparison *time)
{
    double before = fmax(time->sides[BEFORE].value, 1);
    double percent = is_significant(time, before) ? 100 * time->change.value / before : 0;
    json_text(object, "verdict",
              percent > 0   ? "regression"
              : percent < 0 ? "improvement"
                            : "no change");
    return percent;
}

static double add_requests(cJSON *document, const struct runs *runs)
{
    cJSON *array = cJSON_AddArrayToObject(document, "requests");
    const struct profile *latest = runs->sides[AFTER]->pdata[0];
    g_autoptr(GList) keys =
        g_list_sort(g_hash_table_get_keys(latest->groups), (GCompareFunc)g_strcmp0);
    double worst = 0;
    for (const GList *key = keys; key; key = key->next) {
        struct comparison p50 = compare_runs(runs, p50_of, key->data);
        struct comparison p99 = compare_runs(runs, p99_of, key->data);
        if (isnan(p50.change.value))
            continue;
        cJSON *entry = json_append_object(array);
        const struct request_group *group = g_hash_table_lookup(latest->groups, key->data);
        json_text(entry, "name", group->name);
        json_add_comparison(cJSON_AddObjectToObject(entry, "p50"), &p50, "_ns");
        json_add_comparison(cJSON_AddObjectToObject(entry, "p99"), &p99, "_ns");
        worst = fmax(worst, add_verdict(entry, &p50));
    }
    return worst;
}

static void add_counts(cJSON *document, const struct runs *runs)
{
    cJSON *counts = cJSON_AddObjectToObject(document, "counts");
    for (int kind = 0; kind < COUNT_KINDS; kind++) {
        struct comparison count = compare_runs(runs, count_of, &kind);
        json_add_comparison(cJSON_AddObjectToObject(counts, count_keys[kind]), &count, "");
    }
    const char *reason = NULL;
    for (int side = 0; side < SIDES; side++)
        for (size_t i = 0; i < runs->sides[side]->len; i++)
            reason =
                reason ?: ((struct profile *)runs->sides[side]->pdata[i])->counters_absent_because;
    json_text(document, "counters_absent_because", reason);
}

char *diff_document(const struct runs *runs, double *worst_percent)
{
    struct comparison duration = compare_runs(runs, duration_of, NULL);
    struct comparison own = compare_runs(runs, own_duration_of, NULL);
    cJSON *document = json_document("diff");
    json_text(document, "subject", ((struct profile *)runs->sides[AFTER]->pdata[0])->label);
    json_int(document, "before_traces", runs->sides[BEFORE]->len);
    json_int(document, "after_traces", runs->sides[AFTER]->len);
    json_add_comparison(document, &duration, "_ns");
    json_int(document, "outside_change_ns", llround(duration.change.value - own.change.value));
    double percent = add_verdict(document, &own), whole = duration.sides[BEFORE].value;
    cJSON_AddItemToObject(document, "changes", site_changes_json(runs, whole));
    cJSON_AddItemToObject(document, "actors", actor_changes_json(runs, whole));
    *worst_percent = fmax(percent, add_requests(document, runs));
    add_counts(document, runs);
    return json_finish(document);
}
