#include "causal/finish.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include "causal/documents.h"
#include "causal/locks/document.h"
#include "causal/reconstruct.h"
#include "causal/timeline.h"
#include "causal/waypoints.h"
#include "store/btree/load.h"
#include "store/eras.h"
#include "store/id_map.h"
#include "store/progress.h"
#include "store/temporaries.h"
#include "store/trace.h"

// `stacks` holds those of the spans.
static void store_sites(struct analysis *analysis, GHashTable *stacks)
{
    struct db *db = analysis->db;
    sqlite3_stmt *row = db_query(db, "SELECT id, id IN (SELECT stack_id FROM _lock_waits)"
                                     " OR id IN (SELECT stack_id FROM _samples) FROM _stacks");
    while (db_next(db, row)) {
        uint32_t stack = sqlite3_column_int64(row, 0);
        if (!sqlite3_column_int(row, 1) && !id_map_get(stacks, stack))
            continue;
        const struct named_frame *site = catalog_site(analysis->names, stack);
        g_autofree char *label = site ? frame_label(site) : NULL;
        db_run(db, "INSERT INTO _sites VALUES (?, ?)", DB_INT(stack), DB_TEXT(label));
    }
}

static void store_path(struct db *db, const struct path *path)
{
    PHASE("storing the path");
    struct load *load = load_begin(db, "_path", true);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        const int64_t row[] = {step->start,
                               step->end - step->start,
                               step->actor,
                               step->state,
                               null_if_zero(step->cause),
                               (step->flags & STEP_INFERRED) != 0,
                               null_if_zero(step->node),
                               null_if_zero(step->resource),
                               null_if_zero(step->stack)};
        load_row(load, row, G_N_ELEMENTS(row));
        progress_at((int64_t)i, (int64_t)path->steps->len);
    }
    load_finish(load);
}

static void store_summary(struct db *db, const char *name, char *document)
{
    db_run(db, "INSERT INTO _summaries VALUES (?, ?, ?)", DB_TEXT(name), DB_INT(ANALYSIS_VERSION),
           DB_TEXT(document));
    g_free(document);
}

static bool store_default_subject(struct analysis *analysis, GError **error)
{
    subject_store_whole(analysis);
    struct subject subject;
    if (!subject_choose(analysis, (struct subject_choice){0}, &subject, error))
        return false;
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    g_autoptr(fold_t) fold = fold_path(analysis, path, false);
    store_path(analysis->db, path);
    store_summary(analysis->db, "locks", store_locks(analysis, path));
    waypoints_store(analysis->db, path);
    timeline_store_path(analysis->db, path);
    cJSON *graph = graph_json(analysis, fold);
    store_summary(analysis->db, "report",
                  json_finish(cJSON_Duplicate(cJSON_GetObjectItem(graph, "report"), true)));
    store_summary(analysis->db, "graph", json_finish(graph));
    return true;
}

static bool build(const char *raw_path, const char *path, GError **error)
{
    g_autoptr(db_t) raw = trace_open(raw_path, error);
    struct db *trace = raw ? trace_create(path, false, error) : NULL;
    if (!trace)
        return false;
    g_autoptr(analysis_t) analysis = analysis_new(trace);
    trace_copy_names(trace, raw_path);
    g_autoptr(GHashTable) stacks = id_map_new(NULL);
    if (!reconstruct(raw, trace, stacks, error))
        return false;
    trace_set(trace, "lost_events", DB_INT(db_int(trace, 0, "SELECT sum(lost_events) FROM gaps")));
    eras_store(trace);
    store_sites(analysis, stacks);
    if (!store_default_subject(analysis, error))
        return false;
    trace_set(trace, "finished", DB_INT(true));
    db_script(trace, "COMMIT");
    return db_check(trace, error);
}

bool finish_trace(const char *path, GError **error)
{
    g_autofree char *next = g_strconcat(path, ".XXXXXX", NULL);
    int file = temporary_file(next);
    if (file < 0)
        return fail(error, "cannot write beside %s: %s", path, g_strerror(errno));
    close(file);
    PHASE("finishing the trace");
    bool built = build(path, next, error);
    if (built && g_rename(next, path) < 0)
        built = fail(error, "cannot replace %s: %s", path, g_strerror(errno));
    if (!built)
        g_unlink(next);
    temporary_forget(next);
    return built;
}
