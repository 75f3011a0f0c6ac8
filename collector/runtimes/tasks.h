// What adapters say about tasks, turned into the trace's events.
//
// A task is known by a key of the adapter's choice, such as its address, which may be reused once
// the task has ended. Calls may come late or out of order across threads, since each has its time.
#pragma once

#include "collector/module.h"
#include "store/writer.h"

struct tasks;

struct traced_process {
    uint32_t pid;
    bool attached; // it was running before the capture, so it has no module and had no hold
    struct tasks *tasks;
};

// When something happened, and on which thread.
struct moment {
    int64_t ts; // as the trace counts it
    uint32_t thread;
    uint32_t stack; // the thread's native stack, if the record had one
    uint16_t cpu;
};

// A time on CLOCK_MONOTONIC as the trace counts it.
int64_t tasks_time(const struct tasks *tasks, uint64_t monotonic_ns);

// The task's actor, or 0 if it is unknown or has ended.
uint32_t task_find(struct tasks *tasks, uint64_t key);
// A new task, ready to run, spawned by whatever the thread is running. Returns its actor.
// With no thread, such as when a timer starts it, nothing is known of what came before it.
uint32_t task_spawn(struct tasks *tasks, struct moment at, uint64_t key, const char *name);
// The same, for an unused key, told when the thread may since have gone on to other tasks.
uint32_t task_spawn_of(struct tasks *tasks, struct moment at, uint64_t key, const char *name,
                       uint32_t parent);
// A task whose spawn was not seen.
uint32_t task_discover(struct tasks *tasks, uint64_t key, const char *name);
void task_rename(struct tasks *tasks, uint32_t task, const char *name);
void task_set_parent(struct tasks *tasks, uint32_t task, uint32_t parent);

// The thread begins to poll the task. Polls may nest.
void task_run(struct tasks *tasks, struct moment at, uint32_t task);

// The task that a thread is polling, or 0.
uint32_t tasks_polled_by(struct tasks *tasks, uint32_t thread);

// Any part may be 0 where it is not known. A wakeup may add what its suspension did not know.
struct awaited {
    enum cause cause; // QUEUE: it yields, and stays ready
    uint32_t resource;
    bool for_room; // in a full queue: its waker is a consumer
};

// The poll is over and the task is not done. `stack` is where it is suspended.
void task_suspend(struct tasks *tasks, struct moment at, uint32_t task, struct awaited awaited,
                  uint32_t stack);
// It was woken to take the lock, and another got there first.
void task_suspend_again(struct tasks *tasks, struct moment at, uint32_t task, struct awaited lock,
                        uint32_t stack);
// A task that was suspended before it was discovered. Anything earlier that is seen of it wins.
void task_found_waiting(struct tasks *tasks, int64_t ts, uint32_t task, struct awaited awaited,
                        uint32_t stack);
// With CONTEXT_THREAD the waker is whatever the thread is running. CONTEXT_TIMER takes the time
// it was due, or 0. With CONTEXT_DRIVER, the task's next read tells who the sender was.
void task_wake(struct tasks *tasks, struct moment at, uint32_t task, enum context context,
               struct awaited awaited, int64_t due);
// What the thread is running is only the likeliest waker, so the edge is inferred.
void task_wake_likely(struct tasks *tasks, struct moment at, uint32_t task);
// It ends any poll in progress, and frees the key.
void task_end(struct tasks *tasks, struct moment at, uint64_t key);
// The process is ending. Unless a task called exit, the run's path ends in this one.
void task_stands_for_process(struct tasks *tasks, uint32_t task);

// Whatever the thread is running takes the result of the actor `child`, whether or not it had to
// wait. With `awaited`, it was doing nothing else meanwhile, as in block_on.
void task_join(struct tasks *tasks, struct moment at, uint32_t child, bool awaited);
// Whatever the thread is running adds an item to a queue, or takes the oldest.
void task_send(struct tasks *tasks, struct moment at, uint32_t queue, enum cause cause,
               bool was_empty);
void task_consume(struct tasks *tasks, struct moment at, uint32_t queue, enum cause cause);

struct task_message {
    uint32_t channel; // from one sender to one receiver
    uint32_t answers; // for a reply, the channel of its call
    uint32_t woken;   // the receiver, if this ended its wait
    bool is_call;     // its sender waits for a reply
};

// A message went from whatever one thread was running to whatever another was.
void task_pass_message(struct tasks *tasks, struct moment sent, struct moment taken,
                       struct task_message message);

// For a task that can await several timers at once. The one that the thread is polling sets a
// timer, or finds as its poll begins that one has fired.
void task_set_timer(struct tasks *tasks, struct moment at, uint64_t address);
void task_take_timer(struct tasks *tasks, struct moment at, uint64_t address, int64_t due);
void task_acquire(struct tasks *tasks, struct moment at, uint32_t lock);
void task_release(struct tasks *tasks, struct moment at, uint32_t lock);

// A request, known by a key until it ends.
void request_begin(struct tasks *tasks, struct moment at, uint64_t key, const char *name);
void request_end(struct tasks *tasks, struct moment at, uint64_t key);

// A lock, queue or the like, interned by its key.
uint32_t tasks_resource(struct tasks *tasks, uint64_t key, const char *name);
// As `locks.type` shows it.
void tasks_set_lock_type(struct tasks *tasks, uint32_t lock, const char *type);
// Or 0.
uint32_t tasks_known_resource(struct tasks *tasks, uint64_t key);
// The stack that has `frame` on top of the stack `caller`, which may be 0. Interned.
uint32_t tasks_stack(struct tasks *tasks, uint32_t caller, const struct frame *frame);
