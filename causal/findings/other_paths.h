// The subjects besides the main one whose own paths are worth a look.
#pragma once

#include "causal/findings/inquiry.h"

struct other_subject {
    struct subject subject;
    enum standing standing;
};

// A bounded number of struct other_subject, cut to `within`: those that were held up longest.
GArray *other_subjects(struct analysis *analysis, struct subject within);
