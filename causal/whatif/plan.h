// A stretch of a trace as a plan that can be run again: each actor's life is a list of
// operations, and every dependency leads from the end of one operation to another.
#pragma once

#include "causal/analysis.h"

enum { MAX_REPLAYED_SPANS = 750000 };

enum operation_kind {
    OP_WORK,  // on a CPU
    OP_DELAY, // the actor's own timer or I/O
    OP_LAG,   // time that nothing here explains, such as a wakeup's latency; it never changes
    OP_AWAIT, // until an input has come; one from outside comes when it did
};

// What an operation occupies. A task takes its worker first, and keeps it while it blocks.
enum { USE_WORKER, USE_CPU, USE_COUNT };

struct use {
    uint32_t server; // 0 for none
    uint32_t linger; // how long the server then spent on things unseen, with others queued
};

struct operation {
    int64_t start, end;
    union {
        struct {
            int64_t queued, ran; // WORK: when it joined a server's queue, and when it was served
        };
        struct {
            int64_t arrived; // AWAIT: when the input was there
            int64_t asked;   // when the replier read the request, or 0 if this is no reply
        };
    };
    uint32_t actor;
    uint32_t after; // the operation that it follows; 0 for none
    uint32_t input; // AWAIT
    uint32_t guard; // AWAIT of a lock: if this has not ended yet, the lock is not taken yet
    uint32_t stack; // WORK: where it last waited
    struct use uses[USE_COUNT];
    uint8_t kind;
    uint8_t queue;       // WORK: the use that it was ready for
    bool stays;          // it queued although another server of the pool was free
    bool from_outside;   // AWAIT: `input` is its own call, answered beyond the capture
    bool continues_work; // WORK: it is not the first since that wait
};

// A CPU, or a thread that polls tasks. Those of a pool can stand in for each other.
struct server {
    uint32_t pool_first, pool_end;
};

// A stretch for which an actor is known to have held a lock.
struct hold {
    uint32_t actor, lock;
    int64_t start, end;
};

struct plan {
    int64_t from, to;
    GArray *operations;   // by actor and time; element 0 is unused
    GArray *servers;      // element 0 is unused
    GArray *holds;        // by end
    GHashTable *ranges;   // actor -> id_pair() of its first operation and one past its last
    uint32_t *dependents; // of each operation, from first_dependent[it] to first_dependent[it + 1]
    uint32_t *first_dependent;
};

// Refuses a stretch that has more than MAX_REPLAYED_SPANS.
struct plan *plan_new(struct analysis *analysis, int64_t from, int64_t to, GError **error);
void plan_free(struct plan *plan);

// The actor's last operation that has ended by `ts`, or 0.
uint32_t operation_ended_by(const struct plan *plan, uint32_t actor, int64_t ts);
// The actor's operations are those from *first until *end.
void operations_of(const struct plan *plan, uint32_t actor, uint32_t *first, uint32_t *end);

static inline struct operation *operation(const struct plan *plan, uint32_t index)
{
    return &g_array_index(plan->operations, struct operation, index);
}

typedef struct plan plan_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(plan_t, plan_free)
