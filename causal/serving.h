// Says which other request an actor was serving while it held a path up.
#pragma once

#include "causal/analysis.h"

// Puts a via with that request on each long stretch of steps under contention. The work is bounded.
void name_served_requests(struct db *trace, struct path *path);
