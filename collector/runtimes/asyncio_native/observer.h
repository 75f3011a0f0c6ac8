// What the extension keeps for each interpreter, and for each of its threads.
#pragma once

#include "collector/runtimes/asyncio_marks.h"
#include "collector/runtimes/asyncio_native/objects.h"
#include "collector/runtimes/mark_writer.h"

// clang-format off
#define NAMES(X)                                                                                 \
    X(__name__) X(__qualname__) X(__self__) X(_args) X(_callback) X(_children)                   \
    X(_coro) X(_fut_waiter) X(_name) X(_parent_task) X(_state) X(_when) X(address) X(ag_await)   \
    X(ag_frame) X(co_filename) X(co_qualname) X(cr_await) X(cr_frame) X(f_globals) X(f_lasti)    \
    X(f_locals) X(gi_frame) X(gi_yieldfrom) X(main) X(self)

// asyncio_hooks.py supplies these.
#define KNOWN(X)                                                                                 \
    X(async_generator) X(code) X(coroutine) X(current_task) X(future) X(future_iterator)         \
    X(gathering_future) X(generator) X(group_callback) X(method) X(python_step) X(python_task)   \
    X(python_wakeup) X(root_callback) X(running_loop) X(standard_library) X(task) X(task_name)   \
    X(timer_handle)
// clang-format on

#define X(name) object *name;
struct names {
    NAMES(X)
    object *function; // __func__, which means something else in C
};
struct known {
    KNOWN(X)
};
#undef X

// The module's state. Every stand-in holds the module, so this outlasts their calls.
struct observer {
    // References, up to `frames`.
    struct names names;
    struct known known;
    struct weak_map announced; // the live tasks and jobs that the recorder knows
    struct weak_map origins;   // a scheduled handle -> its struct origin, as bytes
    object *stand_in_type;
    object *thread_key; // in a thread state's dictionary
    object *step_type;  // of the callback for a native task's step, once one has been seen

    struct frame_layout frames; // its root is an offset in a thread state, or 0
    void *wakeup_function;      // a native task's, once one has been seen
};

// Why a callback was scheduled.
struct origin {
    enum wake_kind kind;
    uint64_t ts;    // 0 if nothing scheduled it: the loop found a descriptor ready
    uint64_t value; // as wake_kind has it
};

// What a thread is running: a task's step, a plain callback or neither.
struct activity {
    const void *task; // only ever compared
    bool is_callback;
    struct origin origin;
};

// The await stacks that a thread's marks have defined: a hash table.
struct stacks {
    struct known_stack *slots;
    uint32_t capacity, count;
};

struct thread {
    struct mark_writer writer;
    struct observer *observer;
    unsigned long owner, tid;
    struct activity activity;
    uint64_t idle_since; // when a callback last began, or anything last ended
    object *eager;       // a task that started inside this callback -> when that was seen; or NULL
    struct stacks stacks;
};

// Borrowed from the thread state. NULL if there is no memory.
struct thread *this_thread(struct observer *observer);
// In the child of a fork.
void thread_restart(struct thread *thread);

static inline void note(struct thread *thread, struct mark mark)
{
    mark_writer_append(&thread->writer, &mark);
}

// No call into Python may come between a text and its mark: a finaliser could write others.
void note_with_text(struct thread *thread, struct mark mark, const char *text);

static inline uint64_t key_of(const void *value)
{
    return (uintptr_t)value;
}
