// What stands out on a critical path. Only time on the path counts: idle is not a problem.
#pragma once

#include "causal/analysis.h"

struct finding {
    const char *kind;
    int64_t cost;
    char *text;
};

// struct finding elements, by falling cost. The array frees their text.
GArray *findings_of(struct analysis *analysis, const struct path *path);
