// The words that every source of events translates into, and that the reconstructor reads.
// The numbers are stored in traces: append to a list, never reorder it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CAUSES(X)                                                                          \
    X(NONE, "none", "Not waiting")                                                         \
    X(TIMER, "timer", "A sleep or a timeout")                                              \
    X(LOCK, "lock", "A mutex, read-write lock or file lock")                               \
    X(CONDITION, "condition", "A condition variable, barrier, channel or parked thread")   \
    X(JOIN, "join", "The end of a thread, task or child process")                          \
    X(PIPE, "pipe", "Data from a pipe, or room in it")                                     \
    X(SOCKET, "socket", "Data or a connection from a socket, or room in it")               \
    X(DISK, "disk", "Storage")                                                             \
    X(SIGNAL, "signal", "A signal, or being stopped by one")                               \
    X(CPU, "cpu", "A CPU to run on")                                                       \
    X(QUEUE, "queue", "A worker, or a reader busy with other things")                      \
    X(FUTEX, "futex", "A semaphore, or a futex whose purpose the stack does not reveal")   \
    X(POLL, "poll", "epoll, poll or select, where no ready descriptor was seen")           \
    X(IO_URING, "io_uring", "An io_uring completion")                                      \
    X(PAGE_FAULT, "page_fault", "A page of memory")                                        \
    X(EVENT, "event", "An eventfd, inotify or similar descriptor")                         \
    X(DEVICE, "device", "A terminal or another character device")                          \
    X(SPAWN, "spawn", "A vfork child, until it calls exec")                                \
    X(KERNEL, "kernel", "Something else in the kernel; the stack has the kernel's frames") \
    X(UNKNOWN, "unknown", "Events were lost, or the wait was not seen")                    \
    X(FUTURE, "future", "A result that a task awaits, of no more particular kind")         \
    X(GC, "gc", "A garbage collector, or another pause of the whole runtime")              \
    X(THROTTLED, "throttled", "The next period of its cgroup's CPU quota")

#define CONTEXTS(X)                                                \
    X(NONE, "none", "No wakeup was seen")                          \
    X(THREAD, "thread", "A thread or task, by its own action")     \
    X(TIMER, "timer", "A timer expired")                           \
    X(INTERRUPT, "interrupt", "A hardware interrupt")              \
    X(SOFTIRQ, "softirq", "A softirq, such as network receive")    \
    X(KERNEL_THREAD, "kernel_thread", "A kernel thread or worker") \
    X(DRIVER, "driver", "An async runtime's I/O driver")

enum cause {
#define X(name, word, meaning) CAUSE_##name,
    CAUSES(X)
#undef X
        CAUSE_COUNT
};

// Every context but THREAD is a courier: it delivers a wakeup and is never its cause.
enum context {
#define X(name, word, meaning) CONTEXT_##name,
    CONTEXTS(X)
#undef X
        CONTEXT_COUNT
};

// The name of the lock that an interpreter's threads need in order to run at all.
#define INTERPRETER_LOCK "GIL"

enum state { STATE_RUNNING, STATE_READY, STATE_WAITING, STATE_UNKNOWN, STATE_COUNT };

const char *cause_word(enum cause cause);
const char *context_word(enum context context);
const char *state_word(enum state state);

// For each kind, the fields of `struct event` that it uses besides `ts` and `actor`.
enum event_kind {
    // `actor` is born, ready to run. other: its spawner. stack: the spawner's.
    EVENT_SPAWN,
    // A thread gets `cpu`, or a task is polled. other: the CPU's last thread, or the task's thread.
    EVENT_RUN,
    // `actor` stops running. cause: CPU or QUEUE if it stays ready. resource, stack, call.
    // other: the CPU's next thread.
    EVENT_SUSPEND,
    // `actor` may run. context. other, stack: the waker's. cause, resource: what the wait turned
    // out to be on, if more is known now. value: when its timer was due.
    // With SOFTIRQ and FOR_ROOM, `other` must be the reader that made the room, or nobody.
    EVENT_WAKE,
    // The timer that `actor` waits for, or is about to, is due at `value`.
    EVENT_DUE,
    // `actor` begins to write `bytes` to the channel `resource`. value: their position.
    EVENT_SEND,
    // The actor's last send turned out to have `bytes` bytes.
    EVENT_SENT,
    // The channel `resource` has received everything before position `value`. No actor.
    EVENT_ARRIVE,
    // `actor` has read `bytes` from the channel `resource`, up to position `value`; or, with
    // `other`, has joined that actor.
    EVENT_CONSUME,
    // The wait that `actor` just left was on `resource`, with `cause`.
    EVENT_POLLED,
    // `actor` takes or gives up the lock `resource`.
    EVENT_ACQUIRE,
    EVENT_RELEASE,
    // `actor` ends. other: the CPU's next thread.
    EVENT_EXIT,
    // `actor` was running at `stack`.
    EVENT_SAMPLE,
    // `bytes` events were lost from now until `value`. No actor.
    EVENT_GAP,
    // Since `value`, unseen, `cpu` has been held by the outsider `other`, or by nobody. No actor.
    EVENT_TURN,
    // The wait that `actor` began at `value` is now for `other`: its lock's holder, or the actor
    // that it joins; with ANY, some thread of that process. resource: the lock, if `other` holds
    // all of it; or a name for the one joined.
    EVENT_HELD_BY,
    // Since `value`, `actor` has waited for the kernel's lock `resource`, at `stack`. other: its
    // owner then. cause: LOCK if it may have slept. SNAPSHOT: it still waits.
    EVENT_CONTENDED,
    // An acknowledgement frees what Nagle's algorithm held back on the channel `resource`, from
    // position `value`. bytes: the connection's shortest round trip, in microseconds. No actor.
    EVENT_HELD,
    // Since `value`, the thread `actor` has had `counts`: page faults, and then the perf counters,
    // each of those divided by 2 to the power of `bytes`.
    EVENT_COUNTED,
    EVENT_KIND_COUNT
};

enum event_flag {
    // SUSPEND, WAKE and POLLED
    EVENT_FOR_ROOM = 1 << 0,  // the wait is for room in a full buffer
    EVENT_ANY = 1 << 1,       // any of several things would end the wait
    EVENT_AGAIN = 1 << 2,     // the last wakeup was spurious: this is the same wait
    EVENT_SNAPSHOT = 1 << 3,  // the state at attach; RUN too. Ignored once better is known
    EVENT_BY_SEND = 1 << 4,   // the waker is in the middle of its last send
    EVENT_ON_BEHALF = 1 << 5, // `other` caused this earlier, and may not be running now
    // SEND, SENT and CONSUME
    EVENT_POSITIONED = 1 << 6, // `value` is a 32-bit stream position; otherwise bytes are counted
    EVENT_EMPTY = 1 << 7,      // nothing was queued before this send, or after this read
    EVENT_OPENING = 1 << 8,
    EVENT_CLOSING = 1 << 9,
    EVENT_UNKNOWN_LENGTH = 1 << 10,
    EVENT_SERVER = 1 << 11,  // the actor is at the end that answers requests
    EVENT_AWAITED = 1 << 12, // the actor could do nothing else until this input came
    // SPAWN
    EVENT_TASK = 1 << 13,
    EVENT_JOINABLE = 1 << 14, // it may be joined without any event saying so
    // SUSPEND
    EVENT_IDLE = 1 << 15, // a worker with nothing to do
    // WAKE
    EVENT_INTERRUPTED = 1 << 16, // by a signal: what it waited for has not come
    EVENT_LIKELY = 1 << 17,      // `other` is only the likeliest waker
    // SUSPEND
    EVENT_RETRY = 1 << 24,     // it has not had the lock since it last slept for it
    EVENT_BROADCAST = 1 << 25, // WAKE: its waker asked to wake every waiter
    // SUSPEND and WAKE: its group has no CPU quota left. RUN: its group is the last that had none
    // here.
    EVENT_THROTTLED = 1 << 26,
};

enum { COUNTS_PER_EVENT = 4 };

struct event {
    int64_t ts; // nanoseconds since the trace began
    int64_t value;
    uint32_t actor, other; // 0 for none
    union {
        struct {
            uint32_t resource;
            uint32_t reverse; // SEND: the channel that runs the other way on this connection
            uint32_t stack;
            uint32_t call; // the system call, as an id in _calls
        };
        uint32_t counts[COUNTS_PER_EVENT];
    };
    uint32_t bytes;
    uint32_t flags;
    uint16_t cpu;
    uint8_t kind, cause, context;
};
