// Runs a plan again with some operations shortened or lengthened, as a discrete-event
// simulation. With no change, every operation ends exactly when it did.
#pragma once

#include "causal/whatif/plan.h"

struct replay {
    const struct plan *plan;
    const float *saved; // the part of each operation's own time that is taken away; may be NULL
    int64_t *done;      // when each operation ended; -1 if it never could
    uint32_t *decider;  // the operation whose end decided that, or 0
};

struct replay *replay_run(const struct plan *plan, const float *saved);
void replay_free(struct replay *replay);

// When the actor got as far as it had got by `ts`. -1 if it never did.
int64_t replay_time(const struct replay *replay, uint32_t actor, int64_t ts);

// How much of the time from its decider's end to its own the operation was queued for a server.
int64_t replay_queueing(const struct replay *replay, uint32_t index);

typedef struct replay replay_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(replay_t, replay_free)
