// The critical path: the chain of segments that explains why a subject took as long as it did.
//
// It is found by walking backward from the subject's end, without recursion, and its steps tile
// the subject exactly. docs/model.md gives the rules.
#pragma once

#include "store/rows.h"
#include "store/spool.h"

struct subject {
    uint32_t actor;     // where the walk starts
    int64_t start, end; // how far it goes
    int64_t from, to;   // the part of that path to keep
    uint32_t request;   // if it is one
};

enum step_flag {
    STEP_INFERRED = 1 << 0,
    STEP_TRANSIT = 1 << 1, // a message on its way to the actor
    STEP_UNENDED = 1 << 2,
    STEP_FOR_ROOM = 1 << 3,
    STEP_BEGAN_EARLIER = 1 << 4,
    STEP_INTERRUPTED = 1 << 5,
    STEP_FOR_CLIENT = 1 << 6, // a server waited for a client to send
    STEP_OVERDUE = 1 << 7,    // the rest of a timer, which an idle runtime had yet to notice
};

enum link { LINK_SEQUENCE, LINK_SPAWN, LINK_WAKE, LINK_MESSAGE, LINK_JOIN, LINK_LOCK, LINK_QUEUE };

const char *link_word(enum link link);

// A wait that the walk is inside: the steps under it are why that wait lasted.
struct via {
    uint32_t outer; // 0 for none
    uint32_t actor, resource, stack;
    uint32_t request; // instead of `actor`: another request, which the steps were serving
    uint8_t cause;
    bool for_reply;    // rather than contention
    bool unread_reply; // a queue in which a reply waited, rather than a request
    bool for_room;
    bool was_read; // a queue in which a request waited after that
    bool by_rival; // of no known kind, but ended by the server of another connection
};

struct step {
    int64_t start, end;
    int64_t node; // 0 if it is not part of one
    uint32_t actor;
    uint32_t resource, call;
    uint32_t stack; // while running: the most sampled
    uint32_t via;   // the innermost; 0 for none
    union {
        uint32_t behind[MAX_BEHIND]; // while ready
        struct {
            uint32_t waker, waker_stack; // while waiting
        };
    };
    uint8_t state, cause, flags;
    uint8_t link; // how the next step follows from this one
};

struct path_sample {
    uint32_t step, stack;
};

// A moment at which the walk was inside no wait, so that this is all it knew.
struct waypoint {
    int64_t ts;
    uint32_t actor;
    bool inferred, in_doubt;
    enum link link;
};

struct path {
    struct subject subject;
    struct spool *steps;  // struct step, earliest first
    GArray *vias;         // struct via; element 0 is unused
    GArray *samples;      // struct path_sample, by step
    GArray *waypoints;    // struct waypoint, latest first, some thousand steps apart
    enum link first_link; // what led to the first step
};

// Ways to cut a walk short, for what is shown beside a path.
struct walk_limit {
    bool (*stop)(uint32_t actor, int64_t ts, const void *data); // may be NULL
    const void *data;
    size_t max_steps;
    bool stays_put; // on the subject's own segments
    bool shows_progress;
    const struct waypoint *resume; // of an earlier walk of this subject, after `to`; may be NULL
};

struct path *path_walk(struct db *trace, struct span_cursor *spans, struct subject subject,
                       const struct walk_limit *limit);
void path_free(struct path *path);

// The step that covers the instant just before `ts`, or NULL.
const struct step *path_step_before(const struct path *path, int64_t ts);
// The same, but quicker the nearer it is to the step at `*place`, which is then set to it.
const struct step *path_step_near(const struct path *path, int64_t ts, size_t *place);

static inline struct step *path_step(const struct path *path, size_t index)
{
    return spool_at(path->steps, index);
}

static inline const struct via *path_via(const struct path *path, uint32_t id)
{
    return id ? &g_array_index(path->vias, struct via, id) : NULL;
}

// Whether the waker of this wait only held something, rather than produced what was awaited.
bool is_contention(const struct span *span);

// The whole of a wait that the message marks as its reader's own.
struct step own_wait_step(struct span_cursor *spans, const struct message *message);

// How the span's waker led to it.
enum link wake_link(const struct span *span);

typedef struct path path_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(path_t, path_free)
