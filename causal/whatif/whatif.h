// The `whatif` document. docs/whatif.md describes it.
#pragma once

#include "causal/json.h"
#include "causal/whatif/prediction.h"

struct whatif_question {
    struct subject subject;
    const GArray *speedups; // with none, the best opportunities are listed
    bool whole_group;       // see predictor_new()
    bool with_curve;        // also from 0 to 100% of whatever is selected
};

char *whatif_document(struct analysis *analysis, const struct whatif_question *question,
                      GError **error);

// opportunities.c

// What halving each of the largest parts of the subject's path would gain, most first.
cJSON *opportunities_json(const struct predictor *predictor);
// `predicted_ns`, `gain_ns`, `bottleneck`, and for a group `predicted_p50_ns` and
// `predicted_p99_ns`.
void json_add_outcome(cJSON *object, const struct predictor *predictor,
                      const struct outcome *outcome);
