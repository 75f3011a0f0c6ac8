#include "causal/timeline.h"
#include "server/kept.h"
#include "server/routes.h"

enum { DEFAULT_CELLS = 1000, DEFAULT_LANES = 32 };

static struct roster *roster_of(struct analysis *analysis)
{
    struct roster *roster = kept_find(analysis, "roster");
    if (!roster) {
        roster = roster_new(analysis);
        kept_add(analysis, "roster", roster, (GDestroyNotify)roster_unref);
    }
    return roster;
}

static struct timeline *timeline_of(struct analysis *analysis, struct subject subject)
{
    g_autofree char *key = g_strdup_printf(
        "timeline %u %u %jd %jd %jd %jd", subject.actor, subject.request, (intmax_t)subject.start,
        (intmax_t)subject.end, (intmax_t)subject.from, (intmax_t)subject.to);
    struct timeline *timeline = kept_find(analysis, key);
    if (!timeline) {
        g_autoptr(roster_t) roster = roster_of(analysis);
        timeline = timeline_new(analysis, roster, subject);
        kept_add(analysis, key, timeline, (GDestroyNotify)timeline_unref);
    }
    return timeline;
}

char *route_timeline(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct subject subject;
    if (!request_subject(analysis, request, &subject, error))
        return NULL;
    int64_t start = subject.from, end = MAX(subject.to, subject.from + 1);
    int64_t cells = DEFAULT_CELLS, first_lane = 0, lanes = DEFAULT_LANES, shown = 0;
    if (!request_range(request, &start, &end, error) ||
        !request_number(request, "cells", 1, TIMELINE_MAX_CELLS, &cells, error) ||
        !request_number(request, "first_lane", 0, UINT32_MAX, &first_lane, error) ||
        !request_number(request, "lanes", 0, TIMELINE_MAX_LANES, &lanes, error) ||
        !request_number(request, "show", 1, UINT32_MAX, &shown, error))
        return NULL;
    g_autoptr(timeline_t) timeline = timeline_of(analysis, subject);
    return timeline_document(analysis, timeline,
                             (struct timeline_window){start, end, cells, first_lane, lanes, shown});
}
