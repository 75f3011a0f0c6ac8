// The capture, and the documents that need only a subject.
#include "causal/documents.h"
#include "causal/locks/document.h"
#include "server/routes.h"

char *route_capture(struct analysis *analysis, const struct api_request *request, GError **error)
{
    (void)error;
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
    cJSON_AddBoolToObject(document, "has_baseline", request->diff != NULL);
    cJSON *gaps = cJSON_AddArrayToObject(document, "gaps");
    for (sqlite3_stmt *row = db_query(analysis->db, "SELECT start_ns, end_ns, lost_events FROM "
                                                    "gaps WHERE lost_events ORDER BY 1 LIMIT 1000");
         db_next(analysis->db, row);) {
        cJSON *gap = json_append_object(gaps);
        for (int i = 0; i < sqlite3_column_count(row); i++)
            json_int(gap, sqlite3_column_name(row, i), sqlite3_column_int64(row, i));
    }
    return json_finish(document);
}

char *route_graph(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct subject subject;
    if (!request_subject(analysis, request, &subject, error))
        return NULL;
    return graph_document(analysis, subject, g_strcmp0(request_text(request, "unfold"), "1") == 0);
}

char *route_report(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct subject subject;
    if (!request_subject(analysis, request, &subject, error))
        return NULL;
    return report_document(analysis, subject);
}

char *route_locks(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct subject subject;
    if (!request_subject(analysis, request, &subject, error))
        return NULL;
    return locks_document(analysis, subject);
}
