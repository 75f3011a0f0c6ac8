// Splits the time that operations were ready into queueing, which a replay works out afresh, and
// latency, which it keeps.
#pragma once

#include "causal/whatif/plan.h"

// On entry a use's `server` is a CPU's number plus one, or a worker's actor id.
void assign_servers(struct plan *plan, struct catalog *names);
