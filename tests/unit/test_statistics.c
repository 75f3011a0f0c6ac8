#include <math.h>

#include "causal/statistics.h"
#include "tests/unit/fixture.h"

static void require_near(struct estimate estimate, double value, double margin)
{
    require(fabs(estimate.value - value) < 0.002 && fabs(estimate.margin - margin) < 0.002,
            "%g ± %g is not %g ± %g", estimate.value, estimate.margin, value, margin);
}

static void estimates_match_worked_examples(void **state)
{
    (void)state;
    const double x[] = {1, 2, 3, 4, 5}, y[] = {2, 4, 5, 4, 5}, shifted[] = {3, 4, 5, 6, 7};
    require_near(estimate_mean(x, 5), 3, 2.776 * sqrt(0.5));
    require_near(estimate_difference(x, 5, shifted, 5), 2, 2.306);
    require_near(estimate_slope(x, y, 5), 0.6, 3.182 * sqrt(0.08));
    assert_true(isnan(estimate_difference(x, 1, shifted, 5).margin));
    assert_false(is_beyond_noise(estimate_mean(x, 1)));
}

static double normal(GRand *random)
{
    return sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));
}

static void noise_passes_for_an_effect_one_time_in_twenty(void **state)
{
    (void)state;
    enum { TRIALS = 4000, RUNS = 9 };
    const double x[RUNS] = {0, 0, 0, 1, 1, 1, 2, 2, 2};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int slopes = 0, differences = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double y[RUNS];
        for (int i = 0; i < RUNS; i++)
            y[i] = normal(random);
        slopes += is_beyond_noise(estimate_slope(x, y, RUNS));
        differences += is_beyond_noise(estimate_difference(y, 4, y + 4, 5));
    }
    assert_in_range(slopes, TRIALS * 4 / 100, TRIALS * 6 / 100);
    assert_in_range(differences, TRIALS * 3 / 100, TRIALS * 6 / 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(estimates_match_worked_examples),
        cmocka_unit_test(noise_passes_for_an_effect_one_time_in_twenty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
