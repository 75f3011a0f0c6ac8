// The state of the backward walk, shared by its parts. path.c drives it.
#pragma once

#include "causal/path.h"

// Far beyond any real nesting of waits; it bounds the walk on a damaged trace.
enum { MAX_NESTING = 4096 };

// Where the walk is, and what it owes that position to.
struct place {
    uint32_t actor;
    uint32_t via;
    int64_t floor; // it must come back out at this time
    bool inferred;
    bool in_doubt;         // it came here across a gap, or through a wait of unknown purpose
    uint32_t reader;       // it is on its way back to the arrival of an input of this actor
    uint32_t serving;      // the channel of the request being served; other requests are not causes
    int64_t serving_since; // when that request was read
    bool slept;            // it has gone back past a wait of this actor for any of several things
    struct step pending;   // that wait, if the request's earlier waits there were for the same
    uint32_t queued_task;  // it is on this task's worker only to see what kept the task waiting
    uint8_t idle_cause;    // what to call that task's time while the worker was parked
};

// What to do on reaching the floor.
struct exit {
    enum {
        RETURN,
        RETURN_TO_TASK,
        NEXT_HOLDER,
        LEAVE_BY_REQUEST,
        LEAVE_BY_SENDER,
        LEAVE_BY_CALL,
        LEAVE_BY_OWN_WAIT,
        LEAVE_BY_WAKER
    } action;
    struct place outer;
    uint32_t lock; // NEXT_HOLDER
    union {
        struct message message; // the other ways to leave
        struct origin release;  // NEXT_HOLDER
        struct span span;       // RETURN_TO_TASK and LEAVE_BY_WAKER
    };
};

struct walk {
    struct db *db;
    struct span_cursor *spans;
    struct path *path;
    GArray *exits;
    GHashTable *via_ids; // hash of a via -> its id
    GHashTable *deaths;  // actor -> when it ended
    struct place at;
    int64_t now;
    size_t steps_at_waypoint;
    struct reading first_read; // of the subject, if that is a request
    enum link link;
    bool stays_put;
};

// walk.c

uint32_t walk_via_id(struct walk *walk, struct via via);
// Accounts for the time from `start` to now, and moves back to `start`.
void walk_emit(struct walk *walk, int64_t start, struct step step);
void walk_emit_unknown(struct walk *walk, int64_t start, int64_t node);
void walk_emit_wait(struct walk *walk, const struct span *span, int64_t start, uint8_t flags);
// Keeps the walk above `floor`; when it gets there it takes `exit`. Does nothing, and returns
// false, if it is already bound to stop sooner.
bool walk_bound(struct walk *walk, int64_t floor, struct exit exit);
void walk_move_to(struct walk *walk, uint32_t actor, enum link link, bool inferred);

// walk_inputs.c

// A walk that enters an actor through a reply leaves through the request that it answers.
void walk_enter_sender(struct walk *walk, const struct origin *sender, struct via waiter,
                       enum link link, bool inferred);
void walk_leave_by_sender(struct walk *walk, const struct message *message);
// A request from a connection is walked as its client's wait for the reply would be.
void walk_enter_request(struct walk *walk, uint32_t id);
void walk_leave_by_request(struct walk *walk, const struct message *request);
// The callee is outside the capture, so the whole call is one wait.
void walk_leave_by_call(struct walk *walk, const struct message *reply);
// The walk has come to the very start of a span that did not begin with a wait.
void walk_leave_span(struct walk *walk, const struct span *span);

// walk_waits.c

// A lock may have passed through several holders during one wait.
void walk_enter_holder(struct walk *walk, uint32_t lock, uint32_t holder);
void walk_enter_waker(struct walk *walk, const struct span *span);
void walk_wait(struct walk *walk, const struct span *span);
void walk_ready(struct walk *walk, const struct span *span);
