// Trace-event JSON, streamed: the path on a track of its own, a track for each actor, and flows.
#include <inttypes.h>
#include <string.h>

#include "causal/documents.h"
#include "causal/exports.h"
#include "store/eras.h"
#include "store/id_map.h"
#include "store/progress.h"
#include "store/trace.h"

// Linux gives out no pid as high as this, so made-up ids start here.
enum { PATH_TRACK = 1 << 22 };

struct export
{
    FILE *out;
    struct analysis *analysis;
    int64_t from, to;
    GArray *actors;      // uint32_t: those alive in that time
    GHashTable *tracks;  // actor -> id_pair(pid, tid)
    GHashTable *escaped; // text of the catalog -> the same, fit to go between quotes
    GHashTable *sites;   // stack -> its site, likewise
    int64_t flows;
};

static char *escape(const char *text)
{
    g_autofree char *quoted = json_finish(cJSON_CreateString(text));
    return g_strndup(quoted + 1, strlen(quoted) - 2);
}

static const char *escaped(struct export *export, const char *text)
{
    char *known = g_hash_table_lookup(export->escaped, text);
    if (!known)
        g_hash_table_insert(export->escaped, (void *)text, known = escape(text));
    return known;
}

static const char *actor_name(struct export *export, uint32_t actor)
{
    return escaped(export, catalog_actor(export->analysis->names, actor)->name);
}

static const char *site_of(struct export *export, uint32_t stack)
{
    char *known = id_map_get(export->sites, stack);
    if (!known) {
        const struct named_frame *site = catalog_site(export->analysis->names, stack);
        g_autofree char *label = site ? frame_label(site) : NULL;
        id_map_put(export->sites, stack, known = escape(label ?: ""));
    }
    return *known ? known : NULL;
}

static bool survives_truncation(int64_t ns)
{
    return (int64_t)((double)ns / 1000 * 1000) == ns;
}

// Some releases of Perfetto truncate microseconds to nanoseconds. A slice that thereby began a
// nanosecond early would overlap its neighbour and be dropped, so such a time gets a picosecond.
static void write_time(FILE *out, const char *key, int64_t ns)
{
    fprintf(out, ",\"%s\":%" PRId64 ".%03d%s", key, ns / 1000, (int)(ns % 1000),
            survives_truncation(ns) && survives_truncation(ns % 1000) ? "" : "001");
}

static void open_event(FILE *out, char phase, uint64_t track)
{
    fprintf(out, ",\n{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u", phase, (unsigned)(track >> 32),
            (unsigned)track);
}

static void write_name(FILE *out, uint64_t track, const char *what, const char *name)
{
    open_event(out, 'M', track);
    fprintf(out, ",\"name\":\"%s_name\",\"args\":{\"name\":\"%s\"}}", what, name);
}

// A thread keeps its tid, unless an earlier one had it.
static void name_tracks(struct export *export)
{
    struct db *db = export->analysis->db;
    g_autoptr(GHashTable) tids = id_map_new(NULL), pids = id_map_new(NULL);
    for (sqlite3_stmt *row = db_query(db, "SELECT actor_id FROM " LIVES_BETWEEN,
                                      DB_INT(export->from), DB_INT(export->to));
         db_next(db, row);) {
        const struct actor *actor =
            catalog_actor(export->analysis->names, sqlite3_column_int64(row, 0));
        bool keeps_tid = actor->tid && g_hash_table_add(tids, GUINT_TO_POINTER(actor->tid));
        uint64_t track = id_pair(actor->pid, keeps_tid ? actor->tid : PATH_TRACK + actor->id);
        g_array_append_vals(export->actors, &actor->id, 1);
        id_map_put_number(export->tracks, actor->id, track);
        if (g_hash_table_add(pids, GUINT_TO_POINTER(actor->pid)))
            write_name(export->out, track, "process", actor_name(export, actor->id));
        write_name(export->out, track, "thread", actor_name(export, actor->id));
    }
}

static void write_argument(FILE *out, const char *key, const char *value)
{
    if (value)
        fprintf(out, ",\"%s\":\"%s\"", key, value);
}

// Leaves its arguments open.
static void open_slice(struct export *export, uint64_t track, const char *owner,
                       const struct step *step)
{
    FILE *out = export->out;
    const char *resource = catalog_resource(export->analysis->names, step->resource)->name;
    bool waits = step->state == STATE_WAITING;
    open_event(out, 'X', track);
    write_time(out, "ts", step->start);
    write_time(out, "dur", step->end - step->start);
    fprintf(out, ",\"cat\":\"%s\",\"name\":\"%s%s%s%s\",\"args\":{\"actor_id\":%u",
            state_word(step->state), owner ?: "", owner ? ": " : "",
            waits ? cause_word(step->cause) : state_word(step->state),
            step->flags & STEP_TRANSIT ? " in transit"
            : waits                    ? " wait"
                                       : "",
            step->actor);
    if (step->node)
        fprintf(out, ",\"node_id\":%" PRId64, step->node);
    write_argument(out, "resource", resource ? escaped(export, resource) : NULL);
    write_argument(out, "site", site_of(export, step->stack));
    if (waits && step->waker)
        write_argument(out, "waker", actor_name(export, step->waker));
    if (step->state == STATE_READY && step->behind[0])
        write_argument(out, "behind", actor_name(export, step->behind[0]));
}

static void write_path(struct export *export, const struct path *path)
{
    PHASE("writing the path");
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        const struct via *via = path_via(path, step->via);
        open_slice(export, id_pair(PATH_TRACK, PATH_TRACK), actor_name(export, step->actor), step);
        write_argument(export->out, "evidence",
                       step->flags & STEP_INFERRED ? "inferred" : "observed");
        if (via)
            write_argument(export->out, via->for_reply ? "for" : "delays",
                           actor_name(export, via->actor));
        fputs("}}", export->out);
        progress_at((int64_t)i, (int64_t)path->steps->len);
    }
}

static void write_phase(struct export *export, const struct span *span, struct step step)
{
    step.start = MAX(step.start, export->from);
    step.end = MIN(step.end, export->to);
    if (step.start >= step.end)
        return;
    step.actor = span->actor;
    step.node = node_id(span->serial, step.state);
    open_slice(export, id_map_number(export->tracks, span->actor), NULL, &step);
    fputs("}}", export->out);
}

static void write_slices(struct export *export, uint32_t actor)
{
    struct db *db = export->analysis->db;
    struct span span;
    for (struct span_scan rows = spans_between(db, actor, export->from, export->to);
         span_next(&rows, &span);) {
        write_phase(
            export, &span,
            (struct step){.start = span.start,
                          .end = span.woke,
                          .state = span.flags & SPAN_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING,
                          .cause = span.cause,
                          .resource = span.resource,
                          .stack = span.stack,
                          .waker = span.waker.actor});
        write_phase(export, &span,
                    (struct step){.start = span.woke,
                                  .end = span.ran,
                                  .state = STATE_READY,
                                  .behind = {span.behind[0]}});
        write_phase(export, &span,
                    (struct step){.start = span.ran, .end = span.end, .state = STATE_RUNNING});
    }
}

// Each end of a flow binds to the slice around it. The sender's may end at the moment that it acts.
static void write_flow(struct export *export, const struct origin *sender, struct reading receiver,
                       enum link link, bool inferred)
{
    uint64_t source = id_map_number(export->tracks, sender->actor);
    if (!sender->serial || !source || sender->ts <= export->from || receiver.ts >= export->to ||
        receiver.ts < sender->ts)
        return;
    export->flows++;
    for (int is_end = false; is_end <= true; is_end++) {
        open_event(export->out, is_end ? 'f' : 's',
                   is_end ? id_map_number(export->tracks, receiver.actor) : source);
        write_time(export->out, "ts", is_end ? receiver.ts : sender->ts - 1);
        fprintf(export->out, ",\"id\":%" PRId64 ",\"cat\":\"%s\",\"name\":\"%s\"%s}", export->flows,
                inferred ? "inferred" : "observed", link_word(link), is_end ? ",\"bp\":\"e\"" : "");
    }
}

static void write_flows(struct export *export, uint32_t actor)
{
    struct db *db = export->analysis->db;
    struct span span;
    for (struct span_scan rows = spans_between(db, actor, export->from, export->to);
         span_next(&rows, &span);)
        write_flow(export, &span.waker, (struct reading){actor, span.woke}, wake_link(&span),
                   span.flags & SPAN_INFERRED);
    struct message input;
    for (struct scan rows = messages_before(db, actor, export->to);
         message_next(&rows, &input) && input.read.ts >= export->from;)
        if (!(input.flags & MESSAGE_WOKE))
            write_flow(export, &input.sender, input.read,
                       input.cause == CAUSE_JOIN ? LINK_JOIN : LINK_MESSAGE,
                       input.flags & MESSAGE_INFERRED);
}

static void write_ending(FILE *out, struct analysis *analysis, struct subject subject)
{
    cJSON *document = json_document("perfetto");
    json_text(document, "displayTimeUnit", "ns");
    cJSON *facts = cJSON_AddObjectToObject(document, "metadata");
    json_take_text(facts, "subject", subject_label(analysis, subject));
    json_int(facts, "lost_events", trace_int(analysis->db, "lost_events", 0));
    // Tools tell the format by how a file begins, so the events come first.
    g_autofree char *rest = json_finish(document);
    fprintf(out, "\n],%s\n", rest + 1);
}

void write_perfetto(FILE *out, struct analysis *analysis, const struct path *path)
{
    bool whole = subject_is_default(analysis, path->subject);
    g_autoptr(GArray) actors = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GHashTable) tracks = id_map_new(NULL), texts = id_map_new(g_free),
                          sites = id_map_new(g_free);
    struct export export = {.out = out,
                            .analysis = analysis,
                            .from = whole ? 0 : path->subject.from,
                            .to = whole ? INT64_MAX : path->subject.to,
                            .actors = actors,
                            .tracks = tracks,
                            .escaped = texts,
                            .sites = sites};
    fprintf(out,
            "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,"
            "\"name\":\"process_sort_index\",\"args\":{\"sort_index\":-1}}",
            PATH_TRACK, PATH_TRACK);
    write_name(out, id_pair(PATH_TRACK, PATH_TRACK), "process", "Critical path");
    write_name(out, id_pair(PATH_TRACK, PATH_TRACK), "thread", "Critical path");
    name_tracks(&export);
    write_path(&export, path);
    for (size_t i = 0; i < actors->len && !ferror(out); i++)
        write_slices(&export, g_array_index(actors, uint32_t, i));
    // After the slices, so that one which starts at the same instant is already open.
    for (size_t i = 0; i < actors->len && !ferror(out); i++)
        write_flows(&export, g_array_index(actors, uint32_t, i));
    write_ending(out, analysis, path->subject);
}
