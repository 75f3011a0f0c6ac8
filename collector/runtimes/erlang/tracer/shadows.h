// What the tracer remembers of each process.
#pragma once

#include "collector/runtimes/erlang/tracer/mailbox.h"

// Other processes read `pid`, `number`, `call` and `end`, set `callee`, and post to the mailbox.
struct shadow {
    term pid;
    uint32_t number;
    struct mailbox mailbox;
    uint64_t call;   // the reference in its last message, until it takes one or ends
    uint32_t callee; // who has taken that message
    struct {
        uint64_t ts; // 0 while it lives
        uint32_t thread;
    } end;

    const struct process *process; // NULL until it has been seen running
    bool waits;                    // as far as the marks have told
    bool is_named;
    uint64_t scheduled, settled, stopped; // when it last was
    uint64_t deadline;
    const void *position; // of its wait
};

bool shadows_init(void);
// Or NULL. A shadow outlasts its process until another takes that one's place in the emulator's
// table, and is never freed.
struct shadow *shadow_find(term pid);
// NULL if there is no memory.
struct shadow *shadow_new(term pid);
