// The JSON routes, free of any HTTP library.
#pragma once

#include "causal/analysis.h"

struct api_request {
    const char *route; // after /api/
    const char *(*parameter)(void *connection, const char *name);
    void *connection;
};

// Returns the HTTP status, and sets *body to JSON text for g_free().
unsigned api_answer(struct analysis *analysis, const struct api_request *request, char **body);
char *api_error_body(const char *message);
