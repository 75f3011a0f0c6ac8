#include "causal/notes.h"

#include <inttypes.h>

#include "causal/json.h"
#include "causal/sentences.h"
#include "causal/units.h"
#include "store/trace.h"

enum { SHORT_PERCENT = 1, DISTORTING_PERCENT = 10, MAX_EXITS_NOTED = 3 };

static void note_exits(cJSON *notes, struct catalog *names, const struct tally *whole)
{
    g_autoptr(GPtrArray) activities = tally_activities(whole);
    g_autoptr(GPtrArray) noted = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < activities->len && noted->len < MAX_EXITS_NOTED; i++) {
        const struct activity *activity = activities->pdata[i];
        g_autofree char *beyond = beyond_capture(names, &activity->longest);
        if (!beyond || activity->ns < whole->ns / 100 * SHORT_PERCENT ||
            g_ptr_array_find_with_equal_func(noted, beyond, g_str_equal, NULL))
            continue;
        json_add_note(notes, "beyond-capture", "The chain leaves the capture at %s.", beyond);
        g_ptr_array_add(noted, g_steal_pointer(&beyond));
    }
}

// Recording's cost is known only for the capture as a whole, so it is spread over running time.
static void note_overhead(cJSON *notes, struct db *trace, const struct tally *whole)
{
    int64_t spent = trace_int(trace, "overhead_ns", 0), cpu = trace_int(trace, "cpu_ns", 0);
    if (spent <= 0 || cpu < spent)
        return;
    double share = (double)spent / (double)cpu;
    int64_t busy = whole->time_in[STATE_RUNNING] + whole->time_in[STATE_READY];
    int64_t here = MIN((int64_t)(share * (double)busy), spent);
    if (here > whole->ns / 100 * DISTORTING_PERCENT)
        json_add_note(
            notes, "overhead",
            "Recording itself took an estimated %.0f%% of the program's CPU time, which would "
            "be %s of this path. Steps that switch, read or write often look slower than "
            "they are.",
            100 * share, DURATION(here));
}

static void note_stolen_time(cJSON *notes, struct db *trace)
{
    enum { SMALLEST_NS = 30 * MILLISECOND }; // the kernel counts it in hundredths of a second
    int64_t stolen = trace_int(trace, "stolen_ns", 0), cpus = MAX(trace_int(trace, "cpus", 1), 1);
    if (stolen >= SMALLEST_NS &&
        stolen / cpus > trace_int(trace, "duration_ns", 0) / 100 * DISTORTING_PERCENT)
        json_add_note(
            notes, "stolen",
            "The hypervisor withheld %s of CPU time from this machine during the capture. "
            "Whatever of that fell on this path shows as running or ready time.",
            DURATION(stolen));
}

cJSON *notes_json(struct analysis *analysis, struct subject subject, const struct tally *whole)
{
    struct db *db = analysis->db;
    cJSON *notes = cJSON_CreateArray();
    int64_t lost = trace_int(db, "lost_events", 0), stacks = trace_int(db, "lost_stacks", 0);
    if (lost)
        json_add_note(
            notes, "lost-events",
            "%" PRId64 " events were lost between %s and %s, so %s of this path is unknown and"
            " what comes before a gap is only inferred. Record with a larger --buffer-size.",
            lost, DURATION(db_int(db, 0, "SELECT min(start_ns) FROM gaps WHERE lost_events")),
            DURATION(db_int(db, 0, "SELECT max(end_ns) FROM gaps WHERE lost_events")),
            DURATION(whole->time_in[STATE_UNKNOWN]));
    if (stacks)
        json_add_note(notes, "lost-stacks",
                      "%" PRId64
                      " stacks were left out to keep room for events. Times are not affected.",
                      stacks);
    if (!trace_int(db, "complete", false))
        json_add_note(notes, "incomplete", "The recording was cut short, so its end is missing.");
    note_overhead(notes, db, whole);
    note_stolen_time(notes, db);
    if (!trace_int(db, "launched_actor_id", 0) && whole->ns &&
        subject_is_default(analysis, subject))
        json_add_note(
            notes, "subject",
            "An attached capture has no one subject. This is %s; choose another with --actor "
            "or --request.",
            subject.request ? "its slowest request" : "the thread that was least idle");
    int64_t held = trace_int(db, "held_ns", 0);
    if (held > whole->ns / 100 * SHORT_PERCENT)
        json_add_note(notes, "held",
                      "Programs were held for %s in all as they started, while whywait looked for "
                      "an async runtime in them. That shows as running time.",
                      DURATION(held));
    for (sqlite3_stmt *row =
             db_query(db, "SELECT value FROM capture WHERE key GLOB 'warning_*' LIMIT 8");
         db_next(db, row);) {
        g_autofree char *warning = db_column_text(row, 0);
        json_add_note(notes, "runtime", "While recording: %s.", warning ?: "");
    }
    note_exits(notes, analysis->names, whole);
    return notes;
}
