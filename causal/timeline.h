// Every actor's states against time, summed into as many cells as a screen has room for.
//
// A cell holds the exact nanoseconds of each state, never a sample. docs/timeline.md describes the
// document.
#pragma once

#include "causal/analysis.h"

enum { TIMELINE_MAX_CELLS = 4096, TIMELINE_MAX_LANES = 128 };

// These two are slow to make, and the same at every zoom. Each is a box of g_atomic_rc_box_new()
// that refers to no connection and never changes, so threads may share it.
struct roster;   // a trace's lanes
struct timeline; // a subject's path among them

struct roster *roster_new(struct analysis *analysis);
void roster_unref(struct roster *roster);
struct timeline *timeline_new(struct analysis *analysis, struct roster *roster,
                              struct subject subject);
void timeline_unref(struct timeline *timeline);

struct timeline_window {
    int64_t start, end;  // 0 <= start < end
    unsigned cells;      // at most this many, and at least 1
    unsigned first_lane; // moved back if that would leave the window short
    unsigned lanes;
    uint32_t shown_actor; // unless 0, the window moves to include its lane
};

// JSON text.
char *timeline_document(struct analysis *analysis, const struct timeline *timeline,
                        struct timeline_window window);

// Saves timeline_new() the walk for the default subject, and for any part of it.
void timeline_store_path(struct db *db, const struct path *path);

typedef struct roster roster_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(roster_t, roster_unref)
typedef struct timeline timeline_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(timeline_t, timeline_unref)
