// Turns what the user asked about into a place for the walk to start.
#include <string.h>

#include "causal/documents.h"
#include "causal/requests.h"
#include "causal/sentences.h"
#include "causal/units.h"
#include "causal/wall_clock.h"
#include "store/trace.h"

static struct subject life_of_actor(struct analysis *analysis, uint32_t id)
{
    const struct actor *actor = catalog_actor(analysis->names, id);
    int64_t start = CLAMP(actor->start, 0, INT64_C(1) << 58);
    int64_t end = CLAMP(actor->end, start, INT64_C(1) << 58);
    return (struct subject){.actor = id, .start = start, .end = end, .from = start, .to = end};
}

static uint32_t launched_actor(struct analysis *analysis)
{
    return trace_int(analysis->db, "launched_actor_id", 0);
}

static uint32_t find_whole_actor(struct analysis *analysis)
{
    uint32_t launched = launched_actor(analysis);
    if (!launched) {
        // A thread stuck on a lock says most; then whoever spent least of the capture idle.
        return db_int(analysis->db, 0,
                      "SELECT actor_id FROM _lives JOIN _actors ON id = actor_id ORDER BY"
                      " (running_ns + ready_ns + held_up_ns) * 100 / ? DESC, pid = tid DESC,"
                      " running_ns DESC, id",
                      DB_INT(MAX(trace_int(analysis->db, "duration_ns", 1), 1)));
    }
    // A run ends at the thread that ended it, which need not be the last to die.
    return db_int(analysis->db, launched,
                  "SELECT id FROM _actors JOIN _lives ON id = actor_id WHERE pid = ?"
                  " AND (kind = 'thread' OR id = ?2) ORDER BY id = ?2 DESC, end_ns DESC, id",
                  DB_ID(catalog_actor(analysis->names, launched)->pid),
                  DB_INT(trace_int(analysis->db, "ending_actor_id", 0)));
}

void subject_store_whole(struct analysis *analysis)
{
    db_run(analysis->db, "INSERT INTO _summaries VALUES ('whole_actor', ?, ?)",
           DB_INT(ANALYSIS_VERSION), DB_INT(find_whole_actor(analysis)));
}

// What an interval is cut from.
static struct subject whole_subject(struct analysis *analysis)
{
    uint32_t stored =
        db_int(analysis->db, 0,
               "SELECT document FROM _summaries WHERE name = 'whole_actor' AND analysis = ?",
               DB_INT(ANALYSIS_VERSION));
    struct subject subject = life_of_actor(analysis, stored ?: find_whole_actor(analysis));
    uint32_t launched = launched_actor(analysis);
    if (launched)
        subject.start = subject.from = MIN(life_of_actor(analysis, launched).start, subject.end);
    return subject;
}

// An attached server's slowest request, unless some thread was busy or stuck for most of the
// capture, and for much longer than requests explain.
static struct subject default_subject(struct analysis *analysis)
{
    struct db *db = analysis->db;
    struct subject whole = whole_subject(analysis);
    struct request slowest;
    if (launched_actor(analysis) || !slowest_request(analysis, &slowest))
        return whole;
    struct subject request = subject_of_request(analysis, &slowest);
    int64_t busy =
        db_int(db, 0, "SELECT running_ns + ready_ns + held_up_ns FROM _lives WHERE actor_id = ?",
               DB_INT(whole.actor));
    int64_t serving = db_int(db, 0, "SELECT total(total_ns) FROM request_groups");
    bool says_more = busy > trace_int(db, "duration_ns", 0) / 2 &&
                     busy / 10 > MAX(serving, request.end - request.start);
    return says_more ? whole : request;
}

static bool parse_interval(struct analysis *analysis, struct subject_choice choice, int64_t *from,
                           int64_t *to, GError **error)
{
    struct capture_clock clock = capture_clock_of(analysis->db);
    struct instant first = {0}, last = {INT64_MAX, 0};
    if ((choice.from && !parse_instant(choice.from, &clock, &first, error)) ||
        (choice.to && !parse_instant(choice.to, &clock, &last, error)))
        return false;
    // One time from a log, given twice, is all that it could stand for.
    *from = first.ns;
    *to = last.ns + (last.ns == first.ns ? last.resolution : 0);
    return *from < *to || (!choice.from && last.resolution) ||
           fail_usage(error, "the interval must start before it ends");
}

static bool find_actor(struct analysis *analysis, const char *text, uint32_t *id, GError **error)
{
    struct db *db = analysis->db;
    g_autofree char *name = g_strstrip(g_strdup(text));
    guint64 number = 0;
    g_ascii_string_to_unsigned(name, 10, 1, UINT32_MAX, &number, NULL);
    *id = db_int(db, 0, "SELECT actor_id FROM _lives WHERE actor_id = ?", DB_INT(number));
    if (*id)
        return true;
    // The kernel keeps only 15 bytes of a thread's name. A task's may end with a place.
    *id = db_int(db, 0,
                 "SELECT id FROM _actors JOIN _lives ON id = actor_id WHERE name = ?1"
                 " OR name = ?2 OR (kind = 'thread' AND name = substr(?1, 1, 15))"
                 " OR (kind = 'task' AND instr(name, ?1 || ' (') = 1)"
                 " ORDER BY end_ns - start_ns DESC, id",
                 DB_TEXT(name), DB_TEXT(text));
    if (*id)
        return true;
    g_autofree char *some =
        db_text(db,
                "SELECT group_concat(name, ', ') FROM (SELECT name FROM _actors WHERE role = 0"
                " GROUP BY name ORDER BY instr(lower(name), lower(?)) > 0 DESC, min(id) LIMIT 8)",
                DB_TEXT(name));
    return fail(error, "no actor has the name or id '%s'; the trace has %s", text, some ?: "none");
}

bool subject_choose(struct analysis *analysis, struct subject_choice choice,
                    struct subject *subject, GError **error)
{
    int64_t from, to;
    uint32_t actor = 0;
    if (!parse_interval(analysis, choice, &from, &to, error))
        return false;
    if (choice.actor && choice.request)
        return fail_usage(error, "choose an actor or a request, not both");
    struct request request;
    if (choice.request && !request_choose(analysis, choice.request, &request, error))
        return false;
    if (choice.actor && !find_actor(analysis, choice.actor, &actor, error))
        return false;
    *subject = choice.request             ? subject_of_request(analysis, &request)
               : actor                    ? life_of_actor(analysis, actor)
               : choice.from || choice.to ? whole_subject(analysis)
                                          : default_subject(analysis);
    if ((choice.from || choice.to) && (from >= subject->end || to <= subject->start))
        return fail(error, "that interval is outside the subject, which lasts from %s to %s",
                    DURATION(subject->start), DURATION(subject->end));
    subject->from = MAX(from, subject->start);
    subject->to = MIN(to, subject->end);
    // Unless there is a longer path to cut it from, the walk need not start after the interval.
    if (actor || (!subject->request && default_subject(analysis).request)) {
        subject->start = subject->from;
        subject->end = subject->to;
    }
    return db_check(analysis->db, error);
}

static bool is_same_walk(struct subject a, struct subject b)
{
    return a.actor == b.actor && a.start == b.start && a.end == b.end && a.request == b.request;
}

bool subject_is_default(struct analysis *analysis, struct subject subject)
{
    return is_same_walk(subject, default_subject(analysis)) && subject.from == subject.start &&
           subject.to == subject.end;
}

static bool outlasts_capture(struct analysis *analysis, struct subject run)
{
    return run.end >= trace_int(analysis->db, "duration_ns", INT64_MAX) &&
           db_int(analysis->db, false,
                  "SELECT 1 FROM _actors WHERE pid = ? AND kind = 'thread' AND role = 0"
                  " AND exit_status IS NULL",
                  DB_ID(catalog_actor(analysis->names, run.actor)->pid));
}

char *subject_label(struct analysis *analysis, struct subject subject)
{
    if (!subject.actor)
        return g_strdup("an empty capture");
    const struct actor *actor = catalog_actor(analysis->names, subject.actor);
    GString *label = g_string_new(NULL);
    struct subject whole = whole_subject(analysis);
    g_autofree char *command = trace_text(analysis->db, "command");
    if (subject.request) {
        g_autofree char *request = request_label(analysis, subject.request);
        g_string_append(label, request);
        whole = subject;
    } else if (command && is_same_walk(subject, whole)) {
        append_shortened(label, command, 72);
        if (subject.to == whole.end && outlasts_capture(analysis, whole))
            g_string_append(label, " (until recording stopped)");
    } else {
        whole = life_of_actor(analysis, subject.actor);
        g_string_printf(label, "%s %s (actor %u", actor->is_task ? "task" : "thread", actor->name,
                        actor->id);
        if (actor->tid)
            g_string_append_printf(label, ", tid %u", actor->tid);
        int64_t namesakes =
            db_int(analysis->db, 1, "SELECT count(*) FROM _actors WHERE name = ? AND role = 0",
                   DB_TEXT(actor->name));
        if (namesakes > 1)
            g_string_append_printf(label, ", one of %" G_GINT64_FORMAT " of that name", namesakes);
        g_string_append_c(label, ')');
    }
    if (subject.from != whole.start || subject.to != whole.end)
        g_string_append_printf(label, " from %s to %s", DURATION(subject.from),
                               DURATION(subject.to));
    return g_string_free(label, false);
}
