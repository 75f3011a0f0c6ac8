#include "causal/waypoints.h"

#include "store/progress.h"

void waypoints_store(struct db *db, const struct path *path)
{
    for (size_t i = 0; i < path->waypoints->len; i++) {
        const struct waypoint *point = &g_array_index(path->waypoints, struct waypoint, i);
        db_run(db, "INSERT INTO _waypoints VALUES (?, ?, ?, ?, ?)", DB_INT(point->ts),
               DB_INT(point->actor), DB_INT(point->inferred), DB_INT(point->in_doubt),
               DB_INT(point->link));
    }
}

bool is_part_of_default(struct analysis *analysis, struct subject subject)
{
    subject.from = subject.start;
    subject.to = subject.end;
    return subject_is_default(analysis, subject);
}

static bool first_waypoint_after(struct db *db, struct subject subject, struct waypoint *point)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT ts_ns, actor_id, inferred, in_doubt, link FROM _waypoints"
                                 " WHERE ts_ns > ? AND ts_ns < ? ORDER BY ts_ns",
                                 DB_INT(subject.to), DB_INT(subject.end));
    if (!db_next(db, row))
        return false;
    *point = (struct waypoint){.ts = sqlite3_column_int64(row, 0),
                               .actor = sqlite3_column_int64(row, 1),
                               .inferred = sqlite3_column_int(row, 2),
                               .in_doubt = sqlite3_column_int(row, 3),
                               .link = CLAMP(sqlite3_column_int(row, 4), 0, LINK_QUEUE)};
    sqlite3_reset(row);
    return true;
}

struct path *walk_from_waypoint(struct analysis *analysis, struct subject subject)
{
    struct waypoint point;
    struct walk_limit shortcut = {.max_steps = SIZE_MAX, .shows_progress = true};
    bool found = first_waypoint_after(analysis->db, subject, &point) &&
                 is_part_of_default(analysis, subject);
    shortcut.resume = found ? &point : NULL;
    PHASE("walking the path");
    return path_walk(analysis->db, analysis->spans, subject, &shortcut);
}
