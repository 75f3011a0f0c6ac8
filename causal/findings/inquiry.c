#include "causal/findings/inquiry.h"

#include <inttypes.h>

bool is_notable(const struct inquiry *inquiry, int64_t ns)
{
    // A short run is all noise, unless the user has asked about that very part of it.
    return ns > 0 && ns >= inquiry->own_ns / 100 * NOTABLE_PERCENT &&
           (inquiry->standing != STANDING_MAIN || !inquiry->is_default || ns >= NOISE_NS);
}

static void add_time_argument(GPtrArray *words, const char *flag, int64_t microseconds)
{
    g_ptr_array_add(words, g_strdup(flag));
    g_ptr_array_add(words, g_strdup_printf("%" PRId64 ".%03" PRId64 "ms", microseconds / 1000,
                                           microseconds % 1000));
}

// An actor's path is walked from the end of the interval, so that must be a moment of its own.
static int64_t next_own_moment(const struct path *path, int64_t ts)
{
    const struct step *step = path_step_before(path, ts);
    const struct step *last = path_step(path, path->steps->len - 1);
    while (step && step < last &&
           (step->via || step->actor != path->subject.actor || step->state != STATE_RUNNING))
        step++;
    return step ? MIN(MAX(ts, step->start + 1), step->end) : ts;
}

static GStrv path_evidence(const struct inquiry *inquiry, int64_t start, int64_t end)
{
    GPtrArray *words = g_ptr_array_new();
    g_ptr_array_add(words, g_strdup("path"));
    if (inquiry->path->subject.request) {
        g_ptr_array_add(words, g_strdup("--request"));
        g_ptr_array_add(words, g_strdup_printf("%u", inquiry->path->subject.request));
    } else if (!inquiry->is_default) {
        g_ptr_array_add(words, g_strdup("--actor"));
        g_ptr_array_add(words, g_strdup_printf("%u", inquiry->path->subject.actor));
        end = next_own_moment(inquiry->path, end);
    }
    add_time_argument(words, "--from", start / MICROSECOND);
    add_time_argument(words, "--to", end / MICROSECOND + 1);
    g_ptr_array_add(words, NULL);
    return (GStrv)g_ptr_array_free(words, false);
}

GStrv sql_evidence(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *query = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_strdupv((char *[]){"sql", query, NULL});
}

void add_finding(struct inquiry *inquiry, struct finding finding, GString *text)
{
    finding.text = g_string_free(text, false);
    finding.evidence = finding.evidence ?: path_evidence(inquiry, finding.start, finding.end);
    finding.subject = inquiry->path->subject;
    finding.beside = inquiry->standing != STANDING_MAIN;
    finding.subjects = 1;
    g_ptr_array_add(inquiry->findings, g_memdup2(&finding, sizeof(finding)));
}

void finding_free(void *data)
{
    struct finding *finding = data;
    g_free(finding->text);
    g_strfreev(finding->evidence);
    g_free(finding);
}

void append_count(GString *text, int64_t count, const char *noun)
{
    g_string_append_printf(text, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

void append_foremost(GString *text, struct catalog *names, GHashTable *time_of)
{
    uint64_t all = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, time_of);
    for (void *ns; g_hash_table_iter_next(&iterator, NULL, &ns);)
        all += GPOINTER_TO_SIZE(ns);
    uint32_t actor = id_map_largest(time_of);
    append_actor(text, names, actor);
    if (id_map_number(time_of, actor) < all - all / 10) {
        g_string_append(text, " and ");
        append_count(text, g_hash_table_size(time_of) - 1, "other");
    }
}

uint64_t likeness_of(struct catalog *names, uint32_t actor)
{
    g_autofree char *stem = name_stem(catalog_actor(names, actor)->name);
    return id_pair(1, g_str_hash(stem));
}

bool has_waited_on(const struct inquiry *inquiry, uint32_t actor, uint32_t resource, int64_t ts)
{
    return db_int(inquiry->analysis->db, false,
                  "SELECT 1 FROM (SELECT resource_id FROM _spans WHERE actor_id = ?1"
                  " AND start_ns < ?3 ORDER BY start_ns DESC LIMIT 500) WHERE resource_id = ?2"
                  " UNION ALL SELECT 1 FROM (SELECT resource_id FROM _spans WHERE actor_id = ?1"
                  " AND start_ns >= ?3 ORDER BY start_ns LIMIT 500) WHERE resource_id = ?2",
                  DB_INT(actor), DB_INT(resource), DB_INT(ts));
}

void tally_samples(struct tally *tally, struct analysis *analysis, uint32_t actor, int64_t from,
                   int64_t to)
{
    sqlite3_stmt *row = db_query(
        analysis->db,
        "SELECT stack_id FROM _samples WHERE ts_ns > ? AND ts_ns <= ? AND actor_id = ? LIMIT 2000",
        DB_INT(from), DB_INT(to), DB_INT(actor));
    while (db_next(analysis->db, row))
        tally_add_sample(tally, analysis->names, sqlite3_column_int64(row, 0));
}

uint32_t main_stack(const struct tally *deeds)
{
    g_autoptr(GPtrArray) activities = tally_activities(deeds);
    g_autoptr(GPtrArray) functions = tally_functions(deeds);
    const struct activity *most = activities->len ? activities->pdata[0] : NULL;
    if (most && most->longest.state == STATE_WAITING)
        return most->longest.stack;
    return functions->len ? ((struct function_share *)functions->pdata[0])->stack : 0;
}

void tally_own_steps(struct tally *tally, struct analysis *analysis, uint32_t actor, int64_t from,
                     int64_t to)
{
    enum { MAX_STEPS = 20000 };
    struct subject subject = {.actor = actor, .start = from, .end = to, .from = from, .to = to};
    g_autoptr(path_t) own =
        path_walk(analysis->db, analysis->spans, subject,
                  &(struct walk_limit){.stays_put = true, .max_steps = MAX_STEPS});
    tally_init(tally);
    tally_add_path(tally, analysis->names, own);
    tally_samples(tally, analysis, actor, to - tally->ns, to);
}

void explain_between(struct inquiry *inquiry, int64_t from, int64_t to)
{
    const struct path *path = inquiry->path;
    const struct step *first = path_step_before(path, from + 1);
    for (size_t i = first ? first - path_step(path, 0) : 0;
         i < path->steps->len && path_step(path, i)->end <= to; i++)
        inquiry->explained[i] = true;
}
