#include "causal/documents.h"

#include "store/progress.h"

char *stored_document(struct analysis *analysis, const char *name, struct subject subject)
{
    char *document =
        subject_is_default(analysis, subject)
            ? db_text(analysis->db,
                      "SELECT document FROM _summaries WHERE name = ? AND analysis = ?",
                      DB_TEXT(name), DB_INT(ANALYSIS_VERSION))
            : NULL;
    g_autoptr(cJSON) parsed = document ? cJSON_ParseWithOpts(document, NULL, true) : NULL;
    // cJSON lets control characters through, and this text may go to a terminal as it is.
    if (!cJSON_IsObject(parsed) || g_regex_match_simple("\\p{Cc}", document, 0, 0))
        g_clear_pointer(&document, g_free);
    return document;
}

static char *computed(struct analysis *analysis, struct subject subject, bool unfold,
                      cJSON *(*build)(struct analysis *, const struct fold *))
{
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    g_autoptr(fold_t) fold = fold_path(analysis, path, unfold);
    return json_finish(build(analysis, fold));
}

char *report_document(struct analysis *analysis, struct subject subject)
{
    return stored_document(analysis, "report", subject)
               ?: computed(analysis, subject, false, report_json);
}

char *graph_document(struct analysis *analysis, struct subject subject, bool unfold)
{
    return (unfold ? NULL : stored_document(analysis, "graph", subject))
               ?: computed(analysis, subject, unfold, graph_json);
}

void write_path_json(FILE *out, struct analysis *analysis, const struct path *path)
{
    g_autoptr(fold_t) fold = fold_path(analysis, path, false);
    cJSON *document = json_document("path");
    cJSON_AddItemToObject(document, "subject", json_subject(analysis, path->subject));
    json_int(document, "start_ns", path->subject.from);
    json_int(document, "end_ns", path->subject.to);
    cJSON_AddItemToObject(document, "branches", branches_json(analysis, fold));
    json_write_open(out, document);
    fputs(",\"steps\":[", out);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        cJSON *object = cJSON_CreateObject();
        json_int(object, "start_ns", step->start);
        json_int(object, "end_ns", step->end);
        cJSON_AddItemToObject(object, "actor", json_actor(analysis->names, step->actor));
        json_text(object, "evidence", step->flags & STEP_INFERRED ? "inferred" : "observed");
        json_maybe_int(object, "node_id", step->node, step->node);
        json_add_step_details(object, analysis->names, step);
        json_add_vias(object, analysis->names, path, step->via);
        fputs(i ? ",\n" : "\n", out);
        json_write(out, object);
        progress_at((int64_t)i, (int64_t)path->steps->len);
    }
    fputs("\n]}\n", out);
}
