// Packs a subject's path, and chooses the lanes that come first for being on it.
#include "causal/timeline_parts.h"
#include "causal/waypoints.h"

// A shorter path is walked again in a few milliseconds.
enum { STEPS_WORTH_STORING = 2000 };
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

// Fills in each actor's time on the path, and returns the path's actors in order of appearance.
static GArray *measure_path(const struct timeline *timeline, int64_t *path_ns)
{
    GArray *actors = g_array_new(false, false, sizeof(uint32_t));
    int64_t now = timeline->subject.from, to = timeline->subject.to;
    for (size_t i = 0; i < timeline->path->len; i++) {
        for (struct phases phases = path_phases(timeline, i); phases_next(&phases, to);) {
            int64_t end = MIN(phases.end, to);
            uint32_t actor = phases.actor;
            if (end > now && actor < timeline->roster->actor_end) {
                if (!path_ns[actor])
                    g_array_append_val(actors, actor);
                path_ns[actor] += end - now;
            }
            now = MAX(now, end);
        }
    }
    return actors;
}

static void choose_path_lanes(struct timeline *timeline)
{
    g_autofree int64_t *path_ns = g_new0(int64_t, timeline->roster->actor_end);
    g_autoptr(GArray) actors = measure_path(timeline, path_ns);
    int64_t whole_ns = timeline->subject.to - timeline->subject.from;
    int64_t major_ns = actors->len > FEW_ACTORS ? whole_ns / MAJOR_PART : 0;
    for (int wants_major = true; wants_major >= 0; wants_major--) {
        for (size_t i = 0; i < actors->len; i++) {
            uint32_t actor = g_array_index(actors, uint32_t, i);
            const struct lane *lane = timeline->roster->by_actor[actor];
            if (!lane || (path_ns[actor] >= major_ns) != wants_major)
                continue;
            timeline->on_path[actor] = true;
            g_ptr_array_add(timeline->path_lanes, (void *)lane);
        }
    }
}

struct timeline *timeline_new(struct analysis *analysis, struct roster *roster,
                              struct subject subject)
{
    struct timeline *timeline = g_atomic_rc_box_new0(struct timeline);
    timeline->subject = subject;
    timeline->roster = g_atomic_rc_box_acquire(roster);
    timeline->path = stored_path(analysis, subject) ?: walked_path(analysis, subject);
    timeline->path_lanes = g_ptr_array_new();
    timeline->on_path = g_new0(bool, roster->actor_end);
    choose_path_lanes(timeline);
    return timeline;
}

static void clear_timeline(void *data)
{
    struct timeline *timeline = data;
    g_array_unref(timeline->path);
    g_ptr_array_unref(timeline->path_lanes);
    g_free(timeline->on_path);
    roster_unref(timeline->roster);
}

void timeline_unref(struct timeline *timeline)
{
    if (timeline)
        g_atomic_rc_box_release_full(timeline, clear_timeline);
}
