#include "causal/latencies.h"

#include <math.h>

#include "causal/json.h"

#define LATEST_NS (INT64_C(1) << 58)
enum { MOST_GROUPS = 200, MOST_TASK_NAMES = 50 };

struct timed {
    int64_t start, duration;
    uint32_t id;
};

struct latencies {
    GArray *requests; // struct timed
    bool of_tasks;
    int64_t first_start, last_start, shortest, longest;
};

struct bin {
    int64_t count;
    const struct timed *slowest;
};

struct latencies *latencies_new(struct analysis *analysis, const struct request_group *group)
{
    struct latencies *all = g_atomic_rc_box_new0(struct latencies);
    all->requests = g_array_new(false, false, sizeof(struct timed));
    all->of_tasks = !group->id;
    for (sqlite3_stmt *row = request_times(analysis, group); db_next(analysis->db, row);) {
        int64_t start = sqlite3_column_int64(row, 1), duration = sqlite3_column_int64(row, 2);
        struct timed request = {CLAMP(start, 0, LATEST_NS), CLAMP(duration, 0, LATEST_NS),
                                sqlite3_column_int64(row, 0)};
        bool is_first = !all->requests->len;
        all->first_start = is_first ? request.start : MIN(all->first_start, request.start);
        all->shortest = is_first ? request.duration : MIN(all->shortest, request.duration);
        all->last_start = MAX(all->last_start, request.start);
        all->longest = MAX(all->longest, request.duration);
        g_array_append_val(all->requests, request);
    }
    return all;
}

static void clear_latencies(void *latencies)
{
    g_array_unref(((struct latencies *)latencies)->requests);
}

void latencies_unref(struct latencies *latencies)
{
    if (latencies)
        g_atomic_rc_box_release_full(latencies, clear_latencies);
}

// The rows are even on a logarithmic scale, and the same at every zoom.
static void find_edges(const struct latencies *all, unsigned rows, int64_t *edges)
{
    edges[0] = all->shortest - all->shortest / 4;
    double low = (double)MAX(edges[0], 1), high = 1.25 * (double)all->longest + 1;
    for (unsigned i = 1; i <= rows; i++) {
        int64_t edge = llround(low * pow(high / low, (double)i / rows));
        edges[i] = MAX(edge, edges[i - 1] + 1);
    }
}

static unsigned row_of(const int64_t *edges, unsigned rows, int64_t duration)
{
    unsigned row = 0;
    for (unsigned left = rows; left > 1; left -= left / 2)
        row += edges[row + left / 2] <= duration ? left / 2 : 0;
    return row;
}

static void add_bins(cJSON *document, const struct bin *bins, unsigned columns, unsigned rows)
{
    cJSON *array = cJSON_AddArrayToObject(document, "bins");
    for (unsigned i = 0; i < columns * rows; i++) {
        if (!bins[i].count)
            continue;
        cJSON *object = json_append_object(array);
        json_int(object, "column", i / rows);
        json_int(object, "row", i % rows);
        json_int(object, "count", bins[i].count);
        json_int(object, "id", bins[i].slowest->id);
        json_int(object, "start_ns", bins[i].slowest->start);
        json_int(object, "dur_ns", bins[i].slowest->duration);
    }
}

static void add_edges(cJSON *document, const int64_t *edges, unsigned rows)
{
    cJSON *array = cJSON_AddArrayToObject(document, "rows");
    for (unsigned i = 0; i < rows; i++) {
        cJSON *object = json_append_object(array);
        json_int(object, "from_ns", edges[i]);
        json_int(object, "to_ns", edges[i + 1]);
    }
}

char *latencies_document(const struct latencies *all, struct latency_window window)
{
    int64_t start = window.end ? window.start : MAX(window.start, all->first_start);
    int64_t end = window.end ?: MAX(all->last_start, start) + 1;
    int64_t column_ns = (end - start + window.columns - 1) / window.columns;
    int64_t edges[LATENCY_MAX_ROWS + 1];
    find_edges(all, window.rows, edges);
    g_autofree struct bin *bins = g_new0(struct bin, (size_t)window.columns * window.rows);
    for (size_t i = 0; i < all->requests->len; i++) {
        const struct timed *request = &g_array_index(all->requests, struct timed, i);
        if (request->start < start || request->start >= end)
            continue;
        struct bin *bin = &bins[(request->start - start) / column_ns * window.rows +
                                row_of(edges, window.rows, request->duration)];
        if (!bin->count++ || request->duration > bin->slowest->duration)
            bin->slowest = request;
    }
    cJSON *document = json_document("latencies");
    json_text(document, "subject_key", all->of_tasks ? "actor" : "request");
    json_int(document, "start_ns", start);
    json_int(document, "end_ns", end);
    json_int(document, "column_ns", column_ns);
    add_edges(document, edges, window.rows);
    add_bins(document, bins, window.columns, window.rows);
    return json_finish(document);
}

static void add_task_names(cJSON *names, struct analysis *analysis)
{
    for (sqlite3_stmt *row =
             db_query(analysis->db,
                      "SELECT name, count(*) FROM _actors JOIN _lives ON id = actor_id WHERE ended"
                      " AND parent_id NOT NULL AND name NOT NULL GROUP BY name HAVING count(*) > 1"
                      " ORDER BY 2 DESC, 1 LIMIT ?",
                      DB_INT(MOST_TASK_NAMES));
         db_next(analysis->db, row);) {
        cJSON *object = json_append_object(names);
        json_take_text(object, "name", db_column_text(row, 0));
        json_int(object, "count", sqlite3_column_int64(row, 1));
    }
}

char *groups_document(struct analysis *analysis)
{
    cJSON *document = json_document("groups"), *array = cJSON_AddArrayToObject(document, "groups");
    g_autoptr(GPtrArray) groups = request_groups(analysis, MOST_GROUPS);
    for (size_t i = 0; i < groups->len; i++) {
        const struct request_group *group = groups->pdata[i];
        cJSON *object = json_append_object(array);
        json_int(object, "id", group->id);
        json_text(object, "name", group->name);
        json_int(object, "count", group->count);
    }
    add_task_names(cJSON_AddArrayToObject(document, "tasks"), analysis);
    return json_finish(document);
}
