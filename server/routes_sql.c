// The SQL console: a query's first rows as JSON, or all of them as CSV.
#include <string.h>

#include "server/routes.h"
#include "store/guarded_sql.h"
#include "store/id_map.h"
#include "store/sql_values.h"

enum { DEFAULT_ROWS = 1000, MOST_ROWS = 10000, DEFAULT_SECONDS = 30, MOST_SECONDS = 120 };
enum { LARGEST_JSON_MIB = 8, LARGEST_CSV_MIB = 256 };
// The largest integer that JavaScript reads exactly.
#define LARGEST_EXACT ((INT64_C(1) << 53) - 1)

enum referent { REFERS_TO_NOTHING, REFERS_TO_ACTOR, REFERS_TO_REQUEST, REFERS_TO_NODE };

struct query {
    struct db *db;
    sqlite3_stmt *row;
    int64_t seconds;
};

static bool prepare(struct query *query, const struct api_request *request, GError **error)
{
    query->seconds = DEFAULT_SECONDS;
    if (!request_number(request, "seconds", 1, MOST_SECONDS, &query->seconds, error))
        return false;
    *request->deadline = g_get_monotonic_time() + query->seconds * G_TIME_SPAN_SECOND;
    query->row = guarded_prepare(query->db, request_text(request, "sql") ?: "", error);
    return query->row;
}

// Unlike with db_next(), a failure here is the query's fault, not the trace's.
static bool next_row(const struct query *query, GError **error)
{
    int status = sqlite3_step(query->row);
    if (status == SQLITE_INTERRUPT)
        fail(error, "the query took more than %d s; whywait sql has no such limit",
             (int)query->seconds);
    else if (status != SQLITE_ROW && status != SQLITE_DONE)
        fail(error, "%s", sqlite3_errmsg(db_handle(query->db)));
    return status == SQLITE_ROW;
}

static bool is_among(const char *word, const char *const *words)
{
    return word && g_strv_contains(words, word);
}

// SQLite traces a column through views and aliases to its table, unless it is computed.
static enum referent referent_of(sqlite3_stmt *row, int column)
{
    static const char *const actors[] = {"actor_id",    "waker_id", "parent_id", "sender_id",
                                         "receiver_id", "other_id", "holder_id", NULL};
    static const char *const nodes[] = {"node_id", "from_id", "to_id", NULL};
    static const char *const perhaps_nodes[] = {"id", "from", "to", NULL};
    const char *table = sqlite3_column_table_name(row, column);
    const char *name = sqlite3_column_origin_name(row, column) ?: sqlite3_column_name(row, column);
    bool is_key = table && !g_strcmp0(name, "id");
    if (is_among(name, actors) || (is_key && !strcmp(table, "_actors")))
        return REFERS_TO_ACTOR;
    if (!g_strcmp0(name, "request_id") || (is_key && g_str_has_suffix(table, "requests")))
        return REFERS_TO_REQUEST;
    if (is_among(name, nodes) ||
        (!table && is_among(name, perhaps_nodes) &&
         g_regex_match_simple("\\b(waits|nodes|edges)\\b", sqlite3_sql(row), G_REGEX_CASELESS, 0)))
        return REFERS_TO_NODE;
    return REFERS_TO_NOTHING;
}

// Adds to *size about as many bytes as the value takes.
static cJSON *value_json(sqlite3_stmt *row, int column, size_t *size)
{
    int type = sqlite3_column_type(row, column);
    int64_t number = sqlite3_column_int64(row, column);
    *size += sizeof(number);
    if (type == SQLITE_FLOAT && ABS(sqlite3_column_double(row, column)) <= G_MAXDOUBLE)
        return cJSON_CreateNumber(sqlite3_column_double(row, column));
    g_autofree char *text = sql_value_text(row, column);
    if (!text)
        return cJSON_CreateNull();
    *size += strlen(text);
    bool is_exact = type == SQLITE_INTEGER && number >= -LARGEST_EXACT && number <= LARGEST_EXACT;
    return is_exact ? cJSON_CreateRaw(text) : cJSON_CreateString(text);
}

static enum referent *add_columns(cJSON *document, sqlite3_stmt *row)
{
    static const char *const words[] = {NULL, "actor", "request", "node"};
    enum referent *referents = g_new0(enum referent, sqlite3_column_count(row));
    cJSON *columns = cJSON_AddArrayToObject(document, "columns");
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        cJSON *column = json_append_object(columns);
        referents[i] = referent_of(row, i);
        json_take_text(column, "name", sql_column_name(row, i));
        json_text(column, "refers_to", words[referents[i]]);
    }
    return referents;
}

static void add_actors(cJSON *document, struct analysis *analysis, GHashTable *ids)
{
    cJSON *actors = cJSON_AddArrayToObject(document, "actors");
    g_autoptr(GList) all = g_hash_table_get_values(ids);
    for (const GList *id = all; id; id = id->next)
        if (db_int(analysis->db, 0, "SELECT 1 FROM _actors WHERE id = ?",
                   DB_INT(GPOINTER_TO_SIZE(id->data))))
            cJSON_AddItemToArray(actors, json_actor(analysis->names, GPOINTER_TO_SIZE(id->data)));
}

char *route_query(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct query query = {.db = analysis->db};
    int64_t room = DEFAULT_ROWS;
    if (!request_number(request, "limit", 1, MOST_ROWS, &room, error) ||
        !prepare(&query, request, error))
        return NULL;
    g_autoptr(sqlite3_stmt) row = query.row;
    cJSON *document = json_document("query");
    g_autofree enum referent *referents = add_columns(document, row);
    g_autoptr(GHashTable) actors = id_map_new(NULL);
    cJSON *rows = cJSON_AddArrayToObject(document, "rows");
    size_t size = 0;
    bool more;
    while ((more = next_row(&query, error)) && room--) {
        cJSON *values = cJSON_CreateArray();
        for (int i = 0; i < sqlite3_column_count(row) && size <= LARGEST_JSON_MIB << 20; i++) {
            int64_t id = sqlite3_column_int64(row, i);
            if (referents[i] == REFERS_TO_ACTOR && id > 0 && id <= UINT32_MAX)
                id_map_put_number(actors, id, id);
            cJSON_AddItemToArray(values, value_json(row, i, &size));
        }
        if (size > LARGEST_JSON_MIB << 20) {
            cJSON_Delete(values);
            break;
        }
        cJSON_AddItemToArray(rows, values);
    }
    cJSON_AddBoolToObject(document, "more", more);
    if (!*error)
        add_actors(document, analysis, actors);
    return json_finish(document);
}

char *route_query_csv(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct query query = {.db = analysis->db};
    if (!prepare(&query, request, error))
        return NULL;
    g_autoptr(sqlite3_stmt) row = query.row;
    g_autoptr(GString) csv = g_string_new(NULL);
    for (bool heading = true; heading || next_row(&query, error); heading = false) {
        for (int i = 0; i < sqlite3_column_count(row); i++) {
            csv_append_field(csv, row, i, heading);
            if (csv->len > LARGEST_CSV_MIB << 20) {
                fail(error, "the result is over %d MiB; whywait sql --csv has no such limit",
                     LARGEST_CSV_MIB);
                return NULL;
            }
        }
        g_string_append_c(csv, '\n');
    }
    return g_string_free(g_steal_pointer(&csv), false);
}
