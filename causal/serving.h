// What other requests did to a path, as far as it shows only once the walk is done.
#pragma once

#include "causal/analysis.h"

// For a request that was read and then waited behind others, puts those steps under a queue. It may
// split steps, so it comes before anything that refers to them.
void find_wait_for_turn(struct analysis *analysis, struct path *path);

// Puts a via with that request on each long stretch of steps under contention. The work is bounded.
void name_served_requests(struct db *trace, struct path *path);
