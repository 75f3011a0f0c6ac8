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

// A box unfolds into a slice of the very walk that made it, which `walk_from` and `walk_to` give.
bool request_subject(struct analysis *analysis, const struct api_request *request,
                     struct subject *subject, GError **error)
{
    struct subject_choice choice = {request_text(request, "actor"), request_text(request, "from"),
                                    request_text(request, "to"), request_text(request, "request")};
    const char *walk_from = request_text(request, "walk_from"),
               *walk_to = request_text(request, "walk_to");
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
