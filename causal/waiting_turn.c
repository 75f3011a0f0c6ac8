// A request that has been read can still wait behind others, with no event to say so: in a pool's
// queue, or for a loop that answers only when it has dealt with all that it read.
#include "causal/serving.h"
#include "store/requests.h"

// Requests are numbered as they are read, so those that matter are near this one.
enum { MOST_AHEAD = 1024, MOST_AFTER = 256 };

// Puts the steps that lie between these times under a wait for the request's turn.
static void put_under_queue(struct path *path, const struct request *request, int64_t from,
                            int64_t to)
{
    uint32_t queue = path->vias->len;
    g_array_append_val(path->vias, ((struct via){.actor = request->first_read.actor,
                                                 .resource = request->channel,
                                                 .cause = CAUSE_QUEUE,
                                                 .was_read = true}));
    // A copy of every via, with that one outermost.
    for (uint32_t id = 1; id < queue; id++) {
        struct via copy = *path_via(path, id);
        copy.outer += queue;
        g_array_append_val(path->vias, copy);
    }
    struct spool *steps = spool_new(sizeof(struct step));
    for (size_t i = 0; i < path->steps->len; i++) {
        struct step step = *path_step(path, i);
        const int64_t cuts[] = {step.start, CLAMP(from, step.start, step.end),
                                CLAMP(to, step.start, step.end), step.end};
        for (size_t part = 0; part < 3; part++) {
            struct step piece = step;
            piece.start = cuts[part];
            piece.end = cuts[part + 1];
            piece.link = piece.end == step.end ? step.link : LINK_SEQUENCE;
            piece.via += part == 1 ? queue : 0;
            piece.flags |= part == 1 ? STEP_INFERRED : 0;
            if (piece.start < piece.end)
                spool_append(steps, &piece);
        }
    }
    spool_free(path->steps);
    path->steps = steps;
}

// As an event loop does, with requests put aside.
static bool has_slept_since(struct analysis *analysis, uint32_t actor, int64_t since, int64_t until)
{
    struct span span = {.start = until};
    while (span.start > since && span_before(analysis->spans, actor, span.start, &span))
        if (span.start > since && span.flags & (SPAN_ANY | SPAN_ANSWERED))
            return true;
    return false;
}

// A worker that went from another reply straight on to this request was busy until then.
static void find_wait_for_worker(struct analysis *analysis, struct path *path,
                                 const struct request *request)
{
    int64_t end = request->start + request->duration;
    int64_t freed =
        db_int(analysis->db, 0,
               "SELECT max(start_ns + dur_ns) FROM _requests WHERE id BETWEEN ? AND ?"
               " AND actor_id = ? AND start_ns + dur_ns < ?",
               DB_INT((int64_t)request->id - MOST_AHEAD), DB_INT((int64_t)request->id + MOST_AFTER),
               DB_INT(request->actor), DB_INT(end));
    // If the walk had left the worker by then, it was free before this request was ready for it.
    const struct step *then = path_step_before(path, freed);
    if (freed > request->first_read.ts && (!then || then->actor == request->actor) &&
        !has_slept_since(analysis, request->actor, request->first_read.ts, end))
        put_under_queue(path, request, request->first_read.ts, freed);
}

// A loop that read later requests before it answered this one, and never slept, was at work on them
// from the first of those reads.
static void find_wait_for_batch(struct analysis *analysis, struct path *path,
                                const struct request *request)
{
    int64_t end = request->start + request->duration;
    struct request next;
    if (request_with_id(analysis->db, request->id + 1, &next) && next.first_read.ts >= end)
        return;
    int64_t read = db_int(analysis->db, end,
                          "SELECT start_ns + queued_ns FROM _requests WHERE id BETWEEN ? AND ?"
                          " AND reader_id = ? AND actor_id = reader_id ORDER BY id",
                          DB_INT((int64_t)request->id + 1),
                          DB_INT((int64_t)request->id + MOST_AFTER), DB_INT(request->actor));
    if (read < end && !has_slept_since(analysis, request->actor, request->first_read.ts, end))
        put_under_queue(path, request, read, end);
}

void find_wait_for_turn(struct analysis *analysis, struct path *path)
{
    struct request request;
    if (!path->subject.request || !request_with_id(analysis->db, path->subject.request, &request) ||
        !request.first_read.actor || !request.actor ||
        catalog_actor(analysis->names, request.actor)->is_task)
        return;
    (request.actor == request.first_read.actor ? find_wait_for_batch
                                               : find_wait_for_worker)(analysis, path, &request);
}
