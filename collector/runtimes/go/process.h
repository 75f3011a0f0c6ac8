// One Go runtime in one process, as the parts of the adapter share it.
#pragma once

#include "collector/runtimes/adapter.h"
#include "collector/runtimes/go/stacks.h"

enum go_phase {
    GO_PHASE_DEAD,
    GO_PHASE_UNSEEN, // it lives, but is no actor yet
    GO_PHASE_READY,
    GO_PHASE_RUNNING,
    GO_PHASE_WAITING,
    GO_PHASE_ASSISTING, // these two keep their thread
    GO_PHASE_STOPPING_WORLD,
    GO_PHASE_STOPPED, // with the world
};

// One for each address that has held a goroutine. The runtime reuses those, and never frees them.
struct goroutine {
    uint64_t address, goid; // the latter is 0 until it has run
    const char *name;       // NULL until it is known
    struct go_origin origin;
    bool has_parked;
    uint32_t actor;
    enum go_phase phase;
    uint32_t thread; // the last to run it

    // What it last said that it was about to wait on.
    uint64_t semaphore, file;
    bool retries; // it had been woken, and has lost the race for a Mutex
    struct go_group *group;
    unsigned wait_traits;

    int64_t timer_due; // of the timer that started it, until it first waits

    // Switches to a coroutine are not seen, so it counts as the goroutine that last resumed it.
    bool is_coroutine;
    struct goroutine *resumer;
};

struct go_process {
    struct go_program *program;
    uint64_t bias;
    struct host *host;
    struct traced_process *traced;
    struct tasks *tasks;
    GHashTable *goroutines; // address -> struct goroutine
    GHashTable *threads;    // actor -> events.c's state
    GHashTable *groups;     // address -> struct go_group
    GPtrArray *stopped;     // goroutines
    bool world_is_stopped;
};

// events.c

struct goroutine *goroutine_at(struct go_process *process, uint64_t address);
void go_on_record(struct go_process *process, struct moment at, const struct go_record *record,
                  size_t size);

// waits.c

// A WaitGroup.
struct go_group {
    uint32_t resource;
    uint32_t finished; // calls of Done that no Wait has seen
};

struct go_channel {
    uint64_t address; // or 0
    struct go_channel_head head;
};

struct go_group *go_group_at(struct go_process *process, uint64_t address);
struct awaited go_channel_awaited(struct go_process *process, const struct go_channel *channel,
                                  bool sending);
struct awaited go_collector(struct go_process *process, const char *what);
// What a goroutine that parks at this stack is waiting for. `channel` is the first that it is on.
struct awaited go_awaited(struct go_process *process, const struct goroutine *goroutine,
                          const struct go_stack *stack, const struct go_channel *channel);

// snapshot.c

// Reads the goroutines that exist already. The probes must be on.
void go_snapshot(struct go_process *process);
