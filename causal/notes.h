// What qualifies an answer: losses, distortion, and where the chain leaves the capture.
#pragma once

#include <cJSON.h>

#include "causal/analysis.h"
#include "causal/tally.h"

// `whole` is the tally of the subject's path.
cJSON *notes_json(struct analysis *analysis, struct subject subject, const struct tally *whole);
