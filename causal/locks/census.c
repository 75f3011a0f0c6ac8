#include "causal/locks/census.h"

#include "causal/tally.h"
#include "store/id_map.h"
#include "store/trace.h"

// Numbers from a damaged file are cut to this, so that adding two cannot overflow.
#define LARGEST_COUNT (INT64_C(1) << 58)

static void free_instance(void *data)
{
    struct lock_instance *instance = data;
    g_free(instance->type);
    g_free(instance->given_class);
    g_free(instance);
}

static void free_class(void *class)
{
    g_free(((struct lock_class *)class)->name);
    g_free(class);
}

static int64_t measure_at(sqlite3_stmt *row, int column)
{
    int64_t value = sqlite3_column_int64(row, column);
    return sqlite3_column_type(row, column) == SQLITE_NULL ? -1 : CLAMP(value, 0, LARGEST_COUNT);
}

static struct lock_instance *instance_of(struct lock_census *census, GHashTable *known,
                                         uint32_t resource)
{
    struct lock_instance *instance = id_map_get(known, resource);
    if (instance)
        return instance;
    struct db *db = census->analysis->db;
    instance = g_new(struct lock_instance, 1);
    *instance = (struct lock_instance){
        .resource = resource,
        .name = catalog_resource(census->analysis->names, resource)->name ?: "unknown",
        .acquisitions = -1,
        .held = -1,
        .longest_hold = -1};
    sqlite3_stmt *row = db_query(db,
                                 "SELECT type, class, stack_id, acquisitions, held_ns, max_held_ns"
                                 " FROM _lock_facts WHERE resource_id = ?",
                                 DB_INT(resource));
    if (db_next(db, row)) {
        instance->type = db_column_text(row, 0);
        instance->given_class = db_column_text(row, 1);
        instance->counted_stack = sqlite3_column_int64(row, 2);
        instance->acquisitions = measure_at(row, 3);
        instance->held = measure_at(row, 4);
        instance->longest_hold = measure_at(row, 5);
    }
    sqlite3_reset(row);
    id_map_put(known, resource, instance);
    g_ptr_array_add(census->instances, instance);
    return instance;
}

static void read_waits(struct lock_census *census, GHashTable *known)
{
    struct db *db = census->analysis->db;
    sqlite3_stmt *row = db_query(db, "SELECT start_ns, dur_ns, resource_id, actor_id, stack_id,"
                                     " holder_id, holder_stack_id, flags FROM _lock_waits");
    while (db_next(db, row)) {
        int64_t start = measure_at(row, 0);
        struct lock_wait wait = {start,
                                 start + measure_at(row, 1),
                                 instance_of(census, known, sqlite3_column_int64(row, 2)),
                                 sqlite3_column_int64(row, 3),
                                 sqlite3_column_int64(row, 4),
                                 sqlite3_column_int64(row, 5),
                                 sqlite3_column_int64(row, 6),
                                 sqlite3_column_int(row, 7)};
        if (!wait.instance->type)
            wait.instance->type = g_strdup(
                catalog_actor(census->analysis->names, wait.actor)->is_task ? "async" : "lock");
        g_array_append_val(census->waits, wait);
    }
}

static void read_uncontended(struct lock_census *census, GHashTable *known)
{
    struct db *db = census->analysis->db;
    for (sqlite3_stmt *row =
             db_query(db, "SELECT resource_id FROM _lock_facts WHERE acquisitions > 0");
         db_next(db, row);) {
        struct lock_instance *instance = instance_of(census, known, sqlite3_column_int64(row, 0));
        instance->type = instance->type ?: g_strdup("async");
    }
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct lock_wait *)left)->start,
                   ((const struct lock_wait *)right)->start);
}

static void cut_to_window(struct lock_census *census)
{
    struct lock_wait *waits = (struct lock_wait *)census->waits->data;
    size_t kept = 0;
    for (size_t i = 0; i < census->waits->len; i++) {
        waits[i].start = MAX(waits[i].start, census->from);
        waits[i].end = MIN(waits[i].end, census->to);
        if (waits[i].start < waits[i].end)
            waits[kept++] = waits[i];
    }
    g_array_set_size(census->waits, kept);
    g_array_sort(census->waits, by_start);
}

static void choose_window(struct lock_census *census)
{
    struct analysis *analysis = census->analysis;
    struct subject subject = census->path->subject;
    int64_t capture = trace_int(analysis->db, "duration_ns", 0);
    bool whole = census->is_whole_capture = subject_is_default(analysis, subject);
    census->from = whole ? 0 : subject.from;
    census->to = whole ? CLAMP(capture, 0, LARGEST_COUNT) : subject.to;
    // A command's capture goes on a little past its end.
    census->duration = trace_int(analysis->db, "launched_actor_id", 0) ? subject.to - subject.from
                                                                       : census->to - census->from;
}

struct lock_census *lock_census_new(struct analysis *analysis, const struct path *path)
{
    struct lock_census *census = g_new(struct lock_census, 1);
    *census = (struct lock_census){.analysis = analysis,
                                   .path = path,
                                   .waits = g_array_new(false, false, sizeof(struct lock_wait)),
                                   .instances = g_ptr_array_new_with_free_func(free_instance),
                                   .classes = g_ptr_array_new_with_free_func(free_class),
                                   .sites = id_map_new(g_free),
                                   .releasers = g_hash_table_new(g_str_hash, g_str_equal)};
    g_autoptr(GHashTable) known = id_map_new(NULL);
    choose_window(census);
    read_waits(census, known);
    read_uncontended(census, known);
    // From the whole capture, so that a class has one name in every subject.
    assign_lock_classes(census);
    cut_to_window(census);
    census->on_path = index_path(path, census->waits);
    return census;
}

void lock_census_free(struct lock_census *census)
{
    if (!census)
        return;
    g_array_unref(census->waits);
    spool_free(census->parts);
    g_ptr_array_unref(census->instances);
    g_ptr_array_unref(census->classes);
    g_hash_table_unref(census->sites);
    g_hash_table_unref(census->releasers);
    g_hash_table_unref(census->on_path);
    g_free(census);
}
