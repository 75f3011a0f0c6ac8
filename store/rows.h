// The reconstructor's two main rows, and how they are stored and found again.
//
// A span is one turn of an actor's life: it waited, was ready, and ran. Any phase may be empty.
// Each non-empty phase is a node of the DAG, so one row holds up to three nodes and the edge that
// woke them. Rows are clustered by (actor, time), which is how the backward walk seeks.
#pragma once

#include "store/btree/scan.h"
#include "store/vocabulary.h"

// views.sql tests these bits by number.
enum span_flag {
    SPAN_UNKNOWN = 1 << 0,  // the first phase is unknown time, not a wait
    SPAN_INFERRED = 1 << 1, // the waker is inferred
    SPAN_UNENDED = 1 << 2,
    SPAN_BEGAN_EARLIER = 1 << 3,
    SPAN_FOR_ROOM = 1 << 4,
    SPAN_ANY = 1 << 5,
    SPAN_SPURIOUS = 1 << 6, // the wakeup led straight to the same wait
    SPAN_SPAWNED = 1 << 7,  // the waker is the spawner
    SPAN_QUEUED = 1 << 8,   // ready for a worker, not a CPU
    SPAN_MESSAGE = 1 << 9,  // woken by a message
    SPAN_REQUEST = 1 << 10, // that message came to a server
    SPAN_INPUT = 1 << 11,   // begins with a message that the path should follow
    SPAN_IDLE = 1 << 12,
    SPAN_TASK = 1 << 13,
    SPAN_MET_GAP = 1 << 14,     // why no end was seen; it may well have had one
    SPAN_WOKE_EARLY = 1 << 15,  // the wakeup came before the actor had stopped
    SPAN_GATHERED = 1 << 16,    // a futex of unknown purpose that is used to collect results
    SPAN_INTERRUPTED = 1 << 17, // a signal ended the wait, not what it was for
    SPAN_ANSWERED = 1 << 18,    // begins with the reply to a call, made before it served others
    SPAN_RIVAL = 1 << 19,     // it owed a reply, and was woken by the server of another connection
    SPAN_BROADCAST = 1 << 20, // woken together with every other waiter
    SPAN_THROTTLED = 1 << 21, // ready, but without CPU quota
    SPAN_LENT = 1 << 28,      // another task was being polled inside this one's poll
};

enum message_flag {
    MESSAGE_WOKE = 1 << 0, // its edge is the wakeup of the reader's span
    MESSAGE_INFERRED = 1 << 1,
    MESSAGE_REQUEST = 1 << 2,
    MESSAGE_AWAITED = 1 << 3,
    // A task's timer, or its call to an outsider. `sender.request` is the moment that it began.
    MESSAGE_OWN_WAIT = 1 << 4,
};

// The key of a message: who read it, and when.
struct reading {
    uint32_t actor; // 0 for none
    int64_t ts;
};

// The moment at which one actor did something for another.
struct origin {
    uint32_t actor; // 0 for none
    uint32_t stack;
    int64_t serial; // the span it was running in; 0 if it is outside the capture
    int64_t ts;
    struct reading request; // if this was a reply, the request that it answers
};

enum { MAX_BEHIND = 3 };

struct span {
    uint32_t actor;
    uint32_t flags;
    int64_t serial;
    int64_t start, woke, ran, end; // the bounds of the three phases
    int64_t due;                   // 0 for none
    struct origin waker;
    uint32_t resource, stack, call;
    uint32_t partner;            // a task's thread, or the task that a thread is polling
    uint32_t behind[MAX_BEHIND]; // who held the CPU while it was ready, longest first
    int32_t cpu;                 // -1 for none
    uint8_t cause, context;
};

// One input that an actor consumed: a read, a join or a timer.
struct message {
    struct reading read;
    int64_t serial;       // the reader's span
    int64_t arrived;      // -1 if not seen
    struct origin sender; // an outsider's reply has only `request`: the reader's own call
    uint32_t flags, resource;
    union {
        uint32_t bytes;
        uint32_t stack; // where a timer was set
    };
    uint8_t cause;
};

static inline int64_t node_id(int64_t serial, enum state state)
{
    return serial * 3 + (state == STATE_RUNNING ? 2 : state == STATE_READY ? 1 : 0);
}

// Fills `_spans` and `_messages`. Each actor's rows must come in order of time.
struct row_writer;

struct row_writer *row_writer_new(struct db *db);
void row_writer_span(struct row_writer *writer, const struct span *span);
void row_writer_message(struct row_writer *writer, const struct message *message);
// Only now are they in the tables. Commits, and frees the writer.
void row_writer_finish(struct row_writer *writer);

// Finds spans by time. Seeks that move backward through one actor are served from memory.
struct span_cursor;

struct span_cursor *span_cursor_new(struct db *db);
void span_cursor_free(struct span_cursor *cursor);
// The actor's last span that starts before `ts`.
bool span_before(struct span_cursor *cursor, uint32_t actor, int64_t ts, struct span *span);

struct span_scan {
    struct scan rows;
    int64_t to;
};

// The actor's spans from the one that holds `from` until `to`. Step through them with span_next().
struct span_scan spans_between(struct db *db, uint32_t actor, int64_t from, int64_t to);
bool span_next(struct span_scan *spans, struct span *span);

bool message_at(struct db *db, struct reading read, struct message *message);
// The first that the actor read at that time or later.
bool message_from(struct db *db, struct reading read, struct message *message);

// The actor's messages read before `ts`, latest first. Step through them with message_next().
struct scan messages_before(struct db *db, uint32_t actor, int64_t ts);
bool message_next(struct scan *messages, struct message *message);

// Who last handed the lock on within (after, before); false if nobody did.
bool release_between(struct db *db, uint32_t lock, int64_t after, int64_t before,
                     struct origin *release);

typedef struct span_cursor span_cursor_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(span_cursor_t, span_cursor_free)
