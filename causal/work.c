#include "causal/work.h"

#include <inttypes.h>

#include "causal/units.h"
#include "store/trace.h"

const char *const count_keys[COUNT_KINDS] = {"cpu_ns",       "instructions", "cycles",
                                             "cache_misses", "page_faults",  "hand_offs",
                                             "polls",        "round_trips"};
const char *const count_nouns[COUNT_KINDS] = {
    "CPU time",    "instructions", "cycles", "cache misses",
    "page faults", "hand-offs",    "polls",  "round trips on the path"};

static bool enters_server(const struct path *path, size_t index)
{
    const struct via *via = path_via(path, path_step(path, index)->via);
    uint32_t earlier = index ? path_step(path, index - 1)->via : 0;
    while (earlier && earlier != path_step(path, index)->via)
        earlier = path_via(path, earlier)->outer;
    return via && via->for_reply && !via->request && !earlier;
}

int64_t round_trips_on(const struct path *path)
{
    int64_t trips = 0;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        bool calls_outside =
            step->cause == CAUSE_SOCKET && !step->waker &&
            !(step->flags & (STEP_TRANSIT | STEP_FOR_ROOM | STEP_FOR_CLIENT | STEP_UNENDED));
        trips += calls_outside || enters_server(path, i);
    }
    return trips;
}

char *counters_absent_because(struct db *trace)
{
    g_autofree char *counters = trace_text(trace, "counters");
    if (g_strcmp0(counters, "hardware") == 0)
        return NULL;
    return trace_text(trace, "counters_absent_because") ?: g_strdup("none were recorded");
}

cJSON *work_json(struct analysis *analysis, const struct path *path)
{
    // In the order of enum count_kind. A task is polled once more than it is suspended.
    sqlite3_stmt *row = db_query(
        analysis->db,
        "SELECT cpu, a, b, c, faults, waits, polls, ? FROM"
        " (SELECT total(running_ns * (kind = 'thread')) AS cpu, total(voluntary_switches) AS waits,"
        "  total((voluntary_switches + involuntary_switches + ended) * (kind = 'task')) AS polls"
        "  FROM _lives JOIN _actors ON id = actor_id),"
        " (SELECT total(first) AS a, total(second) AS b, total(third) AS c,"
        "  total(page_faults) AS faults FROM _counts)",
        DB_INT(round_trips_on(path)));
    cJSON *work = cJSON_CreateObject();
    if (!db_next(analysis->db, row))
        return work;
    char *absence = counters_absent_because(analysis->db);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "In the whole capture: %s of CPU time",
                    DURATION(sqlite3_column_int64(row, 0)));
    for (int kind = 0; kind < COUNT_KINDS; kind++) {
        int64_t count = sqlite3_column_int64(row, kind);
        bool measured = !absence || kind < COUNT_INSTRUCTIONS || kind > COUNT_CACHE_MISSES;
        json_maybe_int(work, count_keys[kind], measured, count);
        if (measured && count && kind != COUNT_CPU_NS)
            g_string_append_printf(text, "; %s: %" PRId64, count_nouns[kind], count);
    }
    sqlite3_reset(row);
    if (absence)
        g_string_append_printf(text, ". No instructions or cycles: %s", absence);
    json_take_text(work, "counters_absent_because", absence);
    json_take_text(work, "text", g_string_free(g_string_append_c(text, '.'), false));
    return work;
}
