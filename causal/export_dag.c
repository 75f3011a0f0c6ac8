// The unfolded DAG, streamed. It has the rows of the SQL views `nodes` and `edges`.
// docs/dag.schema.json is its JSON Schema.
#include <inttypes.h>
#include <string.h>

#include "causal/documents.h"
#include "store/guarded_sql.h"
#include "store/id_map.h"
#include "store/progress.h"
#include "store/trace.h"

static void write_actors(FILE *out, struct analysis *analysis)
{
    const char *separator = "\n";
    for (sqlite3_stmt *row = db_query(analysis->db, "SELECT id FROM actors ORDER BY id");
         db_next(analysis->db, row); separator = ",\n") {
        const struct actor *actor = catalog_actor(analysis->names, sqlite3_column_int64(row, 0));
        cJSON *object = json_actor(analysis->names, actor->id);
        json_maybe_int(object, "parent_id", actor->parent, actor->parent);
        json_text(object, "runtime", actor->runtime);
        json_text(object, "command", actor->command);
        fputs(separator, out);
        json_write(out, object);
    }
}

// Text from the views is one of our own words, unless the file has been tampered with.
static const char *word_at(sqlite3_stmt *row, int column)
{
    const char *word = (const char *)sqlite3_column_text(row, column);
    return word && !word[strspn(word, "abcdefghijklmnopqrstuvwxyz_")] ? word : "unknown";
}

static GHashTable *slack_by_node(struct analysis *analysis, const struct path *path)
{
    GHashTable *slack = id_map_new(NULL); // node -> 1 + its slack
    g_autoptr(fold_t) fold = fold_path(analysis, path, false);
    for (size_t i = 0; i < fold->branches->len; i++) {
        const struct branch *branch = &g_array_index(fold->branches, struct branch, i);
        for (size_t j = 0; branch->slack >= 0 && j < branch->step_count; j++) {
            int64_t node = branch_step(fold, branch, j)->node;
            uint64_t known = id_map_number(slack, node);
            if (!known || (uint64_t)branch->slack < known)
                id_map_put_number(slack, node, branch->slack + 1);
        }
    }
    return slack;
}

static void write_nodes(FILE *out, struct analysis *analysis, const struct path *path,
                        struct subject range, GHashTable *written)
{
    g_autoptr(GHashTable) slack = slack_by_node(analysis, path);
    g_autoptr(GHashTable) on_path = id_map_new(NULL);
    for (size_t i = 0; i < path->steps->len; i++)
        id_set_add(on_path, path_step(path, i)->node);
    PHASE("writing the nodes");
    const char *separator = "\n";
    for (sqlite3_stmt *row = db_query(analysis->db,
                                      "SELECT id, actor_id, start_ns, end_ns, state, cause"
                                      " FROM _nodes WHERE end_ns > ? AND start_ns < ?",
                                      DB_INT(range.from), DB_INT(range.to));
         db_next(analysis->db, row); separator = ",\n") {
        int64_t id = sqlite3_column_int64(row, 0);
        bool critical = id_set_has(on_path, id);
        uint64_t mark = critical ? 0 : id_map_number(slack, id);
        fprintf(out,
                "%s{\"id\":%" PRId64 ",\"actor_id\":%lld,\"start_ns\":%lld,\"end_ns\":%lld,"
                "\"state\":\"%s\",\"critical\":%s",
                separator, id, sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                sqlite3_column_int64(row, 3), word_at(row, 4), critical ? "true" : "false");
        if (sqlite3_column_int(row, 5))
            fprintf(out, ",\"cause\":\"%s\"", cause_word(sqlite3_column_int(row, 5)));
        if (mark)
            fprintf(out, ",\"slack_ns\":%" PRIu64, mark - 1);
        fputc('}', out);
        if (written)
            id_set_add(written, id);
    }
}

struct edge_list {
    FILE *out;
    GHashTable *written; // the set of nodes; NULL for all
    bool has_any;
};

static void write_edge(struct edge_list *list, int64_t from, int64_t to, const char *kind,
                       const char *evidence, int64_t ts)
{
    if (list->written && !(id_set_has(list->written, from) && id_set_has(list->written, to)))
        return;
    fprintf(list->out,
            "%s{\"from\":%" PRId64 ",\"to\":%" PRId64 ",\"kind\":\"%s\",\"evidence\":\"%s\","
            "\"ts_ns\":%" PRId64 "}",
            list->has_any ? ",\n" : "\n", from, to, kind, evidence, ts);
    list->has_any = true;
}

static void write_sequence(struct edge_list *list, struct span_scan spans)
{
    static const enum state states[] = {STATE_WAITING, STATE_READY, STATE_RUNNING};
    int64_t earlier = 0;
    for (struct span span; span_next(&spans, &span);) {
        const int64_t bounds[] = {span.start, span.woke, span.ran, span.end};
        for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
            if (bounds[i] == bounds[i + 1])
                continue;
            int64_t node = node_id(span.serial, states[i]);
            if (earlier)
                write_edge(list, earlier, node, "sequence", "observed", bounds[i]);
            earlier = node;
        }
    }
}

// The view finds the edges along each actor by sorting every node, which the spans already are.
static void write_edges(FILE *out, struct db *db, struct subject range, GHashTable *written)
{
    PHASE("writing the edges");
    struct edge_list list = {.out = out, .written = written};
    for (sqlite3_stmt *row = db_query(db, "SELECT actor_id FROM _lives ORDER BY 1");
         db_next(db, row);)
        write_sequence(&list,
                       spans_between(db, sqlite3_column_int64(row, 0), range.from, range.to));
    for (sqlite3_stmt *row = db_query(db, "SELECT from_id, to_id, kind, evidence, ts_ns FROM edges"
                                          " WHERE kind != 'sequence'");
         db_next(db, row);)
        write_edge(&list, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                   word_at(row, 2), word_at(row, 3), sqlite3_column_int64(row, 4));
}

void write_dag_json(FILE *out, struct analysis *analysis, const struct path *path)
{
    guarded_use_own_views(analysis->db);
    bool whole = subject_is_default(analysis, path->subject);
    struct subject range = whole ? (struct subject){.from = -1, .to = INT64_MAX} : path->subject;
    g_autoptr(GHashTable) written = whole ? NULL : id_map_new(NULL);
    cJSON *document = json_document("dag");
    cJSON_AddItemToObject(document, "subject", json_subject(analysis, path->subject));
    json_int(document, "lost_events", trace_int(analysis->db, "lost_events", 0));
    json_write_open(out, document);
    fputs(",\"actors\":[", out);
    write_actors(out, analysis);
    fputs("\n],\"nodes\":[", out);
    write_nodes(out, analysis, path, range, written);
    fputs("\n],\"edges\":[", out);
    write_edges(out, analysis->db, range, written);
    fputs("\n]}\n", out);
}
