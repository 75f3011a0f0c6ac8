// Every wait for a lock during a subject, with the lock's class and its time on the path.
#pragma once

#include "causal/analysis.h"
#include "causal/locks/track.h"

struct lock_class {
    char *name;
    const char *type;
};

struct lock_instance {
    uint32_t resource;
    const char *name;
    char *type;
    char *given_class;                        // or NULL
    uint32_t counted_stack;                   // where a source that counts first saw it taken
    int64_t acquisitions, held, longest_hold; // -1 where not measured
    struct lock_class *class;
};

struct lock_wait {
    int64_t start, end;
    struct lock_instance *instance;
    uint32_t actor, stack, holder, holder_stack;
    uint8_t flags; // enum lock_wait_flag
};

struct stretch {
    int64_t start, end;
};

struct lock_census {
    struct analysis *analysis;
    const struct path *path;
    int64_t from, to;      // waits are cut to this
    bool is_whole_capture; // so counts of acquisitions apply
    int64_t duration;      // what percentages are of
    GArray *waits;         // struct lock_wait, by start
    struct spool *parts;   // the same, cut where a lock changed hands; NULL until needed
    GPtrArray *instances, *classes;

    GHashTable *sites;     // stack -> its label
    GHashTable *releasers; // set of the functions on stacks that released a lock
    GHashTable *on_path;   // on_path.c's state
};

struct lock_census *lock_census_new(struct analysis *analysis, const struct path *path);
void lock_census_free(struct lock_census *census);

// classes.c

void assign_lock_classes(struct lock_census *census);
// The code that wanted the lock, past any wrapper; NULL without a stack. It stays the census's.
const char *lock_site(struct lock_census *census, uint32_t stack);

// on_path.c

GHashTable *index_path(const struct path *path, const GArray *waits);
// Appends the stretches of the wait that are on the path.
void add_time_on_path(const struct lock_census *census, const struct lock_wait *wait,
                      GArray *stretches);
// The length of their union: waits nest, and time must not count twice. Sorts them.
int64_t covered_time(GArray *stretches);

typedef struct lock_census lock_census_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lock_census_t, lock_census_free)
