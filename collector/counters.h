// The perf counters that are read whenever a traced thread leaves a CPU, or is sampled.
#pragma once

#include "store/db.h"

enum counter_set { COUNTERS_AUTO, COUNTERS_NONE, COUNTERS_HARDWARE, COUNTERS_SOFTWARE };

struct counters;

bool counter_set_parse(const char *text, enum counter_set *set, GError **error);

// Needs privileges. Fails only if the set was asked for by name and cannot be had.
struct counters *counters_open(enum counter_set set, int cpus, GError **error);
void counters_free(struct counters *counters);
unsigned counters_per_cpu(const struct counters *counters);
// Puts them into the kernel side's array. Returns 0 or a negative errno.
int counters_install(const struct counters *counters, int map);
// Stores which they are, or why there are none.
void counters_describe(const struct counters *counters, struct db *trace);
// Takes that back: a counter that could not always be read would count too little.
void counters_disown(struct db *trace);
