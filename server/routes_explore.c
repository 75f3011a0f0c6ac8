// Ways from one box to others: search, one segment, and who waited for it.
#include "causal/waiters.h"
#include "server/routes.h"

enum { MOST_MATCHES = 8, MOST_ANCESTORS = 16, MOST_WAITERS = 100, WAITERS_SECONDS = 3 };

static bool required_actor(struct analysis *analysis, const struct api_request *request,
                           uint32_t *actor, GError **error)
{
    struct subject_choice choice = {.actor = request_text(request, "actor")};
    struct subject life;
    if (!choice.actor)
        return fail(error, "give an actor");
    if (!subject_choose(analysis, choice, &life, error))
        return false;
    *actor = life.actor;
    return true;
}

char *route_search(struct analysis *analysis, const struct api_request *request, GError **error)
{
    g_autofree char *text = g_strstrip(g_strdup(request_text(request, "q") ?: ""));
    if (!*text) {
        fail(error, "give q, the text to look for");
        return NULL;
    }
    cJSON *document = json_document("search"), *actors = cJSON_AddArrayToObject(document, "actors");
    gint64 number = -1;
    g_ascii_string_to_signed(text, 10, 0, INT64_MAX, &number, NULL);
    for (sqlite3_stmt *row = db_query(
             analysis->db,
             "SELECT id, end_ns - start_ns FROM _actors JOIN _lives ON id = actor_id WHERE role = 0"
             " AND (instr(lower(name), lower(?1)) OR instr(lower(command), lower(?1))"
             " OR ?2 IN (id, pid, tid))"
             " ORDER BY lower(name) = lower(?1) OR tid IS ?2 DESC, 2 DESC, id LIMIT ?3",
             DB_TEXT(text), DB_INT(number), DB_INT(MOST_MATCHES));
         db_next(analysis->db, row);) {
        cJSON *match = json_append_object(actors);
        cJSON_AddItemToObject(match, "actor",
                              json_actor(analysis->names, sqlite3_column_int64(row, 0)));
        json_int(match, "dur_ns", sqlite3_column_int64(row, 1));
    }
    return json_finish(document);
}

// The actor's own step at that time, rather than those of whoever it waited for.
static struct step own_step(const struct span *span, int64_t ts)
{
    if (ts >= span->ran)
        return (struct step){.start = span->ran, .end = span->end, .state = STATE_RUNNING};
    if (ts >= span->woke)
        return (struct step){.start = span->woke, .end = span->ran, .state = STATE_READY};
    return (struct step){.start = span->start, .end = span->woke, .state = STATE_WAITING};
}

static void add_segment(cJSON *object, struct analysis *analysis, const struct span *span,
                        int64_t ts)
{
    struct step step = own_step(span, ts);
    struct subject subject = {.actor = span->actor,
                              .start = step.start,
                              .end = step.end,
                              .from = step.start,
                              .to = step.end};
    // A running step gets its stack from samples, which only a whole walk attaches.
    g_autoptr(path_t) path =
        step.state == STATE_RUNNING
            ? analysis_path(analysis, subject)
            : path_walk(analysis->db, analysis->spans, subject,
                        &(struct walk_limit){.max_steps = 1, .stays_put = true});
    const struct step *walked = path_step_before(path, step.end);
    cJSON_AddItemToObject(object, "actor", json_actor(analysis->names, span->actor));
    json_int(object, "start_ns", step.start);
    json_int(object, "end_ns", step.end);
    json_add_step_details(object, analysis->names,
                          walked && walked->actor == span->actor ? walked : &step);
}

// Who spawned the actor and where, and who spawned that one.
static void add_ancestors(cJSON *array, struct analysis *analysis, uint32_t actor)
{
    struct span first;
    for (int depth = 0; depth < MOST_ANCESTORS; depth++, actor = first.waker.actor) {
        int64_t born = catalog_actor(analysis->names, actor)->start;
        if (born == INT64_MAX || !span_before(analysis->spans, actor, born + 1, &first) ||
            !(first.flags & SPAN_SPAWNED) || !first.waker.serial)
            break;
        cJSON *ancestor = json_append_object(array);
        cJSON_AddItemToObject(ancestor, "actor", json_actor(analysis->names, first.waker.actor));
        cJSON_AddItemToObject(ancestor, "stack", json_stack(analysis->names, first.waker.stack));
    }
}

char *route_segment(struct analysis *analysis, const struct api_request *request, GError **error)
{
    uint32_t actor = 0;
    int64_t ts = 0;
    struct span span;
    if (!required_actor(analysis, request, &actor, error) ||
        !request_time(request, "at", &ts, error))
        return NULL;
    cJSON *document = json_document("segment");
    if (ts < INT64_MAX && span_before(analysis->spans, actor, ts + 1, &span) && ts < span.end) {
        cJSON *segment = cJSON_AddObjectToObject(document, "segment");
        add_segment(segment, analysis, &span, ts);
        json_int(segment, "since_ns", span.start);
    } else {
        cJSON_AddNullToObject(document, "segment");
    }
    add_ancestors(cJSON_AddArrayToObject(document, "spawned_by"), analysis, actor);
    return json_finish(document);
}

static void add_waiter(cJSON *object, struct analysis *analysis, const struct waiter *waiter)
{
    const struct span *span = &waiter->longest;
    json_int(object, "dur_ns", waiter->ns);
    json_int(object, "count", waiter->count);
    cJSON_AddBoolToObject(object, "idle", waiter->idle);
    json_text(object, "evidence", waiter->inferred ? "inferred" : "observed");
    bool queued = span->flags & SPAN_QUEUED && span->ran - span->woke > span->woke - span->start;
    add_segment(object, analysis, span, waiter->for_cpu || queued ? span->woke : span->start);
}

char *route_waiters(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct stretch awaited = {.end = INT64_MAX};
    if (!required_actor(analysis, request, &awaited.actor, error) ||
        !request_time(request, "from", &awaited.start, error) ||
        !request_time(request, "to", &awaited.end, error))
        return NULL;
    if (awaited.start >= awaited.end) {
        fail(error, "the interval must start before it ends");
        return NULL;
    }
    bool complete;
    g_autoptr(GArray) waiters =
        waiters_find(analysis, awaited,
                     g_get_monotonic_time() + WAITERS_SECONDS * G_TIME_SPAN_SECOND, &complete);
    cJSON *document = json_document("waiters");
    cJSON_AddBoolToObject(document, "complete", complete);
    json_int(document, "count", waiters->len);
    cJSON *array = cJSON_AddArrayToObject(document, "waiters");
    for (size_t i = 0; i < MIN(waiters->len, MOST_WAITERS); i++)
        add_waiter(json_append_object(array), analysis, &g_array_index(waiters, struct waiter, i));
    return json_finish(document);
}
