// What Erlang's tracing does not tell, read from the emulator's own structures: whether a process
// waits, until when, where, and what is still in its mailbox. All that depends on their layout is
// here. Nothing else may be called unless emulator_check() has passed.
#pragma once

#include "collector/runtimes/erlang/tracer/terms.h"

struct process;

struct queued {
    const struct queued *next;
    const void *storage;
    term message; // see is_message()
};

struct function {
    term module, name;
    uintptr_t arity;
};

struct code_place {
    const struct function *function; // NULL if the address is not in Erlang code
    uintptr_t unused;
    uint32_t line : 24, file : 8; // both 0 if unknown
    const term *files;
};

// `facts` is what start.script knows about the calling process, to compare the layout with.
bool emulator_check(struct env *env, term facts);
size_t emulator_process_limit(void);
// Takes the tracer's flags off every process and port, at once.
void emulator_stop_tracing(void);

const struct process *traced_process(struct env *env);
bool process_waits(const struct process *process);
// When its `receive` times out, on CLOCK_MONOTONIC; or 0.
uint64_t process_deadline(const struct process *process, uint64_t now);
const void *process_position(const struct process *process);
// Return addresses, innermost first, of a process that is being scheduled out.
size_t process_callers(const struct process *process, const void **callers, size_t most);
term process_dictionary_get(const struct process *process, term key);

// A queue also holds signals and markers.
static inline bool is_message(const struct queued *entry)
{
    return entry->message & 3;
}

// The mailbox has the messages whose arrival has been traced.
const struct queued *mailbox_oldest(const struct process *process);
const struct queued *mailbox_newest(const struct process *process);
// Negative if that cannot be told cheaply just now.
long mailbox_length(const struct process *process);
bool is_arriving(const struct process *process, term message);

struct code_place code_place_of(const void *address);
// Or NULL.
const struct function *function_of_fun(term fun);
term registered_as(term name);
term own_node(void);
