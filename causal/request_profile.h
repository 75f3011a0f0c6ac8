// The critical paths of many requests, summed: where a request's time goes on average.
#pragma once

#include "causal/requests.h"

// Steps that are alike across requests: the same kind of actor did the same thing, or held the
// request up in the same way.
struct profile_part {
    uint64_t key;
    int64_t mean; // per request
    char *text;   // a clause, such as "queued, while worker ran in compress"
    // NULL and CAUSE_NONE where its steps differ
    const char *state;
    enum cause cause;
    enum cause via; // the contention that it is under, or CAUSE_NONE
};

struct profile {
    int64_t count, walked; // the requests that it stands for, and those whose paths were walked
    int64_t mean;          // the sum of the parts
    int64_t unknown;
    GPtrArray *parts; // largest first
};

struct group_profiles {
    struct profile all;
    struct profile typical; // the middle half
    struct profile slow;    // those above p99, or else the slowest
};

// Walks an even sample of at most `most` requests of each kind, and fewer if they are long.
struct group_profiles *group_profiles_new(struct analysis *analysis,
                                          const struct request_group *group, unsigned most);
void group_profiles_free(struct group_profiles *profiles);

// What the slow ones spend their extra time on. NULL if there are too few requests to say.
char *contrast_sentence(const struct group_profiles *profiles);

typedef struct group_profiles group_profiles_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(group_profiles_t, group_profiles_free)
