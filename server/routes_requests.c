#include "causal/latencies.h"
#include "causal/requests_json.h"
#include "server/kept.h"
#include "server/routes.h"

enum { DEFAULT_COLUMNS = 200, DEFAULT_ROWS = 40 };

char *route_requests(struct analysis *analysis, const struct api_request *request, GError **error)
{
    return requests_document(analysis, request_text(request, "task"),
                             request_text(request, "group"), error);
}

char *route_groups(struct analysis *analysis, const struct api_request *request, GError **error)
{
    (void)request, (void)error;
    return groups_document(analysis);
}

static struct latencies *latencies_of(struct analysis *analysis, const struct api_request *request,
                                      GError **error)
{
    const char *task = request_text(request, "task"), *name = request_text(request, "group");
    if (!task && !name) {
        fail(error, "name a group or a task");
        return NULL;
    }
    g_autofree char *key = g_strconcat(task ? "task " : "group ", task ?: name, NULL);
    struct latencies *latencies = kept_find(analysis, key);
    if (latencies)
        return latencies;
    g_autoptr(request_group_t) group = task ? request_group_of_tasks(analysis, task, error)
                                            : request_group_find(analysis, name, error);
    if (!group)
        return NULL;
    latencies = latencies_new(analysis, group);
    kept_add(analysis, key, latencies, (GDestroyNotify)latencies_unref);
    return latencies;
}

char *route_latencies(struct analysis *analysis, const struct api_request *request, GError **error)
{
    int64_t start = 0, end = 0, columns = DEFAULT_COLUMNS, rows = DEFAULT_ROWS;
    if (!request_range(request, &start, &end, error) ||
        !request_number(request, "columns", 1, LATENCY_MAX_COLUMNS, &columns, error) ||
        !request_number(request, "rows", 1, LATENCY_MAX_ROWS, &rows, error))
        return NULL;
    g_autoptr(latencies_t) latencies = latencies_of(analysis, request, error);
    return latencies
               ? latencies_document(latencies, (struct latency_window){start, end, columns, rows})
               : NULL;
}
