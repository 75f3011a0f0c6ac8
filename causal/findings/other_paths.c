#include "causal/findings/other_paths.h"

#include "causal/requests.h"
#include "store/eras.h"

enum {
    MAX_GROUPS = 4,
    REQUESTS_PER_GROUP = 8,
    MAX_ACTORS = 48,
    MAX_ALIKE = 6,
    MAX_CANDIDATES = 2000
};

static void add_cut(GArray *others, struct subject within, uint32_t actor, int64_t start,
                    int64_t end, enum standing standing)
{
    start = MAX(start, within.from);
    end = MIN(end, within.to);
    struct other_subject other = {
        {.actor = actor, .start = start, .end = end, .from = start, .to = end}, standing};
    if (start < end)
        g_array_append_val(others, other);
}

static void add_actors(GArray *others, struct analysis *analysis, struct subject within)
{
    uint32_t pid = catalog_actor(analysis->names, within.actor)->pid;
    g_autoptr(GHashTable) taken = id_map_new(NULL);
    // A futex of unknown purpose counts as idle, so threads that often wait are taken too.
    sqlite3_stmt *row = db_query(analysis->db,
                                 "SELECT actor_id FROM " LIVES_BETWEEN " WHERE actor_id != ?"
                                 " AND (ready_ns + held_up_ns >= ? OR voluntary_switches > 100)"
                                 " ORDER BY ready_ns + held_up_ns DESC LIMIT ?",
                                 DB_INT(within.from), DB_INT(within.to), DB_INT(within.actor),
                                 DB_INT(MILLISECOND), DB_INT(MAX_CANDIDATES));
    for (size_t most = others->len + MAX_ACTORS;
         others->len < most && db_next(analysis->db, row);) {
        const struct actor *actor = catalog_actor(analysis->names, sqlite3_column_int64(row, 0));
        uint64_t likeness = likeness_of(analysis->names, actor->id);
        id_map_add(taken, likeness, 1);
        if (id_map_number(taken, likeness) <= MAX_ALIKE)
            add_cut(others, within, actor->id, actor->start, actor->end,
                    actor->is_task      ? STANDING_TASK
                    : actor->pid == pid ? STANDING_THREAD
                                        : STANDING_OTHER_THREAD);
    }
    sqlite3_reset(row);
}

// The slowest of each group, and some of its slower half.
static void add_requests(GArray *others, struct analysis *analysis, struct subject within)
{
    g_autoptr(GPtrArray) groups = request_groups(analysis, MAX_GROUPS);
    for (size_t i = 0; i < groups->len; i++) {
        const struct request_group *group = groups->pdata[i];
        if (!group->count)
            continue;
        g_autoptr(GArray) requests = requests_ranked(analysis, group, group->count / 2,
                                                     group->count - 1, REQUESTS_PER_GROUP);
        for (size_t j = 0; j < requests->len; j++) {
            struct other_subject other = {
                subject_of_request(analysis, &g_array_index(requests, struct request, j)),
                STANDING_REQUEST};
            if (other.subject.request != within.request && other.subject.from < within.to &&
                other.subject.to > within.from)
                g_array_append_val(others, other);
        }
    }
}

GArray *other_subjects(struct analysis *analysis, struct subject within)
{
    GArray *others = g_array_new(false, false, sizeof(struct other_subject));
    add_requests(others, analysis, within);
    add_actors(others, analysis, within);
    return others;
}
