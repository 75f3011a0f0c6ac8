// Says which lock a wait is for, what type it is, and who holds it.
#pragma once

#include "bpf/lock_records.h"
#include "collector/locks/styles.h"
#include "collector/probes.h"
#include "store/writer.h"

struct translator;
struct thread;
struct lock_counts;

// What a thread is blocked on, kept so that its holder can be looked for again.
struct lock_watch {
    enum { WATCH_NOTHING, WATCH_FUTEX, WATCH_FILE, WATCH_CHILD } kind;
    enum lock_style style;
    struct futex_view view;
    uint64_t object; // the futex's address, the file's inode, or the child's pid
    int64_t since;   // as the trace counts time
    int64_t next_look;
    uint32_t operation;
    uint32_t named_end;          // the resource that names whom a join is for
    uint32_t namespace, own_tid; // the thread's id as it knows it itself
};

// Any thread that has been traced. A lock may still name one that has ended.
struct known_thread {
    uint32_t actor, pid;
    uint64_t key; // the kernel side's; 0 for one that was never seen
};

struct locks {
    GHashTable *threads; // (namespace, own tid) -> struct known_thread
    GHashTable *typed;   // set of resources that are in _lock_facts
    GHashTable *outside; // pid -> the actor that stands for that process
    struct kernel_locks *kernel;
    struct lock_counts *counts; // NULL without --locks all; not owned
};

struct locks *locks_new(struct probes *probes);
void locks_free(struct locks *locks);

// A thread has been born, has been found, or has called exec.
void locks_note_thread(struct translator *translator, struct thread *thread,
                       const struct thread_record *record, bool after_exec);
void on_futex_record(struct translator *translator, const struct futex_record *record);
// For a thread that was asleep on `futex` before the capture.
void locks_view_futex(struct translator *translator, struct thread *thread, uint64_t futex);

// Refines the event's cause, and returns the address of the lock that the futex is part of.
uint64_t locks_identify_futex(struct translator *translator, struct thread *thread,
                              const struct wait_reason *reason, struct event *event);
// Once the event says what any wait is on.
void locks_note_wait(struct translator *translator, struct thread *thread,
                     const struct wait_reason *reason, struct event *event);

// Looks for whom the long waits are for, as things stand now; at the end, for every wait.
void locks_look(struct translator *translator, uint64_t now_ns, bool at_end);

void describe_lock(struct translator *translator, uint32_t resource, const char *type,
                   const char *class);
// The actor that a thread's wait is for, going by its view of the futex; or 0.
uint32_t futex_owner(struct translator *translator, const struct thread *thread);
const struct known_thread *known_thread(const struct locks *locks, const struct thread *asker,
                                        uint32_t own_tid);
bool read_futex_view(int memory, uint64_t futex, struct futex_view *view);
// Writes an EVENT_HELD_BY, unless `owner` is 0.
void report_owner(struct translator *translator, const struct thread *thread, int64_t ts,
                  uint32_t owner, uint32_t flags);
