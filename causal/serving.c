#include "causal/serving.h"

#include "store/requests.h"

// The path is probed at this many instants, and a shorter stretch than that finds is not named.
enum { PROBES = 20, MOST_READS = 16 };

static bool is_under_contention(const struct path *path, const struct step *step)
{
    const struct via *via = path_via(path, step->via);
    return via && !via->for_reply;
}

static bool last_request_read(struct db *db, uint32_t actor, int64_t ts, struct message *read)
{
    struct scan rows = messages_before(db, actor, ts);
    bool found = false;
    for (int i = 0; !found && i < MOST_READS && message_next(&rows, read); i++)
        found = read->flags & MESSAGE_REQUEST;
    return found;
}

static int64_t next_request_read(struct db *db, uint32_t actor, int64_t ts)
{
    return db_int(db, INT64_MAX,
                  "SELECT read_ns FROM (SELECT read_ns, flags FROM _messages WHERE actor_id = ?"
                  " AND read_ns >= ? ORDER BY read_ns LIMIT ?) WHERE flags & ?",
                  DB_INT(actor), DB_INT(ts), DB_INT(MOST_READS), DB_INT(MESSAGE_REQUEST));
}

// From the read of the request that the actor read last, until it answers that or reads another.
static bool stretch_at(struct db *db, uint32_t actor, int64_t ts, int64_t shortest,
                       struct request *request, int64_t *end)
{
    struct message read;
    if (!last_request_read(db, actor, ts, &read))
        return false;
    *end = next_request_read(db, actor, ts);
    if (*end < read.read.ts + shortest || !request_first_read_at(db, read.read, request))
        return false;
    if (request->duration >= 0)
        *end = MIN(*end, request->start + request->duration);
    return ts < *end;
}

static int64_t middle_of(const struct step *step)
{
    return step->start + (step->end - step->start) / 2;
}

static void name_stretch(struct db *db, struct path *path, size_t probed)
{
    const struct step probe = *path_step(path, probed);
    struct request request;
    int64_t end, shortest = (path->subject.to - path->subject.from) / PROBES;
    if (!stretch_at(db, probe.actor, middle_of(&probe), shortest, &request, &end) ||
        request.id == path->subject.request)
        return;
    size_t first = probed, last = probed;
    while (first && middle_of(path_step(path, first - 1)) >= request.first_read.ts)
        first--;
    while (last + 1 < path->steps->len && middle_of(path_step(path, last + 1)) < end)
        last++;
    if (path_step(path, last)->end - path_step(path, first)->start < shortest)
        return;
    struct via via = {.outer = probe.via,
                      .resource = request.channel,
                      .request = request.id,
                      .cause = CAUSE_SOCKET,
                      .for_reply = true};
    g_array_append_val(path->vias, via);
    for (size_t i = first; i <= last; i++)
        if (path_step(path, i)->actor == probe.actor && path_step(path, i)->via == probe.via)
            path_step(path, i)->via = path->vias->len - 1;
}

void name_served_requests(struct db *trace, struct path *path)
{
    int64_t stride = (path->subject.to - path->subject.from) / PROBES;
    const struct step *probed = NULL;
    for (int i = 0; i < PROBES; i++) {
        const struct step *step =
            path_step_before(path, path->subject.from + i * stride + stride / 2);
        if (step && step != probed && is_under_contention(path, step))
            name_stretch(trace, path, step - path_step(path, 0));
        probed = step;
    }
}
