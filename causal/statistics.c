#include "causal/statistics.h"

#include <math.h>

// The 97.5th percentile. Rounding the degrees of freedom down errs on the wide side.
static double t_quantile(double freedom)
{
    static const double first[] = {12.706, 4.303, 3.182, 2.776, 2.571};
    if (!(freedom >= 1))
        return NAN;
    if (freedom < 6)
        return first[(int)freedom - 1];
    // The Cornish-Fisher expansion around the normal distribution's.
    return 1.95996 + (2.37227 + (2.8225 + 2.5558 / freedom) / freedom) / freedom;
}

static double mean_of(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum / (double)count;
}

static double summed_products(const double *x, const double *y, size_t count)
{
    double mean_x = mean_of(x, count), mean_y = mean_of(y, count), sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (x[i] - mean_x) * (y[i] - mean_y);
    return sum;
}

static double variance_of_mean(const double *values, size_t count)
{
    return count < 2 ? NAN : summed_products(values, values, count) / (double)(count * (count - 1));
}

struct estimate estimate_mean(const double *values, size_t count)
{
    return (struct estimate){mean_of(values, count),
                             t_quantile((double)count - 1) * sqrt(variance_of_mean(values, count))};
}

struct estimate estimate_difference(const double *first, size_t first_count, const double *second,
                                    size_t second_count)
{
    double a = variance_of_mean(first, first_count), b = variance_of_mean(second, second_count);
    double difference = mean_of(second, second_count) - mean_of(first, first_count);
    if (!(a + b > 0))
        return (struct estimate){difference, a + b};
    double freedom = (a + b) * (a + b) /
                     (a * a / ((double)first_count - 1) + b * b / ((double)second_count - 1));
    return (struct estimate){difference, t_quantile(fmax(freedom + 1e-9, 1)) * sqrt(a + b)};
}

struct estimate estimate_slope(const double *x, const double *y, size_t count)
{
    double xx = summed_products(x, x, count), xy = summed_products(x, y, count);
    double unexplained = fmax(summed_products(y, y, count) - xy * xy / xx, 0);
    double freedom = (double)count - 2;
    return (struct estimate){
        xy / xx, freedom < 1 ? NAN : t_quantile(freedom) * sqrt(unexplained / freedom / xx)};
}

bool is_beyond_noise(struct estimate estimate)
{
    return fabs(estimate.value) > estimate.margin;
}
