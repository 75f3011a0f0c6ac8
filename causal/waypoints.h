// Places from which the default subject's walk can be taken up, so that a part of a long path
// costs no more than that part.
#pragma once

#include "causal/analysis.h"

void waypoints_store(struct db *db, const struct path *path);

// Whether the subject is the default one, or a part of it.
bool is_part_of_default(struct analysis *analysis, struct subject subject);

// The same path as path_walk() gives without a limit.
struct path *walk_from_waypoint(struct analysis *analysis, struct subject subject);
