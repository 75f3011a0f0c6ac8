// The `requests` document.
#pragma once

#include "causal/json.h"
#include "causal/requests.h"

// Of the tasks called `task`, or of the one group that `group` names, or else of the largest
// groups. NULL, with *error set, if there is no such task or group.
char *requests_document(struct analysis *analysis, const char *task, const char *group,
                        GError **error);

cJSON *json_request(struct analysis *analysis, const struct request *request);

// For the report on `subject`: objects with a `text`, about its own group or the largest ones.
cJSON *requests_in_report(struct analysis *analysis, struct subject subject);
