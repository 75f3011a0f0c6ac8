// One run reduced to figures with names that hold in another run, whatever its ids and addresses.
#pragma once

#include "causal/work.h"

// The actors that share a name, apart from a number at its end.
struct family {
    char *stem, *name;
    int64_t path_ns;
    int64_t counts[COUNT_KINDS]; // of the subject's time, but the counters are the whole capture's
};

// One thing that a family did in one function.
struct site {
    struct family *family;
    enum state state;
    enum cause cause;
    char *function; // NULL if unknown
    char *place;    // with file and line
    double path_ns;
    double total_ns, times; // on the path or off it
};

struct profile {
    char *label;
    int64_t duration;
    int64_t noise;               // of that: ready behind threads outside the capture
    int64_t counts[COUNT_KINDS]; // -1 where not measured
    char *counters_absent_because;
    GHashTable *families; // by stem
    GHashTable *sites;    // by a key that is the same in every run
    GHashTable *groups;   // of requests, by name without numbers -> struct request_group
};

struct profile *profile_new(struct analysis *analysis, struct subject subject);
void profile_free(struct profile *profile);

typedef struct profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)
