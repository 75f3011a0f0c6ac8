// The polls that say why a thread leaves its event loop, and those that cannot.
#pragma once

#include "causal/whatif/plan.h"

enum poll_role {
    POLL_PLAIN,
    POLL_TICK,      // after the same timer has run out twice or more in a row, as in a heartbeat
    POLL_ENDS_ROOT, // the last of a task that the polling thread itself spawned
};

// `spans` are by actor and time, and clamped to `to`.
GHashTable *classify_polls(const GArray *spans, int64_t to);
// For a thread's span that mirrors a task.
enum poll_role poll_role_of(GHashTable *polls, const struct span *mirror);
