#include "causal/diff/comparison.h"

#include <math.h>

#include "causal/units.h"

// With intervals a small change can be real and still not matter. Without them, only a large one
// is believed.
enum { LEAST_PERCENT = 3, LEAST_PERCENT_UNAIDED = 10, LEAST_NS_UNAIDED = 2 * MILLISECOND };

struct comparison compare_runs(const struct runs *runs, measure *figure, const void *what)
{
    struct comparison comparison;
    double *values[SIDES], least[SIDES] = {INFINITY, INFINITY},
                           most[SIDES] = {-INFINITY, -INFINITY};
    for (int side = 0; side < SIDES; side++) {
        const GPtrArray *profiles = runs->sides[side];
        values[side] = g_new(double, profiles->len);
        for (size_t i = 0; i < profiles->len; i++) {
            values[side][i] = figure(profiles->pdata[i], what);
            least[side] = fmin(least[side], values[side][i]);
            most[side] = fmax(most[side], values[side][i]);
        }
        comparison.sides[side] = estimate_mean(values[side], profiles->len);
    }
    comparison.change = estimate_difference(values[BEFORE], runs->sides[BEFORE]->len, values[AFTER],
                                            runs->sides[AFTER]->len);
    comparison.overlaps = least[AFTER] <= most[BEFORE] && least[BEFORE] <= most[AFTER];
    g_free(values[BEFORE]);
    g_free(values[AFTER]);
    return comparison;
}

bool is_significant(const struct comparison *comparison, double whole)
{
    double size = fabs(comparison->change.value);
    if (is_beyond_noise(comparison->change))
        return size > whole * LEAST_PERCENT / 100;
    return !comparison->overlaps &&
           size > fmax(whole * LEAST_PERCENT_UNAIDED / 100, LEAST_NS_UNAIDED);
}

void json_add_comparison(cJSON *object, const struct comparison *comparison, const char *suffix)
{
    const struct estimate change = comparison->change;
    const struct {
        const char *key;
        double value;
    } fields[] = {{"before", comparison->sides[BEFORE].value},
                  {"after", comparison->sides[AFTER].value},
                  {"change", change.value},
                  {"change_low", change.value - change.margin},
                  {"change_high", change.value + change.margin}};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        g_autofree char *key = g_strconcat(fields[i].key, suffix, NULL);
        bool known = fabs(fields[i].value) < 1e18;
        json_maybe_int(object, key, known, known ? llround(fields[i].value) : 0);
    }
}
