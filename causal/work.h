// How much a run did, in counts, which vary less between runs than its times.
#pragma once

#include "causal/json.h"

enum count_kind {
    COUNT_CPU_NS,
    COUNT_INSTRUCTIONS,
    COUNT_CYCLES,
    COUNT_CACHE_MISSES,
    COUNT_PAGE_FAULTS,
    COUNT_HAND_OFFS,
    COUNT_POLLS,
    COUNT_ROUND_TRIPS,
    COUNT_KINDS
};

// As JSON has them, and as a sentence does.
extern const char *const count_keys[COUNT_KINDS], *const count_nouns[COUNT_KINDS];

// The calls on the path, to traced servers and to others.
int64_t round_trips_on(const struct path *path);
// Why there are no instructions, cycles and cache misses, for g_free(); NULL if there are.
char *counters_absent_because(struct db *trace);

// The whole capture's counts and the path's round trips, with a `text` that says them.
cJSON *work_json(struct analysis *analysis, const struct path *path);
