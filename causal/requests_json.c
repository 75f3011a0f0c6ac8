#include "causal/requests_json.h"

#include <inttypes.h>

#include "causal/request_profile.h"
#include "causal/units.h"

enum { MOST_GROUPS = 1000, SLOWEST_LISTED = 5, MOST_PARTS = 12 };
enum { PROFILED_GROUPS = 8, WALKED_PER_BAND = 200 };
enum { GROUPS_IN_REPORT = 3, FEWEST_IN_REPORT = 5, WALKED_FOR_REPORT = 40 };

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

static cJSON *notes_json(const struct request_group *group)
{
    cJSON *notes = cJSON_CreateArray();
    if (group->overlapped)
        json_add_note(notes, "overlapped",
                      "%" PRId64 " overlapped others on their connections, as with"
                      " pipelining or HTTP/2. Such requests cannot be told apart, so"
                      " these figures are for turns on a connection; --span or --task"
                      " gives the requests themselves.",
                      group->overlapped);
    if (group->unseen_arrivals > group->count / 100)
        json_add_note(notes, "unseen-arrivals",
                      "The arrival of %" PRId64 " was not seen, so their time starts at"
                      " the first read, which leaves out any queueing. Recording their "
                      "clients too would show it.",
                      group->unseen_arrivals);
    if (group->unanswered)
        json_add_note(notes, "unanswered",
                      "%" PRId64 " had no end when the capture did, and %s not counted.",
                      group->unanswered, group->unanswered == 1 ? "is" : "are");
    return notes;
}

static cJSON *profile_json(const struct profile *profile)
{
    if (!profile->walked)
        return cJSON_CreateNull();
    cJSON *object = cJSON_CreateObject();
    json_int(object, "count", profile->count);
    json_int(object, "walked", profile->walked);
    json_int(object, "mean_ns", profile->mean);
    json_int(object, "unknown_ns", profile->unknown);
    cJSON *parts = cJSON_AddArrayToObject(object, "parts");
    for (size_t i = 0; i < MIN(profile->parts->len, MOST_PARTS); i++) {
        const struct profile_part *part = profile->parts->pdata[i];
        cJSON *entry = json_append_object(parts);
        json_take_text(entry, "key", g_strdup_printf("%" PRIx64, part->key));
        json_int(entry, "mean_ns", part->mean);
        json_text(entry, "state", part->state);
        json_text(entry, "cause", part->cause ? cause_word(part->cause) : NULL);
        json_text(entry, "via", part->via ? cause_word(part->via) : NULL);
        json_text(entry, "text", part->text);
    }
    return object;
}

static void add_profiles(cJSON *object, struct analysis *analysis,
                         const struct request_group *group, bool walk)
{
    g_autoptr(group_profiles_t) profiles =
        group_profiles_new(analysis, group, walk ? WALKED_PER_BAND : 0);
    cJSON_AddItemToObject(object, "all", profile_json(&profiles->all));
    cJSON_AddItemToObject(object, "typical", profile_json(&profiles->typical));
    cJSON_AddItemToObject(object, "slow", profile_json(&profiles->slow));
    json_take_text(object, "contrast", contrast_sentence(profiles));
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
    for (size_t i = 0; i < groups->len; i++) {
        cJSON *object = group_json(analysis, groups->pdata[i]);
        add_profiles(object, analysis, groups->pdata[i], i < PROFILED_GROUPS);
        cJSON_AddItemToArray(array, object);
    }
    return json_finish(document);
}

static void add_group_line(cJSON *lines, struct analysis *analysis,
                           const struct request_group *group)
{
    g_autoptr(group_profiles_t) profiles = group_profiles_new(analysis, group, WALKED_FOR_REPORT);
    g_autofree char *contrast = contrast_sentence(profiles);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %" PRId64 " %s; p50 %s, p99 %s, max %s.", group->name, group->count,
                    group->overlapped > group->count / 100 ? "turns, some of several requests"
                    : group->count == 1                    ? "request"
                                                           : "requests",
                    DURATION(group->p50), DURATION(group->p99), DURATION(group->max));
    if (group->unseen_arrivals > group->count / 10)
        g_string_append(text, " Time before they were read was not seen.");
    if (contrast && group->overlapped <= group->count / 10)
        g_string_append_printf(text, " %s", contrast);
    cJSON *line = json_append_object(lines);
    json_int(line, "group", group->id);
    json_take_text(line, "text", g_string_free(text, false));
}

static void add_slowest_between(cJSON *lines, struct analysis *analysis, int64_t from, int64_t to)
{
    struct request request;
    int64_t id = db_int(analysis->db, 0,
                        "SELECT id, max(dur_ns) FROM _requests"
                        " WHERE start_ns < ? AND start_ns + dur_ns > ?",
                        DB_INT(to), DB_INT(from));
    if (!request_with_id(analysis->db, id, &request))
        return;
    g_autofree char *label = request_label(analysis, request.id);
    json_take_text(json_append_object(lines), "text",
                   g_strdup_printf("The slowest in this interval is %s, at %s; see --request %u.",
                                   label, DURATION(request.duration), request.id));
}

cJSON *requests_in_report(struct analysis *analysis, struct subject subject)
{
    cJSON *lines = cJSON_CreateArray();
    struct request own = {0};
    request_with_id(analysis->db, subject.request, &own);
    bool is_default = subject_is_default(analysis, subject);
    g_autoptr(GPtrArray) groups = request_groups(analysis, is_default || own.id ? MOST_GROUPS : 0);
    for (size_t i = 0; i < groups->len; i++) {
        const struct request_group *group = groups->pdata[i];
        bool is_large = is_default && i < GROUPS_IN_REPORT && group->count >= FEWEST_IN_REPORT;
        if (is_large || (group->id == own.group && group->count))
            add_group_line(lines, analysis, group);
    }
    if (lines->child)
        json_text(json_append_object(lines), "text",
                  "`whywait requests` lists them; --request ID, slowest, p99 or p50 explains one.");
    else if (!is_default && !own.id)
        add_slowest_between(lines, analysis, subject.from, subject.to);
    return lines;
}
