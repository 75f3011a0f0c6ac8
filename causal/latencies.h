// A group of requests counted in a grid of start time against duration, for a plot of any number.
#pragma once

#include "causal/requests.h"

enum { LATENCY_MAX_COLUMNS = 1024, LATENCY_MAX_ROWS = 128 };

// Every request of a group that has an end. It is a box of g_atomic_rc_box_new() that refers to no
// connection and never changes, so threads may share it.
struct latencies;

struct latencies *latencies_new(struct analysis *analysis, const struct request_group *group);
void latencies_unref(struct latencies *latencies);

struct latency_window {
    int64_t start, end;     // of the requests' starts; an `end` of 0 takes in all from `start` on
    unsigned columns, rows; // at most this many, and at least 1
};

// JSON text. docs/timeline.md describes it.
char *latencies_document(const struct latencies *latencies, struct latency_window window);

// What can be plotted: the largest groups, and the names that most tasks share. JSON text.
char *groups_document(struct analysis *analysis);

typedef struct latencies latencies_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(latencies_t, latencies_unref)
