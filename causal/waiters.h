// The walk's opposite: who waited for what an actor did in an interval.
//
// A wait counts for as long as its own critical path lies in that actor and interval. So the two
// directions cannot disagree, and waits through other actors are found too.
#pragma once

#include "causal/analysis.h"

struct stretch {
    uint32_t actor;
    int64_t start, end;
};

struct waiter {
    int64_t ns, count;   // summed over its waits
    struct span longest; // the one with the largest share
    int64_t longest_ns;
    bool for_cpu; // it was ready, and the actor was among those who held the CPU
    bool idle;    // it was a server, waiting to be given work
    bool inferred;
};

// Returns struct waiter elements, longest first and idle ones last. If g_get_monotonic_time()
// passes `deadline`, returns those found by then and clears *complete.
GArray *waiters_find(struct analysis *analysis, struct stretch awaited, int64_t deadline,
                     bool *complete);
