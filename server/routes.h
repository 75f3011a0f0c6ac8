// What a route is given, and every route's handler. api.c has the table.
#pragma once

#include "causal/json.h"
#include "server/api.h"

// Returns the body for g_free(), or sets *error, which becomes a 400. A failure of the database
// needs no check: it becomes a 500.
typedef char *route_handler(struct analysis *analysis, const struct api_request *request,
                            GError **error);

// NULL if it was not given.
const char *request_text(const struct api_request *request, const char *name);
// These two leave *value alone if the parameter was not given.
bool request_number(const struct api_request *request, const char *name, int64_t least,
                    int64_t most, int64_t *value, GError **error);
bool request_time(const struct api_request *request, const char *name, int64_t *value,
                  GError **error);
// The same for `start` and `end`, which must be in order unless `end` is left at 0.
bool request_range(const struct api_request *request, int64_t *start, int64_t *end, GError **error);
bool request_subject(struct analysis *analysis, const struct api_request *request,
                     struct subject *subject, GError **error);

// page.c
route_handler route_page;
// routes_changes.c
route_handler route_diff, route_whatif;
// routes_explore.c
route_handler route_search, route_segment, route_waiters;
// routes_requests.c
route_handler route_groups, route_latencies, route_requests;
// routes_sql.c
route_handler route_query, route_query_csv;
// routes_subject.c
route_handler route_capture, route_graph, route_locks, route_report;
// routes_timeline.c
route_handler route_timeline;
