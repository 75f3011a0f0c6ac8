// Joins: an actor starts several things and then waits for them all. Joins of the same branches
// are summed, to show which branch is usually the last.
#pragma once

#include "causal/fanouts/families.h"
#include "causal/json.h"

// The joins of children in `families`, and of calls that actors on the path made side by side.
cJSON *joins_json(struct analysis *analysis, const struct path *path, const GPtrArray *families);
