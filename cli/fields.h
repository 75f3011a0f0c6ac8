// Reads the fields of a document that is about to be printed as text.
#pragma once

#include "causal/json.h"

// -1 if it is absent or null.
static inline int64_t number_of(const cJSON *object, const char *key)
{
    double number = cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
    return number >= 0 && number < 1e18 ? (int64_t)number : -1;
}

// NaN if it is absent or null.
static inline double real_of(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItem(object, key));
}

static inline const char *text_of(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key)) ?: "";
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `item`
#define FOR_EACH_IN(item, object, key)                                                      \
    for (const cJSON *item = cJSON_GetArrayItem(cJSON_GetObjectItem(object, key), 0); item; \
         item = item->next)
// NOLINTEND(bugprone-macro-parentheses)
