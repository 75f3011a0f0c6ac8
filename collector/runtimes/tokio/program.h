// What is known about one binary that has Tokio in it. None of it needs symbols, except for names.
//
// Stripping leaves the source paths that panics print, so a function is recognised by the files
// that it can panic in. Those are its traits.
#pragma once

#include "bpf/tokio_records.h"
#include "collector/runtimes/tokio/binary.h"

enum trait {
    TRAIT_TASK_STATE = 1 << 0,
    TRAIT_TASK = 1 << 1, // the rest of the task harness
    TRAIT_BLOCKING = 1 << 2,
    TRAIT_SCHEDULER = 1 << 3,
    TRAIT_TIME = 1 << 4,
    TRAIT_IO_DRIVER = 1 << 5,
    TRAIT_SEMAPHORE = 1 << 6,
    TRAIT_WAKE_LIST = 1 << 7,
    TRAIT_WORKER_LOOP = 1 << 8,
    TRAIT_ELSEWHERE = 1 << 9, // code that is neither the runtime's nor the standard library's
    TRAIT_CHANNEL = 1 << 10,  // comes with ELSEWHERE
    TRAIT_OWN_CODE = 1 << 11, // not Tokio's at all; comes with ELSEWHERE
    TRAIT_THREAD_PARK = 1 << 12,
    // These are known by the text of a panic. See landmarks.c.
    TRAIT_SETS_TIMER = 1 << 13,
    TRAIT_ENTERS = 1 << 14,
    TRAIT_LEAVES = 1 << 15,
    TRAIT_TAKES_DRIVER = 1 << 16,
    TRAIT_PARKS = 1 << 17,
    TRAIT_UNPARKS = 1 << 18,
    TRAIT_RESUMED_LATE = 1 << 19,
};

struct function {
    unsigned traits;
    GArray *callees; // uint64_t elements
};

struct task_type {
    uint64_t vtable;
    char *future, *name; // both made on demand
    bool examined, worker;
};

// Who delivers a wakeup.
enum waker { WAKER_OTHER, WAKER_TIMER, WAKER_IO, WAKER_SEMAPHORE, WAKER_TASK_END, WAKER_SCHEDULER };

struct program {
    struct module *module;
    struct binary *binary;
    GArray *sites;             // struct probe_site elements
    GHashTable *types;         // vtable -> struct task_type
    GHashTable *wakers;        // the vtables of tasks' wakers
    GHashTable *referrers;     // function -> some of its traits, from a scan of all the code
    GHashTable *functions;     // function -> struct function, as they are needed
    GHashTable *return_sites;  // address -> how to unwind it, and which waker it belongs to
    GHashTable *texts;         // address of a panic's text -> its trait
    GHashTable *arc_wakers;    // the vtables of wakers that count references as an Arc does
    GHashTable *timer_fields;  // probe -> how far a timer's state is from the address it sends
    GHashTable *spawns;        // set of (a spawn's site, the vtable of the task that it builds)
    GHashTable *root_names;    // probe -> name, as they are needed
    uint64_t not_deadlines[2]; // bit N: word N beside a timer has been seen to hold something else
};

// NULL, and a reason, if the binary is not laid out in a known way.
struct program *program_new(struct module *module, const char **reason);
void program_free(struct program *program);

const struct function *program_function(struct program *program, uint64_t address);
uint64_t program_slot(const struct program *program, const struct task_type *type, unsigned slot);

// In sites.c. Returns why there are too few, or NULL.
const char *program_find_sites(struct program *program);
// In landmarks.c.
void program_find_texts(struct program *program);
// In wakers.c.
enum waker program_waker(struct program *program, const struct tokio_stack_record *wake,
                         uint64_t bias);
// Whether the permits are room in a channel, rather than a lock.
bool program_grants_room(struct program *program, const struct tokio_stack_record *grant,
                         uint64_t bias);
// In task_types.c. A worker is the blocking task that runs a scheduler's thread.
bool task_type_is_worker(struct program *program, struct task_type *type);
const char *task_type_name(struct program *program, struct task_type *type);
// The name of the future that block_on polls just after `site`.
const char *root_name(struct program *program, uint64_t site);
