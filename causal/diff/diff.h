// The `diff` document. docs/diff.md describes it.
#pragma once

#include "causal/diff/comparison.h"

// Sets *worst_percent to the largest significant growth of the subject or of a request group's
// median, or to 0.
char *diff_document(const struct runs *runs, double *worst_percent);
