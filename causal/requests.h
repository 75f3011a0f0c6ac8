// Requests and their groups, and how a person names one.
#pragma once

#include "causal/analysis.h"
#include "store/requests.h"

struct request_group {
    uint32_t id; // 0 for the lives of the tasks called `name`, whose actor ids are the requests'
    char *name;
    char *source;  // `socket`, `whywait.h`, `span` or `task`
    int64_t count; // of those with an end; the times below are about them
    int64_t unanswered, overlapped, unseen_arrivals;
    int64_t total, p50, p99, max;
};

void request_group_free(struct request_group *group);
// The groups that took most time in all, largest first. The array owns them.
GPtrArray *request_groups(struct analysis *analysis, unsigned most);
// By id, by name, or by a part of a name; failing those, the tasks of that name.
struct request_group *request_group_find(struct analysis *analysis, const char *text,
                                         GError **error);
struct request_group *request_group_of_tasks(struct analysis *analysis, const char *name,
                                             GError **error);

// At most `most` struct requests, evenly spread over the ranks from `first` to `last` and ending
// with that one. Rank 0 is the fastest, and count - 1 the slowest.
GArray *requests_ranked(struct analysis *analysis, const struct request_group *group, int64_t first,
                        int64_t last, unsigned most);

// Rows of (id, start_ns, dur_ns): all of the group that have an end, in no order.
sqlite3_stmt *request_times(struct analysis *analysis, const struct request_group *group);

// Takes `ID`, or `slowest`, `fastest`, `median` or `pNN` with an optional `@GROUP`.
bool request_choose(struct analysis *analysis, const char *text, struct request *request,
                    GError **error);
// Of all groups. One that was never answered counts with the time that it had waited.
bool slowest_request(struct analysis *analysis, struct request *request);

// For analysis_path(). With no end seen, it lasts as long as its reader was seen.
struct subject subject_of_request(struct analysis *analysis, const struct request *request);
// "request 12 to nginx on 127.0.0.1:80".
char *request_label(struct analysis *analysis, uint32_t id);

typedef struct request_group request_group_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(request_group_t, request_group_free)
