#include "server/api.h"

#include <string.h>

#include "causal/documents.h"
#include "causal/units.h"

enum { HTTP_OK = 200, HTTP_BAD_REQUEST = 400, HTTP_NOT_FOUND = 404, HTTP_SERVER_ERROR = 500 };

char *api_error_body(const char *message)
{
    cJSON *document = json_document("error");
    json_take_text(document, "error", g_utf8_make_valid(message, -1));
    return json_finish(document);
}

static const char *parameter(const struct api_request *request, const char *name)
{
    return request->parameter(request->connection, name);
}

// A box unfolds into a slice of the very walk that made it, which `walk_from` and `walk_to` give.
static bool choose_subject(struct analysis *analysis, const struct api_request *request,
                           struct subject *subject, GError **error)
{
    struct subject_choice choice = {parameter(request, "actor"), parameter(request, "from"),
                                    parameter(request, "to")};
    const char *walk_from = parameter(request, "walk_from"),
               *walk_to = parameter(request, "walk_to");
    if (!walk_from || !walk_to)
        return subject_choose(analysis, choice, subject, error);
    if (!subject_choose(analysis, (struct subject_choice){.actor = choice.actor}, subject, error) ||
        !parse_duration(walk_from, 1, &subject->start, error) ||
        !parse_duration(walk_to, 1, &subject->end, error) ||
        !parse_duration(choice.from ?: walk_from, 1, &subject->from, error) ||
        !parse_duration(choice.to ?: walk_to, 1, &subject->to, error))
        return false;
    return (subject->start <= subject->from && subject->from < subject->to &&
            subject->to <= subject->end) ||
           fail(error, "the interval must lie within the walk");
}

static char *capture_document(struct analysis *analysis)
{
    cJSON *document = json_document("capture"),
          *facts = cJSON_AddObjectToObject(document, "capture");
    for (sqlite3_stmt *row = db_query(analysis->db, "SELECT key, value FROM capture");
         db_next(analysis->db, row);) {
        g_autofree char *key = db_column_text(row, 0);
        if (sqlite3_column_type(row, 1) == SQLITE_INTEGER)
            json_int(facts, key ?: "", sqlite3_column_int64(row, 1));
        else
            json_take_text(facts, key ?: "", db_column_text(row, 1));
    }
    cJSON *gaps = cJSON_AddArrayToObject(document, "gaps");
    for (sqlite3_stmt *row = db_query(
             analysis->db, "SELECT start_ns, end_ns, lost_events FROM gaps ORDER BY 1 LIMIT 1000");
         db_next(analysis->db, row);) {
        cJSON *gap = json_append_object(gaps);
        for (int i = 0; i < sqlite3_column_count(row); i++)
            json_int(gap, sqlite3_column_name(row, i), sqlite3_column_int64(row, i));
    }
    return json_finish(document);
}

unsigned api_answer(struct analysis *analysis, const struct api_request *request, char **body)
{
    g_autoptr(GError) error = NULL;
    struct subject subject;
    bool wants_graph = strcmp(request->route, "graph") == 0;
    unsigned status = HTTP_OK;
    *body = NULL;
    if (strcmp(request->route, "capture") == 0) {
        *body = capture_document(analysis);
    } else if (!wants_graph && strcmp(request->route, "report") != 0) {
        fail(&error, "there is no such route");
        status = HTTP_NOT_FOUND;
    } else if (!choose_subject(analysis, request, &subject, &error)) {
        status = HTTP_BAD_REQUEST;
    } else if (wants_graph) {
        *body =
            graph_document(analysis, subject, g_strcmp0(parameter(request, "unfold"), "1") == 0);
    } else {
        *body = report_document(analysis, subject);
    }
    if (!error && !db_check(analysis->db, &error))
        status = HTTP_SERVER_ERROR;
    if (error) {
        g_free(*body);
        *body = api_error_body(error->message);
    }
    return status;
}
