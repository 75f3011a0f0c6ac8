// The JSON routes, free of any HTTP library.
#pragma once

#include "causal/analysis.h"

struct api_request {
    const char *route; // after /api/
    const char *(*parameter)(void *connection, const char *name);
    void *connection;
    int64_t *deadline; // of its queries, which a route may bring forward
    const char *diff;  // the document that compares the trace with its baselines, or NULL
};

// Returns the HTTP status, and sets *body to text for g_free() and *type to its media type.
unsigned api_answer(struct analysis *analysis, const struct api_request *request, char **body,
                    const char **type);
char *api_error_body(const char *message);
