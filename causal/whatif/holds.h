// Who held which lock when. A trace has only the waits, so the rest is estimated from them.
#pragma once

#include "causal/whatif/plan.h"

// Appends to `holds`. Returns a map from each lock wait's serial to a struct reading: the moment
// since which its lock is taken to have been busy.
GHashTable *find_holds(const GArray *spans, GArray *holds);
