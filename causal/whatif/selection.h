// Which operations a selector covers.
#pragma once

#include "causal/whatif/plan.h"
#include "store/selector.h"

// For each operation, the part of its time that is selected, from 0 to 1; for g_free(). NULL, with
// near names in the error, if the trace has nothing of that name.
float *select_operations(struct analysis *analysis, const struct plan *plan,
                         struct selector selector, GError **error);

// Negative savings: every injected delay grows by what `added` has for its selector's text.
float *savings_of_delays(struct analysis *analysis, const struct plan *plan, GHashTable *added);

// A map from each lock's resource to the name of its class, which the map owns.
GHashTable *lock_class_names(struct analysis *analysis, int64_t from, int64_t to);
