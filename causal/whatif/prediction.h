// What a subject, or a group of requests, would take with some things faster.
#pragma once

#include "causal/requests.h"
#include "causal/whatif/plan.h"
#include "store/selector.h"

struct speedup {
    struct selector selector;
    double part; // of the selected time that is taken away, from 0 to 1
};

// Takes `50%@actor:pricing`, `2x@func:parse`, and comma-separated lists of them. Appends.
bool speedups_parse(const char *text, GArray *speedups, GError **error);
// An array of struct speedup, which frees their names.
GArray *speedups_new(void);

// Time on the replayed critical path.
struct limit {
    const char *kind; // `actor`, `cpu`, `worker` or `outside`
    char *name;
    int64_t ns;
};

struct outcome {
    int64_t duration; // of the subject
    int64_t p50, p99; // of the group, if there is one
    GArray *limits;   // struct limit, largest first
};

struct predictor {
    struct analysis *analysis;
    struct subject subject;
    struct request_group *group; // or NULL
    GArray *requests; // struct request: some of the group's, evenly spread over its ranks
    struct plan *plan;
    uint32_t last_actor;
    struct outcome baseline;
};

// With `group`, the subject is taken to be one of its requests, and all of them are replayed.
struct predictor *predictor_new(struct analysis *analysis, struct subject subject, bool whole_group,
                                GError **error);
void predictor_free(struct predictor *predictor);

// `saved` is as replay_run() takes it.
bool predict(const struct predictor *predictor, const float *saved, struct outcome *outcome,
             GError **error);
void outcome_clear(struct outcome *outcome);

// Each operation's saving under all the speed-ups together; for g_free().
float *savings_of(const struct predictor *predictor, const GArray *speedups, GError **error);

typedef struct predictor predictor_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(predictor_t, predictor_free)
typedef struct outcome outcome_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(outcome_t, outcome_clear)
