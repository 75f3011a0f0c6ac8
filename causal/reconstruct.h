// Events to DAG, in one forward pass that holds only live state.
//
// segments.c tiles each actor's life, wakes.c links wakeups to their causes, streams.c matches
// reads to writes, and messages.c makes edges of those. Every event gets a time of its own, so
// each edge leads strictly forward and the graph cannot have a cycle.
#pragma once

#include "store/db.h"

// Reads `raw`'s events and fills the span, message and life tables of `trace`, which already has
// the names.
// Adds the stacks that spans refer to to `stacks`, a set of ids.
bool reconstruct(struct db *raw, struct db *trace, GHashTable *stacks, GError **error);
