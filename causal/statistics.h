// Estimates from a few noisy runs, with 95% confidence intervals by Student's t.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct estimate {
    double value;
    double margin; // either way; NaN if there are too few runs to tell
};

struct estimate estimate_mean(const double *values, size_t count);
// The second mean less the first, by Welch's method.
struct estimate estimate_difference(const double *first, size_t first_count, const double *second,
                                    size_t second_count);
// Of the least-squares line. `x` must not all be the same.
struct estimate estimate_slope(const double *x, const double *y, size_t count);

// Whether the interval is known and leaves out 0.
bool is_beyond_noise(struct estimate estimate);
