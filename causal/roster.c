// Puts every actor's lane in order: by process, with its threads before its tasks.
#include "causal/timeline_parts.h"
#include "store/id_map.h"

// Ids are dense, so only a damaged trace comes near this.
enum { MAX_ACTOR = 1 << 24 };

// Arrays of struct lane, in order of appearance.
static GPtrArray *read_processes(struct db *db, uint32_t *actor_end)
{
    GPtrArray *processes = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) by_pid = id_map_new(NULL);
    for (sqlite3_stmt *row =
             db_query(db,
                      "SELECT actor_id, pid, kind = 'task', start_ns, end_ns FROM _lives"
                      " JOIN _actors ON id = actor_id WHERE actor_id BETWEEN 1 AND ?"
                      " ORDER BY actor_id",
                      DB_INT(MAX_ACTOR));
         db_next(db, row);) {
        struct lane lane = {.actor = sqlite3_column_int64(row, 0),
                            .pid = sqlite3_column_int64(row, 1),
                            .is_task = sqlite3_column_int(row, 2),
                            .start = sqlite3_column_int64(row, 3),
                            .end = sqlite3_column_int64(row, 4)};
        // In a table whose rows are out of order, SQLite finds some outside the range.
        if (!lane.actor || lane.actor > MAX_ACTOR)
            continue;
        GArray *members = id_map_get(by_pid, lane.pid);
        if (!members) {
            members = g_array_new(false, false, sizeof(struct lane));
            id_map_put(by_pid, lane.pid, members);
            g_ptr_array_add(processes, members);
        }
        g_array_append_val(members, lane);
        *actor_end = MAX(*actor_end, lane.actor + 1);
    }
    return processes;
}

static void add_process_lanes(struct roster *roster, const GArray *members)
{
    struct lane process = g_array_index(members, struct lane, 0);
    process.is_process = true;
    process.is_task = false;
    process.first_thread = roster->threads->len;
    for (size_t i = 0; i < members->len; i++) {
        const struct lane *member = &g_array_index(members, struct lane, i);
        process.start = MIN(process.start, member->start);
        process.end = MAX(process.end, member->end);
        if (!member->is_task)
            g_array_append_vals(roster->threads, member, 1);
    }
    process.thread_count = roster->threads->len - process.first_thread;
    if (members->len > 1)
        g_array_append_val(roster->lanes, process);
    for (int wants_tasks = false; wants_tasks <= true; wants_tasks++) {
        for (size_t i = 0; i < members->len; i++) {
            const struct lane *member = &g_array_index(members, struct lane, i);
            if (member->is_task == wants_tasks)
                g_array_append_vals(roster->lanes, member, 1);
        }
    }
}

struct roster *roster_new(struct analysis *analysis)
{
    struct roster *roster = g_atomic_rc_box_new0(struct roster);
    roster->lanes = g_array_new(false, false, sizeof(struct lane));
    roster->threads = g_array_new(false, false, sizeof(struct lane));
    roster->actor_end = 1;
    g_autoptr(GPtrArray) processes = read_processes(analysis->db, &roster->actor_end);
    for (size_t i = 0; i < processes->len; i++)
        add_process_lanes(roster, processes->pdata[i]);
    roster->by_actor = g_new0(const struct lane *, roster->actor_end);
    for (size_t i = 0; i < roster->lanes->len; i++) {
        const struct lane *lane = &g_array_index(roster->lanes, struct lane, i);
        if (!lane->is_process)
            roster->by_actor[lane->actor] = lane;
    }
    return roster;
}

static void clear_roster(void *data)
{
    struct roster *roster = data;
    g_array_unref(roster->lanes);
    g_array_unref(roster->threads);
    g_free(roster->by_actor);
}

void roster_unref(struct roster *roster)
{
    if (roster)
        g_atomic_rc_box_release_full(roster, clear_roster);
}
