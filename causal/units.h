// Durations and sizes, as people type and read them; and sums of durations.
#pragma once

#include "store/db.h"

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000 };

// For times that may overlap, as those of several actors do. The sum stops at about nine years,
// as a trace's times do, so that a damaged trace cannot make it overflow.
static inline void add_time(int64_t *sum, int64_t ns)
{
    *sum = CLAMP(*sum + ns, -(INT64_C(1) << 58), INT64_C(1) << 58);
}

// Takes `1.5s`, `500 ms`, `10µs`, `1m30s`. A bare number is in `bare_unit` nanoseconds.
bool parse_duration(const char *text, int64_t bare_unit, int64_t *ns, GError **error);
// Takes `64M`, `1.5 GiB`, `4096`. Multiples are of 1024.
bool parse_size(const char *text, int64_t *bytes, GError **error);
// Takes `10%`, `2.5 %`, `2,5%` and `10`.
bool parse_percent(const char *text, double *percent, GError **error);

struct short_text {
    char text[32];
};

// Three significant digits: `41.2 ms`.
struct short_text format_duration(int64_t ns);
#define DURATION(ns) (format_duration(ns).text)
