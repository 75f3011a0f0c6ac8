// What is known about one process's tasks, shared by events.c, roots.c and timers.c.
#pragma once

#include "collector/runtimes/tokio/events.h"
#include "store/id_map.h"

enum phase { PHASE_NEW, PHASE_READY, PHASE_RUNNING, PHASE_WAITING, PHASE_DONE };

// One for each address that has held a task. It outlives the task, whose result is read later.
struct task {
    struct task_type *type; // NULL for a root
    uint64_t key;           // unlike the address, never reused
    uint32_t actor;
    enum phase phase;
    bool awaited;      // its JoinHandle was waiting when it finished
    bool woken;        // while running
    uint32_t thread;   // the last to poll it
    int64_t suspended; // when
    int64_t due;       // of a timer that is about to wake it
};

// The future of a block_on. It is NEW from the entry until its first poll.
struct root {
    struct task task;
    struct root *outer; // with block_in_place, they nest
    uint32_t depth;
    uint64_t waker;
    uint32_t stack; // where this poll left its waker; 0 if in several places
    unsigned clones;
};

struct thread {
    bool is_worker;
    struct task *polled; // the last
    int64_t busy_until;  // the end of its last poll
    struct root *root;   // the innermost
    // A task that has finished stays until it has woken whoever waits for it.
    struct task *finishing;
    struct moment finished;
    uint64_t semaphore; // the last to give permits to a waiter
    bool grants_room;
    // The timers that are about to fire and whose task is not known.
    unsigned other_timers;
    int64_t other_due;
    bool firing;
};

struct events {
    struct tasks *tasks;
    GHashTable *by_address, *threads;
    GHashTable *roots;       // (thread, depth) -> struct root
    GHashTable *root_wakers; // a waker's data -> struct root
    GHashTable *timers;      // address -> who last set it
    GHashTable *fired;       // actor -> the timers that its next poll will find fired
    uint64_t last_key;
    struct {
        uint32_t actor, thread;
        int64_t end;
        bool on_several_threads;
    } last_root; // to end
};

// One record, with everything that it is read against.
struct hit {
    struct events *events;
    struct tasks *tasks;
    const struct mapped_program *mapped;
    struct thread *thread;
    struct moment at;
    const struct tokio_record *record;
    size_t size;
    struct task_type *type;
};

// events.c

// Adds one of zeros if there is none.
void *entry_in(GHashTable *map, uint64_t key, size_t size);
void begin_poll(const struct hit *hit, struct task *task);
void end_poll(const struct hit *hit, struct task *task, bool stays_ready, uint32_t stack);

// roots.c

void on_root_probe(const struct hit *hit, enum tokio_probe probe);
// The thread has gone on to something else, so a root that it was polling is not ready yet.
void suspend_root(const struct hit *hit);
struct task *root_with_waker(const struct hit *hit);
void on_worker_end(const struct hit *hit);

// timers.c

void on_timer_set(const struct hit *hit);
void on_timer_fired(const struct hit *hit);
// As a poll begins.
void take_fired_timers(const struct hit *hit, const struct task *task);
