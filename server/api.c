#include "server/api.h"

#include <string.h>

#include "server/routes.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400, HTTP_NOT_FOUND = 404, HTTP_SERVER_ERROR = 500 };

#define JSON_TYPE "application/json"

static const struct route {
    const char *name;
    route_handler *answer;
} routes[] = {
    {"capture", route_capture}, {"diff", route_diff},           {"graph", route_graph},
    {"groups", route_groups},   {"latencies", route_latencies}, {"locks", route_locks},
    {"page.html", route_page},  {"query", route_query},         {"query.csv", route_query_csv},
    {"report", route_report},   {"requests", route_requests},   {"search", route_search},
    {"segment", route_segment}, {"timeline", route_timeline},   {"waiters", route_waiters},
    {"whatif", route_whatif},
};

char *api_error_body(const char *message)
{
    cJSON *document = json_document("error");
    json_take_text(document, "error", g_utf8_make_valid(message, -1));
    return json_finish(document);
}

static const struct route *route_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
        if (strcmp(routes[i].name, name) == 0)
            return &routes[i];
    return NULL;
}

static const char *type_of(const struct route *route)
{
    return g_str_has_suffix(route->name, ".csv")    ? "text/csv; charset=utf-8"
           : g_str_has_suffix(route->name, ".html") ? "text/html; charset=utf-8"
                                                    : JSON_TYPE;
}

unsigned api_answer(struct analysis *analysis, const struct api_request *request, char **body,
                    const char **type)
{
    *type = JSON_TYPE;
    const struct route *route = route_named(request->route);
    if (!route) {
        *body = api_error_body("there is no such route");
        return HTTP_NOT_FOUND;
    }
    g_autoptr(GError) refusal = NULL, failure = NULL;
    *body = route->answer(analysis, request, &refusal);
    if (db_check(analysis->db, &failure) && !refusal) {
        *type = type_of(route);
        return HTTP_OK;
    }
    g_free(*body);
    *body = api_error_body((failure ?: refusal)->message);
    return failure ? HTTP_SERVER_ERROR : HTTP_BAD_REQUEST;
}
