#include "causal/requests_json.h"

#include <inttypes.h>

enum { MOST_GROUPS = 1000, SLOWEST_LISTED = 5 };

cJSON *json_request(struct analysis *analysis, const struct request *request)
{
    cJSON *object = cJSON_CreateObject();
    json_int(object, "id", request->id);
    json_int(object, "start_ns", request->start);
    json_maybe_int(object, "dur_ns", request->duration >= 0, request->duration);
    json_maybe_int(object, "queued_ns", request->flags & REQUEST_ARRIVAL_SEEN,
                   request->first_read.ts - request->start);
    cJSON_AddItemToObject(object, "actor", json_actor(analysis->names, request->actor));
    json_text(object, "connection", catalog_resource(analysis->names, request->channel)->name);
    cJSON_AddBoolToObject(object, "overlapped", request->flags & REQUEST_OVERLAPPED);
    return object;
}

static void add_note(cJSON *notes, const char *kind, char *text)
{
    cJSON *note = json_append_object(notes);
    json_text(note, "kind", kind);
    json_take_text(note, "text", text);
}

static cJSON *notes_json(const struct request_group *group)
{
    cJSON *notes = cJSON_CreateArray();
    if (group->overlapped)
        add_note(notes, "overlapped",
                 g_strdup_printf("%" PRId64 " overlapped others on their connections, as with"
                                 " pipelining or HTTP/2. Such requests cannot be told apart, so"
                                 " these figures are for turns on a connection; --span or --task"
                                 " gives the requests themselves.",
                                 group->overlapped));
    if (group->unseen_arrivals > group->count / 100)
        add_note(
            notes, "unseen-arrivals",
            g_strdup_printf("%" PRId64 " are timed from their first read, so they leave out"
                            " any queueing. On a Unix socket, a busy server's arrivals are seen"
                            " only if its clients are recorded too.",
                            group->unseen_arrivals));
    if (group->unanswered)
        add_note(notes, "unanswered",
                 g_strdup_printf("%" PRId64 " had no end when the capture did, and %s not counted.",
                                 group->unanswered, group->unanswered == 1 ? "is" : "are"));
    return notes;
}

static cJSON *group_json(struct analysis *analysis, const struct request_group *group)
{
    cJSON *object = cJSON_CreateObject();
    json_maybe_int(object, "id", group->id, group->id);
    json_text(object, "name", group->name);
    json_text(object, "source", group->source);
    json_int(object, "count", group->count);
    json_int(object, "unanswered", group->unanswered);
    json_int(object, "overlapped", group->overlapped);
    json_maybe_int(object, "total_ns", group->count, group->total);
    json_maybe_int(object, "p50_ns", group->count, group->p50);
    json_maybe_int(object, "p99_ns", group->count, group->p99);
    json_maybe_int(object, "max_ns", group->count, group->max);
    g_autoptr(GArray) slowest = requests_ranked(
        analysis, group, MAX(group->count - SLOWEST_LISTED, 0), group->count - 1, SLOWEST_LISTED);
    cJSON *listed = cJSON_AddArrayToObject(object, "slowest");
    for (size_t i = slowest->len; i--;)
        cJSON_AddItemToArray(listed,
                             json_request(analysis, &g_array_index(slowest, struct request, i)));
    cJSON_AddItemToObject(object, "notes", notes_json(group));
    return object;
}

char *requests_document(struct analysis *analysis, const char *task, const char *group,
                        GError **error)
{
    g_autoptr(GPtrArray) groups = request_groups(analysis, task || group ? 0 : MOST_GROUPS);
    if (task || group) {
        struct request_group *chosen = task ? request_group_of_tasks(analysis, task, error)
                                            : request_group_find(analysis, group, error);
        if (!chosen)
            return NULL;
        g_ptr_array_add(groups, chosen);
    }
    cJSON *document = json_document("requests");
    json_int(document, "group_count",
             task || group ? 1 : db_int(analysis->db, 0, "SELECT count(*) FROM request_groups"));
    cJSON *array = cJSON_AddArrayToObject(document, "groups");
    for (size_t i = 0; i < groups->len; i++)
        cJSON_AddItemToArray(array, group_json(analysis, groups->pdata[i]));
    return json_finish(document);
}
