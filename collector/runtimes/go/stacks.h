// Turns return addresses into the trace's stacks, and reads from them what a goroutine is doing.
// The runtime's own reasons for waiting are renumbered between versions, and older ones do not tell
// a mutex from a WaitGroup. Its functions keep their names.
#pragma once

#include "collector/runtimes/go/program.h"
#include "collector/runtimes/tasks.h"

// Library functions between the top of a stack and the program's own code.
enum go_trait {
    GO_IN_ASSIST = 1 << 0,
    GO_IN_COLLECTOR = 1 << 1,
    GO_IN_MUTEX = 1 << 2,
    GO_IN_WRITE_LOCK = 1 << 3,
    GO_IN_READ_LOCK = 1 << 4,
    GO_IN_FILE_LOCK = 1 << 5,
    GO_IN_GROUP = 1 << 6,
    GO_IN_SLEEP = 1 << 7,
    GO_IN_POLL = 1 << 8,
    GO_IN_WRITE = 1 << 9,
    GO_IN_CONNECT = 1 << 10,
    GO_IN_SEND = 1 << 11,
    GO_IN_RECEIVE = 1 << 12,
    GO_IN_SELECT = 1 << 13,
    GO_IN_TAKE = 1 << 14, // from a sender that was waiting
    GO_IN_TIMER = 1 << 15,
    GO_IN_CANCEL_POLL = 1 << 16,
    GO_IN_LOCK = GO_IN_MUTEX | GO_IN_WRITE_LOCK | GO_IN_READ_LOCK | GO_IN_FILE_LOCK,
};

struct go_stack {
    uint32_t id;
    unsigned traits;
};

// `addresses` are the binary's own, innermost first. The result lives as long as the program.
const struct go_stack *go_stack_of(struct go_program *program, struct tasks *tasks,
                                   const uint64_t *addresses, size_t count);

// Whether a thread that sleeps under this function has no goroutine to run.
bool go_is_idling(const char *function);
