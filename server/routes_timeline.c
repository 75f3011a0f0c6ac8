#include <sys/stat.h>

#include "causal/timeline.h"
#include "server/routes.h"

enum { KEPT_TIMELINES = 4, DEFAULT_CELLS = 1000, DEFAULT_LANES = 32 };
#define LATEST_NS (INT64_C(1) << 58)

// A long subject takes seconds to walk, which a zoom must not repeat. The latest comes first.
static struct kept {
    char *key;
    struct timeline *timeline;
} kept[KEPT_TIMELINES];
G_LOCK_DEFINE_STATIC(kept);

// It names the file too, since recording again may replace that under a running server.
static char *key_of(const struct analysis *analysis, struct subject subject)
{
    struct stat file = {0};
    stat(analysis->path, &file);
    return g_strdup_printf("%ju %jd.%ld %u %u %jd %jd %jd %jd", (uintmax_t)file.st_ino,
                           (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec, subject.actor,
                           subject.request, (intmax_t)subject.start, (intmax_t)subject.end,
                           (intmax_t)subject.from, (intmax_t)subject.to);
}

static struct timeline *find(const char *key)
{
    struct timeline *found = NULL;
    G_LOCK(kept);
    for (size_t i = 0; i < KEPT_TIMELINES && !found; i++)
        if (g_strcmp0(kept[i].key, key) == 0)
            found = timeline_ref(kept[i].timeline);
    G_UNLOCK(kept);
    return found;
}

static void keep(const char *key, struct timeline *timeline)
{
    G_LOCK(kept);
    g_free(kept[KEPT_TIMELINES - 1].key);
    timeline_unref(kept[KEPT_TIMELINES - 1].timeline);
    for (size_t i = KEPT_TIMELINES - 1; i; i--)
        kept[i] = kept[i - 1];
    kept[0] = (struct kept){g_strdup(key), timeline_ref(timeline)};
    G_UNLOCK(kept);
}

static struct timeline *timeline_of(struct analysis *analysis, struct subject subject)
{
    g_autofree char *key = key_of(analysis, subject);
    struct timeline *timeline = find(key);
    if (timeline)
        return timeline;
    timeline = timeline_new(analysis, subject);
    if (!db_failed(analysis->db))
        keep(key, timeline);
    return timeline;
}

char *route_timeline(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct subject subject;
    if (!request_subject(analysis, request, &subject, error))
        return NULL;
    int64_t start = subject.from, end = MAX(subject.to, subject.from + 1);
    int64_t cells = DEFAULT_CELLS, first_lane = 0, lanes = DEFAULT_LANES, shown = 0;
    if (!request_time(request, "start", &start, error) ||
        !request_time(request, "end", &end, error) ||
        !request_number(request, "cells", 1, TIMELINE_MAX_CELLS, &cells, error) ||
        !request_number(request, "first_lane", 0, UINT32_MAX, &first_lane, error) ||
        !request_number(request, "lanes", 0, TIMELINE_MAX_LANES, &lanes, error) ||
        !request_number(request, "show", 1, UINT32_MAX, &shown, error))
        return NULL;
    if (start >= end || end > LATEST_NS) {
        fail(error, "start must come before end, and end within nine years");
        return NULL;
    }
    g_autoptr(timeline_t) timeline = timeline_of(analysis, subject);
    return timeline_document(analysis, timeline,
                             (struct timeline_window){start, end, cells, first_lane, lanes, shown});
}
