// Sums any set of steps: time by state, by activity and by sampled function.
#pragma once

#include "causal/analysis.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// Steps that did the same thing in the same place.
struct activity {
    struct step longest;
    int64_t ns, count;
    bool several_resources;
};

struct function_share {
    const char *name;
    uint32_t stack; // one of those sampled in it
    int64_t samples, votes;
};

struct tally {
    int64_t ns, inferred_ns;
    int64_t time_in[STATE_COUNT];
    int64_t samples;
    GHashTable *activities; // hash -> struct activity
    GHashTable *rivals;     // actor -> time that ready steps spent behind it
    GHashTable *functions;  // name -> struct function_share
};

void tally_init(struct tally *tally);
void tally_clear(struct tally *tally);
void tally_add_step(struct tally *tally, const struct step *step);
void tally_add_sample(struct tally *tally, struct catalog *names, uint32_t stack);
void tally_add_path(struct tally *tally, struct catalog *names, const struct path *path);

// Largest first. The arrays are the caller's; their elements stay the tally's.
GPtrArray *tally_activities(const struct tally *tally);
GPtrArray *tally_functions(const struct tally *tally);
GArray *tally_rivals(const struct tally *tally); // of actor ids

typedef struct tally tally_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tally_t, tally_clear)
