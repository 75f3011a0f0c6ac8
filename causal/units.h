// Durations and sizes, as people type and read them.
#pragma once

#include "store/db.h"

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000 };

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
