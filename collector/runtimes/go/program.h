// What is known about one Go binary: how its runtime lays out a goroutine, and where to probe it.
// Nothing here depends on a version's number, or needs symbols or debug information.
#pragma once

#include "bpf/go_records.h"
#include "collector/runtimes/go/table.h"

// A goroutine's states, as the runtime has always numbered them.
enum go_status {
    GO_IDLE,
    GO_RUNNABLE,
    GO_RUNNING,
    GO_SYSCALL,
    GO_WAITING,
    GO_DEAD = 6,
    GO_COPYING_STACK = 8,
    GO_PREEMPTED,
    GO_DEAD_EXTRA = 11, // one that is kept for calls from C
};

// Offsets of fields, by the runtime's names for them.
struct go_layout {
    unsigned g_size, g_status, g_goid, g_gopc, g_startpc, g_waiting, g_param, g_sched_bp;
    unsigned m_curg, sudog_c, timer_when;
    uint64_t allgs; // the address of the slice of all goroutines, or 0
};

// What it means that a probe was hit.
enum go_event {
    GO_EVENT_NONE,
    GO_EVENT_SPAWN,
    GO_EVENT_RUN,
    GO_EVENT_YIELD,
    GO_EVENT_PARK,
    GO_EVENT_WAKE,
    GO_EVENT_EXIT,
    GO_EVENT_PAUSE, // it keeps its thread, and does the runtime's work there
    GO_EVENT_RESUME,
    GO_EVENT_STACK_SCAN,
    GO_EVENT_STOP_WORLD,
    GO_EVENT_START_WORLD,
    GO_EVENT_TIMER,
    GO_EVENT_SEMAPHORE,
    GO_EVENT_POLL,
    GO_EVENT_GROUP_DONE,
    GO_EVENT_GROUP_WAIT,
};

struct go_program {
    struct module *module;
    struct go_table *table;
    struct go_layout layout;
    GArray *sites;      // struct probe_site elements
    GHashTable *events; // address of a site -> enum go_event
    GHashTable *stacks; // hash of its addresses -> struct go_stack
    GHashTable *names;  // hash of a goroutine's origin -> its name
};

// NULL, and a reason, if the binary is not laid out in a known way.
struct go_program *go_program_new(struct module *module, const char **reason);
void go_program_free(struct go_program *program);

// In layout.c.
bool go_layout_read(const struct go_table *table, struct go_layout *layout);

// In naming.c. Addresses are the binary's own; any may be 0.
struct go_origin {
    uint64_t function;       // where the goroutine starts
    uint64_t spawned_at;     // the return address of its `go` statement
    uint64_t spawner_called; // the return address of the function that holds that statement
    uint64_t captured[2];    // the first words of its closure, if those are functions
    uint64_t called;         // the function that it has been seen to call
};
#define GO_MAIN "main.main"
// Lives as long as the program.
const char *go_goroutine_name(struct go_program *program, const struct go_origin *origin);
// The function that the outermost one on a goroutine's whole stack has called, or 0.
uint64_t go_called_first(const struct go_program *program, const uint64_t *addresses, size_t depth);
bool go_is_coroutine(const struct go_program *program, uint64_t function);
