// Siblings that work side by side, and when each of them was busy. For batches.c.
#pragma once

#include "causal/fanouts/families.h"

enum gate {
    GATE_NONE,
    GATE_THREAD,  // a task that has no thread yet
    GATE_SIBLING, // a wait that another member ended
    GATE_SUPPLY,  // any other wait for work
};

// A wait of one member. Those that are no gate are calls, and part of its work.
struct pause {
    uint32_t member; // an index
    int64_t from, to;
    int64_t asked; // how long a timer was set for, or 0
    uint64_t site;
    uint32_t waker;
    uint32_t resource, stack, call;
    uint8_t gate, cause;
};

struct sibling {
    struct child life;
    int64_t begin, end;     // of its work; equal if it did none
    uint32_t first, last;   // its pauses, from `first` up to but not including `last`
    int64_t running, ready; // `ready` is for a CPU, or for its thread once it has had one
};

struct crew {
    uint32_t parent;
    GArray *members;    // struct sibling, by birth
    GArray *pauses;     // struct pause, by member and time
    uint64_t call_site; // of those that most members use, the one with most time; or 0
    int64_t calls;      // at that site
};

// The struct crew pointers of a family: alike children whose lives overlap, and which have at least
// `least_ns` on the path. Spans are taken from `*budget`, and a crew that exceeds it is left out.
GPtrArray *crews_of(struct analysis *analysis, const struct subject *subject,
                    const struct family *family, int64_t least_ns, int64_t *budget);

static inline struct sibling *crew_member(const struct crew *crew, size_t index)
{
    return &g_array_index(crew->members, struct sibling, index);
}

static inline struct pause *crew_pause(const struct crew *crew, size_t index)
{
    return &g_array_index(crew->pauses, struct pause, index);
}

static inline bool is_main_call(const struct crew *crew, const struct pause *pause)
{
    return !pause->gate && pause->site == crew->call_site;
}
