// Reads the query parameters that routes share.
#include <inttypes.h>

#include "causal/units.h"
#include "server/routes.h"

const char *request_text(const struct api_request *request, const char *name)
{
    return request->parameter(request->connection, name);
}

bool request_number(const struct api_request *request, const char *name, int64_t least,
                    int64_t most, int64_t *value, GError **error)
{
    const char *text = request_text(request, name);
    return !text || g_ascii_string_to_signed(text, 10, least, most, value, NULL) ||
           fail(error, "%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", name,
                least, most, text);
}

bool request_time(const struct api_request *request, const char *name, int64_t *value,
                  GError **error)
{
    const char *text = request_text(request, name);
    return !text || parse_duration(text, 1, value, error);
}

bool request_range(const struct api_request *request, int64_t *start, int64_t *end, GError **error)
{
    if (!request_time(request, "start", start, error) || !request_time(request, "end", end, error))
        return false;
    bool is_open = !*end && !request_text(request, "end");
    return is_open || *start < *end || fail(error, "start must come before end");
}

// Nodes are stored by actor and time, so this is a scan.
static bool subject_of_node(struct analysis *analysis, int64_t node, struct subject *subject,
                            GError **error)
{
    sqlite3_stmt *row = db_query(
        analysis->db, "SELECT actor_id, start_ns FROM _spans WHERE serial = ?", DB_INT(node / 3));
    struct span span;
    if (!db_next(analysis->db, row) ||
        !span_before(analysis->spans, sqlite3_column_int64(row, 0),
                     MIN(sqlite3_column_int64(row, 1), INT64_MAX - 1) + 1, &span))
        return fail(error, "the trace has no node %" PRId64, node);
    const int64_t bounds[] = {span.start, span.woke, span.ran, span.end}, *own = bounds + node % 3;
    *subject = (struct subject){
        .actor = span.actor, .start = own[0], .end = own[1], .from = own[0], .to = own[1]};
    return own[0] < own[1] || fail(error, "the trace has no node %" PRId64, node);
}

// A box unfolds into a slice of the very walk that made it, which `walk_from` and `walk_to` give.
bool request_subject(struct analysis *analysis, const struct api_request *request,
                     struct subject *subject, GError **error)
{
    struct subject_choice choice = {request_text(request, "actor"), request_text(request, "from"),
                                    request_text(request, "to"), request_text(request, "request")};
    const char *walk_from = request_text(request, "walk_from"),
               *walk_to = request_text(request, "walk_to");
    int64_t node = -1;
    if (!request_number(request, "node", 0, INT64_MAX, &node, error))
        return false;
    if (node >= 0)
        return subject_of_node(analysis, node, subject, error);
    if (!walk_from || !walk_to)
        return subject_choose(analysis, choice, subject, error);
    struct subject_choice whole = {.actor = choice.actor, .request = choice.request};
    if (!subject_choose(analysis, whole, subject, error) ||
        !parse_duration(walk_from, 1, &subject->start, error) ||
        !parse_duration(walk_to, 1, &subject->end, error) ||
        !parse_duration(choice.from ?: walk_from, 1, &subject->from, error) ||
        !parse_duration(choice.to ?: walk_to, 1, &subject->to, error))
        return false;
    return (subject->start <= subject->from && subject->from < subject->to &&
            subject->to <= subject->end) ||
           fail(error, "the interval must lie within the walk");
}
