// Packs a subject's path, and puts the lanes in order: the path's actors, then each process.
#include "causal/timeline_parts.h"
#include "causal/waypoints.h"
#include "store/id_map.h"

// A shorter path is walked again in a few milliseconds.
enum { STEPS_WORTH_STORING = 2000 };
// Ids are dense, so only a damaged trace comes near this.
enum { MAX_ACTOR = 1 << 24 };
// On a path of more than a few actors, those with less than this part of it come after the others.
enum { FEW_ACTORS = 6, MAJOR_PART = 100 };

static void clear_block(void *block)
{
    g_bytes_unref(((struct path_block *)block)->phases);
}

static GArray *blocks_new(void)
{
    GArray *blocks = g_array_new(false, false, sizeof(struct path_block));
    g_array_set_clear_func(blocks, clear_block);
    return blocks;
}

static GArray *pack_path(const struct path *path)
{
    GArray *blocks = blocks_new();
    struct track track = {0};
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        track_add(&track, step->start, step->end, step->state, step->actor);
        if (track_is_full(&track) || (track.bytes && i + 1 == path->steps->len)) {
            struct path_block block = {.start = track.start};
            block.phases = track_take(&track);
            g_array_append_val(blocks, block);
        }
    }
    return blocks;
}

void timeline_store_path(struct db *db, const struct path *path)
{
    g_autoptr(GArray) blocks = path->steps->len >= STEPS_WORTH_STORING ? pack_path(path) : NULL;
    for (size_t i = 0; blocks && i < blocks->len; i++) {
        const struct path_block *block = &g_array_index(blocks, struct path_block, i);
        track_store(db, TRACK_OF_PATH, block->start, block->phases);
    }
}

static GArray *stored_path(struct analysis *analysis, struct subject subject)
{

    if (!is_part_of_default(analysis, subject))
        return NULL;
    g_autoptr(GArray) blocks = blocks_new();
    for (sqlite3_stmt *row = track_blocks(analysis->db, TRACK_OF_PATH, subject.from, subject.to);
         db_next(analysis->db, row);) {
        const void *bytes = sqlite3_column_blob(row, 1);
        struct path_block block = {sqlite3_column_int64(row, 0),
                                   g_bytes_new(bytes, sqlite3_column_bytes(row, 1))};
        g_array_append_val(blocks, block);
    }
    return blocks->len ? g_steal_pointer(&blocks) : NULL;
}

static GArray *walked_path(struct analysis *analysis, struct subject subject)
{
    g_autoptr(path_t) path = walk_from_waypoint(analysis, subject);
    return pack_path(path);
}

// Every actor, by process in order of appearance; a process's threads come before its tasks.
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

// Fills in each actor's time on the path, and returns the path's actors in order of appearance.
static GArray *measure_path(const struct timeline *timeline, int64_t *path_ns)
{
    GArray *actors = g_array_new(false, false, sizeof(uint32_t));
    int64_t now = timeline->subject.from, to = timeline->subject.to;
    for (size_t i = 0; i < timeline->path->len; i++) {
        for (struct phases phases = path_phases(timeline, i); phases_next(&phases, to);) {
            int64_t end = MIN(phases.end, to);
            uint32_t actor = phases.actor;
            if (end > now && actor < timeline->actor_end) {
                if (!path_ns[actor])
                    g_array_append_val(actors, actor);
                path_ns[actor] += end - now;
            }
            now = MAX(now, end);
        }
    }
    return actors;
}

static void add_path_lanes(struct timeline *timeline, const GPtrArray *processes)
{
    g_autofree int64_t *path_ns = g_new0(int64_t, timeline->actor_end);
    g_autofree struct lane **lanes = g_new0(struct lane *, timeline->actor_end);
    g_autoptr(GArray) actors = measure_path(timeline, path_ns);
    for (size_t i = 0; i < processes->len; i++) {
        GArray *members = processes->pdata[i];
        for (size_t j = 0; j < members->len; j++) {
            struct lane *lane = &g_array_index(members, struct lane, j);
            lanes[lane->actor] = lane;
        }
    }
    int64_t whole_ns = timeline->subject.to - timeline->subject.from;
    int64_t major_ns = actors->len > FEW_ACTORS ? whole_ns / MAJOR_PART : 0;
    for (int wants_major = true; wants_major >= 0; wants_major--) {
        for (size_t i = 0; i < actors->len; i++) {
            uint32_t actor = g_array_index(actors, uint32_t, i);
            if (!lanes[actor] || (path_ns[actor] >= major_ns) != wants_major)
                continue;
            lanes[actor]->on_path = true;
            g_array_append_vals(timeline->lanes, lanes[actor], 1);
        }
    }
}

static void add_process_lanes(struct timeline *timeline, const GArray *members)
{
    struct lane process = g_array_index(members, struct lane, 0);
    process.is_process = true;
    process.on_path = process.is_task = false;
    process.first_thread = timeline->threads->len;
    for (size_t i = 0; i < members->len; i++) {
        const struct lane *member = &g_array_index(members, struct lane, i);
        process.start = MIN(process.start, member->start);
        process.end = MAX(process.end, member->end);
        if (!member->is_task)
            g_array_append_vals(timeline->threads, member, 1);
    }
    process.thread_count = timeline->threads->len - process.first_thread;
    if (members->len > 1)
        g_array_append_val(timeline->lanes, process);
    for (int wants_tasks = false; wants_tasks <= true; wants_tasks++) {
        for (size_t i = 0; i < members->len; i++) {
            const struct lane *member = &g_array_index(members, struct lane, i);
            if (!member->on_path && member->is_task == wants_tasks)
                g_array_append_vals(timeline->lanes, member, 1);
        }
    }
}

struct timeline *timeline_new(struct analysis *analysis, struct subject subject)
{
    struct timeline *timeline = g_atomic_rc_box_new0(struct timeline);
    timeline->subject = subject;
    timeline->path = stored_path(analysis, subject) ?: walked_path(analysis, subject);
    timeline->lanes = g_array_new(false, false, sizeof(struct lane));
    timeline->threads = g_array_new(false, false, sizeof(struct lane));
    timeline->actor_end = 1;
    g_autoptr(GPtrArray) processes = read_processes(analysis->db, &timeline->actor_end);
    add_path_lanes(timeline, processes);
    for (size_t i = 0; i < processes->len; i++)
        add_process_lanes(timeline, processes->pdata[i]);
    return timeline;
}

static void clear_timeline(void *data)
{
    struct timeline *timeline = data;
    g_array_unref(timeline->path);
    g_array_unref(timeline->lanes);
    g_array_unref(timeline->threads);
}

void timeline_unref(struct timeline *timeline)
{
    if (timeline)
        g_atomic_rc_box_release_full(timeline, clear_timeline);
}
