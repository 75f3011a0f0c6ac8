// The collector, with stand-ins for the kernel side, the broker and the traced process.
// meson.build has the linker put those in place of the real ones.
#pragma once

#include "collector/locks/counters.h"
#include "collector/runtimes/task_table.h"
#include "collector/translate.h"

// Threads are known by 1, 2 and so on. No real process has such a pid.
enum { THREADS = 3, FIRST_PID = 5000000, PROGRAM_FILE = 1, PROGRAM_AT = 0x10000 };

struct machine {
    struct fixture *fixture; // NULL if there is no trace
    struct host *host;
    struct translator *translator;
    struct lock_counts *counts;
    struct counters *counters; // as a process sees them; NULL unless asked for, and possible
    uint64_t now_ns;
};

// What any process has at address 0. The bytes are not copied.
void set_process_memory(const char *bytes, size_t size);

// Launches the specimen as /node, with THREADS threads that are running. Set its memory first.
struct machine *machine_start(bool counts_locks);
// Gives the record the next time, and translates it.
void machine_send(struct machine *machine, struct record *record);
// Whatever one process has said, the capture of all the others must not be lost.
void machine_finish(struct machine *machine);

// A process whose tasks and stacks get numbers, but go into no trace.
typedef struct unrecorded {
    struct host *host;
    struct files *files;
    struct task_sink sink;
    struct tasks *tasks;
} unrecorded_t;

struct unrecorded *unrecorded_new(void);
void unrecorded_free(struct unrecorded *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unrecorded_t, unrecorded_free)
