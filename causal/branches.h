// What ran beside a critical path: inputs that came early, and other children of its actors.
#pragma once

#include "causal/analysis.h"

struct branch {
    uint32_t actor; // where it ends
    uint32_t peer;  // the socket on which it waited longest; 0 for none
    int64_t start, end;
    int64_t slack;     // how much later it could have ended for free; -1 if no input of it is known
    int64_t join_step; // the step of the path that it leads to; -1 for none
    int64_t fork_step; // the step that it comes from; -1 for none
    // Its critical path, or a child's own steps. There are none past the limit on how many are
    // walked.
    uint32_t first_step, step_count;
    struct step own_wait;    // if it ends in a timer or a call of the actor that it leads to
    uint8_t fork_link, link; // how it leaves the path, and how it rejoins it
    bool inferred;
    bool slack_is_least; // it was one of several things awaited, so it may not have been needed yet
};

// Of the inputs that one actor gives on one channel, only the last is a branch.
// Returns struct branch elements, and appends their steps to `steps`.
GArray *branches_find(struct analysis *analysis, const struct path *path, struct spool *steps);
