// The children of the actors that a path passes through. Joins and batches are found among them.
#pragma once

#include "causal/analysis.h"

struct child {
    uint32_t actor;
    int64_t born, ended; // or outlived the capture
    int64_t on_path;     // with its descendants, and whomever they waited for
};

struct family {
    uint32_t parent;
    int64_t on_path;  // the sum of its children's
    GArray *children; // struct child, by birth: those alive during the subject
};

// struct family pointers, by falling time on the path. Each has at least two children.
GPtrArray *families_on(struct analysis *analysis, const struct path *path);

// The actor's struct span elements that overlap the interval, in order. They are taken from
// `*budget`; the result is NULL if that runs out.
GArray *spans_within(struct analysis *analysis, uint32_t actor, int64_t from, int64_t to,
                     int64_t *budget);

// When the call that this message answers was made; -1 if it is no reply, or that was not seen.
int64_t time_of_call(struct analysis *analysis, const struct message *reply);
// A wait for somebody or something to finish, rather than for a lock, a page or room.
bool is_wait_for_result(const struct span *span);
// Which child of `parent` the actor is, or descends from; 0 for none.
uint32_t branch_under(struct catalog *names, uint32_t parent, uint32_t actor);
