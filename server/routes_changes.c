// What a change would gain, and what one did.
#include "causal/whatif/whatif.h"
#include "server/routes.h"

char *route_whatif(struct analysis *analysis, const struct api_request *request, GError **error)
{
    g_autoptr(GArray) speedups = speedups_new();
    const char *list = request_text(request, "speedup");
    struct whatif_question question = {.speedups = speedups,
                                       .whole_group =
                                           g_strcmp0(request_text(request, "alone"), "1") != 0,
                                       .with_curve = true};
    if (!request_subject(analysis, request, &question.subject, error) ||
        (list && !speedups_parse(list, speedups, error)))
        return NULL;
    return whatif_document(analysis, &question, error);
}

char *route_diff(struct analysis *analysis, const struct api_request *request, GError **error)
{
    (void)analysis;
    if (!request->diff)
        fail(error, "there is nothing to compare with; give whywait serve a --baseline");
    return g_strdup(request->diff);
}
