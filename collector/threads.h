// The translator's state, shared by its parts.
#pragma once

#include "collector/files.h"
#include "collector/locks/gil.h"
#include "collector/locks/locks.h"
#include "collector/overhead.h"
#include "collector/stacks.h"
#include "collector/translate.h"
#include "store/id_map.h"

// Reference-counted by its threads.
struct process {
    uint32_t pid;
    struct address_space *space;
    char name[17]; // its main thread's
    uint32_t main_actor;
    bool main_has_exited;
    uint32_t ending_actor; // the thread that ended it
    unsigned threads;      // that have not begun to exit
    bool launched;
    struct gil gil;
};

// What the collector still needs to know about a wait when its wakeup comes.
struct wait {
    enum cause cause;
    uint32_t flags; // the event's
    enum file_type file_type;
    bool is_interruptible;
    uint32_t resource;
};

// A wakeup, with what was known of its waker at the time.
struct wakeup {
    struct wake_record record;
    struct event event;
    uint32_t channel; // the resource that the waker was reading or writing
    uint32_t ended;   // if the waker is exiting, a resource that names it or its process
    uint32_t ender;   // the actor that ended the waker's process
    bool by_sibling;  // the waker is in the same process
};

struct thread {
    uint32_t actor;
    uint32_t pid, tid;
    enum actor_role role;
    struct process *process; // traced threads only
    char name[17];
    struct wait wait; // its cause is CAUSE_NONE unless the thread is blocked
    // A wakeup can overtake the switch that says what the wait is on. Its actor is 0 for none.
    struct wakeup early_wakeup;
    uint32_t sending_to, woken_through; // resources: of its last send, and of its last waker's
    bool poll_is_explained;
    struct record resumed; // the switch that ended its last wait
    uint32_t new_child;    // forked since it last stopped
    uint32_t thread_resource, process_resource;
    struct lock_watch watch;
    // From the records that come just before a switch.
    __u64 kernel_stack[MAX_KERNEL_FRAMES];
    char *path_argument;
    uint32_t interpreted_stack; // also before a sample
};

struct translator {
    struct writer *writer;
    struct modules modules;
    struct stacks *stacks;
    struct files *files;
    struct host *host;
    struct locks *locks;
    struct overhead *overhead;
    uint64_t start_ns, reached_ns, end_ns;
    bool launching, counters_failed;
    size_t live_threads, launched_threads;
    GHashTable *threads;   // the kernel side's key -> struct thread
    GHashTable *processes; // pid -> struct process, while it has threads
    GHashTable *unreaped;  // (parent, its pid for the child) -> the actor that ended that process
    GHashTable *copies;    // ticket -> stack
    uint32_t unseen_actor; // stands for outsiders whose switches were not recorded
    uint32_t calls[MAX_SYSCALLS];
};

// translate.c

// An event with the record's time and CPU.
struct event event_at(const struct translator *translator, const struct record *record,
                      enum event_kind kind, uint32_t actor);
// Records when the trace began, by the wall clock and by the monotonic one.
void store_start_time(struct translator *translator);
// The stack that a record refers to.
uint32_t stack_of(struct translator *translator, const struct record *record);

// threads.c

struct thread *thread_of(struct translator *translator, uint64_t key);
// NULL also for one that is not traced.
struct thread *traced_thread(struct translator *translator, uint64_t key);
void thread_free(void *thread);
void process_release(void *process);
void on_thread_record(struct translator *translator, const struct thread_record *record);
void on_fork_record(struct translator *translator, const struct thread_record *record);
void on_exec_record(struct translator *translator, const struct exec_record *record);
void on_rename_record(struct translator *translator, const struct thread_record *record);
void on_exit_group_record(struct translator *translator, const struct record *record);
void on_exit_record(struct translator *translator, const struct transfer_record *record);
void on_reap_record(struct translator *translator, const struct transfer_record *record);
void on_mapping_record(struct translator *translator, const struct mapping_record *record);
void forget_thread(struct translator *translator, uint64_t key);

// waits.c

void on_switch_record(struct translator *translator, const struct switch_record *record);
void on_snapshot_record(struct translator *translator, const struct snapshot_record *record);

// wakeups.c

void on_wake_record(struct translator *translator, const struct wake_record *record);
// To its siblings an exiting thread is itself; to anyone else, it is its process.
uint32_t name_of_ended(struct translator *translator, struct thread *thread, bool to_sibling);
// Called at each of the thread's switches, once `wait` is up to date.
void deliver_early_wakeup(struct translator *translator, struct thread *thread);
void on_polled_record(struct translator *translator, const struct transfer_record *record);
