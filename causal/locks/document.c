#include "causal/locks/document.h"

#include "causal/documents.h"
#include "causal/locks/hangs.h"
#include "causal/locks/holders.h"
#include "causal/units.h"
#include "causal/waypoints.h"
#include "store/trace.h"

enum { DETAILED_ROWS = 20, MOST_PARTS = 8, BUCKETS = 64, NOTABLE_PERCENT = 5 };

static void add_percentage(cJSON *object, const char *key, int64_t part, int64_t whole)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (whole > 0)
        cJSON_AddRawToObject(
            object, key,
            g_ascii_formatd(digits, sizeof(digits), "%.6g", 100.0 * (double)part / (double)whole));
    else
        cJSON_AddNullToObject(object, key);
}

static cJSON *add_row(cJSON *array, const struct lock_census *census, const struct lock_row *row)
{
    cJSON *object = json_append_object(array);
    json_text(object, "name", row->name);
    json_text(object, "type", row->type);
    json_int(object, "instances", g_hash_table_size(row->locks));
    json_maybe_int(object, "tries", row->tries >= 0, row->tries);
    json_int(object, "collisions", row->collisions);
    add_percentage(object, "collision_pct", row->collisions, row->tries);
    json_int(object, "wait_ns", row->waited);
    add_percentage(object, "duration_pct", row->waited, census->duration);
    json_int(object, "path_ns", row->on_path);
    json_maybe_int(object, "max_ns", row->worst, longest_wait(row));
    json_maybe_int(object, "avg_ns", row->worst, average_wait(row));
    json_maybe_int(object, "held_ns", row->held >= 0, row->held);
    json_maybe_int(object, "max_held_ns", row->longest_hold >= 0, row->longest_hold);
    return object;
}

static cJSON *histogram_json(const struct lock_census *census, const struct lock_row *row)
{
    int64_t counts[BUCKETS] = {0}, sums[BUCKETS] = {0};
    int first = BUCKETS, last = 0;
    for (size_t i = 0; i < row->waits->len; i++) {
        const struct lock_wait *wait = wait_in(census, row->waits, i);
        int bucket = (int)g_bit_storage(wait->end - wait->start) - 1;
        counts[bucket]++;
        sums[bucket] = add_capped(sums[bucket], wait->end - wait->start);
        first = MIN(first, bucket);
        last = MAX(last, bucket);
    }
    cJSON *array = cJSON_CreateArray();
    for (int bucket = first; bucket <= last; bucket++) {
        cJSON *object = json_append_object(array);
        json_int(object, "from_ns", INT64_C(1) << bucket);
        json_int(object, "to_ns", INT64_C(2) << bucket);
        json_int(object, "collisions", counts[bucket]);
        json_int(object, "wait_ns", sums[bucket]);
    }
    return array;
}

static cJSON *wait_json(struct lock_census *census, const struct lock_wait *wait, bool with_stack)
{
    if (!wait)
        return cJSON_CreateNull();
    struct catalog *names = census->analysis->names;
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToObject(object, "actor", json_actor(names, wait->actor));
    json_int(object, "start_ns", wait->start);
    json_int(object, "dur_ns", wait->end - wait->start);
    cJSON_AddBoolToObject(object, "ended", !(wait->flags & LOCK_WAIT_UNENDED));
    json_text(object, "site", lock_site(census, wait->stack));
    cJSON_AddItemToObject(object, "stack", json_stack(names, with_stack ? wait->stack : 0));
    return object;
}

static cJSON *parts_json(struct lock_census *census, const struct lock_row *row,
                         enum lock_grouping by)
{
    g_autoptr(GPtrArray) parts = lock_rows_within(census, row, by);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < MIN(parts->len, MOST_PARTS); i++)
        add_row(array, census, parts->pdata[i]);
    return array;
}

static void add_details(cJSON *object, struct lock_census *census, const struct lock_row *row,
                        bool in_full)
{
    cJSON_AddItemToObject(object, "histogram", histogram_json(census, row));
    cJSON_AddItemToObject(object, "worst", wait_json(census, row->worst, in_full));
    cJSON_AddItemToObject(object, "sites",
                          in_full ? parts_json(census, row, BY_CALLER) : cJSON_CreateArray());
    cJSON_AddItemToObject(object, "addresses",
                          in_full ? parts_json(census, row, BY_ADDRESS) : cJSON_CreateArray());
    cJSON_AddItemToObject(object, "holders",
                          in_full ? holders_json(census, row) : cJSON_CreateArray());
}

static int64_t time_under_unknown_futexes(const struct path *path)
{
    int64_t ns = 0;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        const struct via *via = path_via(path, step->via);
        if (step->cause == CAUSE_FUTEX || (via && via->cause == CAUSE_FUTEX && !via->for_reply))
            ns += step->end - step->start;
    }
    return ns;
}

static cJSON *notes_json(const struct lock_census *census)
{
    struct db *db = census->analysis->db;
    cJSON *notes = cJSON_CreateArray();
    g_autofree char *counting = trace_text(db, "lock_counting");
    g_autofree char *kernel = trace_text(db, "kernel_locks");
    if (!counting && census->waits->len)
        json_add_note(notes, "tries",
                      "Uncontended acquisitions never reach the kernel. To count tries and hold"
                      " times, launch the program with `whywait record --locks all`.");
    else if (counting && !g_str_equal(counting, "on"))
        json_add_note(notes, "tries", "Some tries are unknown: %s.", counting);
    else if (counting && !census->is_whole_capture)
        json_add_note(notes, "tries", "Tries are counted for the whole capture, not for a part.");
    if (kernel && !g_str_equal(kernel, "on"))
        json_add_note(notes, "kernel-locks", "Kernel locks are missing: %s.", kernel);
    if (trace_int(db, "lost_events", 0))
        json_add_note(notes, "lost-events", "Events were lost, so some waits are missing.");
    int64_t unknown = time_under_unknown_futexes(census->path);
    if (unknown > census->duration / 100 * NOTABLE_PERCENT)
        json_add_note(notes, "futex",
                      "The path spent %s on semaphores, or futexes whose purpose the stack does not"
                      " reveal. They are not counted here; `whywait path` shows them.",
                      DURATION(unknown));
    return notes;
}

static char *document_of(struct lock_census *census, const GPtrArray *rows, enum lock_grouping by,
                         size_t most_rows)
{
    struct analysis *analysis = census->analysis;
    cJSON *document = json_document("locks");
    cJSON_AddItemToObject(document, "subject", json_subject(analysis, census->path->subject));
    json_int(document, "duration_ns", census->duration);
    json_text(document, "by", lock_grouping_words[by]);
    size_t shown = MIN(rows->len, most_rows);
    json_int(document, "omitted", (int64_t)(rows->len - shown));
    cJSON *array = cJSON_AddArrayToObject(document, "locks");
    for (size_t i = 0; i < shown; i++)
        add_details(add_row(array, census, rows->pdata[i]), census, rows->pdata[i],
                    i < DETAILED_ROWS);
    cJSON_AddItemToObject(document, "deadlocks",
                          deadlocks_json(analysis, census->from, census->to));
    cJSON_AddItemToObject(document, "hangs", hangs_json(analysis, census->from, census->to));
    cJSON_AddItemToObject(document, "notes", notes_json(census));
    return json_finish(document);
}

char *locks_query_document(struct analysis *analysis, struct subject subject,
                           const struct lock_query *query, size_t most_rows)
{
    g_autoptr(path_t) path = walk_from_waypoint(analysis, subject);
    g_autoptr(lock_census_t) census = lock_census_new(analysis, path);
    g_autoptr(GPtrArray) rows = lock_rows(census, query);
    return document_of(census, rows, query->by, most_rows);
}

char *locks_document(struct analysis *analysis, struct subject subject)
{
    return stored_document(analysis, "locks", subject)
               ?: locks_query_document(analysis, subject, &(struct lock_query){0},
                                       DEFAULT_LOCK_ROWS);
}

static struct db_value measured(int64_t value)
{
    return value < 0 ? DB_ID(0) : DB_INT(value);
}

static void store_row(const struct lock_census *census, const struct lock_row *row)
{
    db_run(census->analysis->db,
           "INSERT INTO locks VALUES (?1, ?2, ?3, ?4, ?5, 100.0 * ?5 / ?4, ?6, 100.0 * ?6 / ?7, ?8,"
           " ?9, ?6 / ?5, ?10, ?11)",
           DB_TEXT(row->name), DB_TEXT(row->type), DB_INT(g_hash_table_size(row->locks)),
           measured(row->tries), DB_INT(row->collisions), DB_INT(row->waited),
           DB_INT(census->duration), DB_INT(row->on_path), DB_ID(longest_wait(row)),
           measured(row->held), measured(row->longest_hold));
}

char *store_locks(struct analysis *analysis, const struct path *path)
{
    g_autoptr(lock_census_t) census = lock_census_new(analysis, path);
    g_autoptr(GPtrArray) rows = lock_rows(census, &(struct lock_query){0});
    for (size_t i = 0; i < rows->len; i++)
        store_row(census, rows->pdata[i]);
    for (size_t i = 0; i < census->instances->len; i++) {
        const struct lock_instance *instance = census->instances->pdata[i];
        db_run(analysis->db, "INSERT INTO _lock_classes VALUES (?, ?)", DB_INT(instance->resource),
               DB_TEXT(instance->class->name));
    }
    return document_of(census, rows, BY_CLASS, DEFAULT_LOCK_ROWS);
}
