// Runs with injected delays: what they measured, beside what the replay predicts.
#pragma once

#include "causal/json.h"

struct trial {
    double scale;     // of the delays that were asked for, from 0 to 1
    double duration;  // of the default subject
    double predicted; // with no delay: what the whole delays would add; otherwise NaN
    double hits;
};

// `delays` maps each selector's text to its whole delay in nanoseconds.
bool trial_measure(struct analysis *analysis, GHashTable *delays, struct trial *trial,
                   GError **error);

// `trials` has at least two scales. Slopes are per nanosecond of `longest_ns`.
char *experiment_document(const GArray *trials, const char *delays, int64_t longest_ns);
