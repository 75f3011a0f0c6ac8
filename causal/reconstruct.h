// Events to DAG, in one forward pass that holds only live state.
//
// segments.c tiles each actor's life, wakes.c links wakeups to their causes, streams.c matches
// reads to writes, and messages.c makes edges of those. Every event gets a time of its own, so
// each edge leads strictly forward and the graph cannot have a cycle.
#pragma once

#include "store/db.h"

// Reads `raw`'s events and fills the span, message and life tables of `trace`, which already has
// the names. They may be the same database.
bool reconstruct(struct db *raw, struct db *trace, GError **error);
