// Moments in a trace, as people type them or paste them from a log.
#pragma once

#include "store/db.h"

struct capture_clock {
    int64_t start; // nanoseconds since 1970; 0 if it is not known
    int64_t duration;
    int32_t utc_offset; // seconds, where it was recorded
};

struct capture_clock capture_clock_of(struct db *trace);

struct instant {
    int64_t ns;         // since the trace began
    int64_t resolution; // of a wall-clock time, as it was written; otherwise 0
};

// Takes what parse_duration() does, a Unix time, or any text with a time of day in it. What such a
// time leaves out (date, year, zone) is filled in so that it lies in the capture; if none does,
// that is an error.
bool parse_instant(const char *text, const struct capture_clock *clock, struct instant *instant,
                   GError **error);
