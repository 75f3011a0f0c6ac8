// Who held a row's locks while others waited, and what they did meanwhile.
#pragma once

#include "causal/json.h"
#include "causal/locks/rows.h"

// One entry for each place where the locks were released, by falling wait.
cJSON *holders_json(struct lock_census *census, const struct lock_row *row);
