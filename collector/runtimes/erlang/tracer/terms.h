// Erlang's terms, read in place. The tags are those of OTP 25 on a 64-bit machine.
#pragma once

#include "collector/runtimes/erlang/tracer/nif.h"

// clang-format off
#define ATOMS(X)                                                                                \
    X(trace, "trace") X(trace_status, "trace_status") X(discard, "discard") X(remove, "remove") \
    X(in, "in") X(out, "out") X(send, "send") X(receive, "receive") X(spawned, "spawned")       \
    X(exit, "exit") X(register_, "register") X(call, "call") X(extra, "extra")                  \
    X(timeout, "timeout") X(down, "DOWN") X(exit_signal, "EXIT") X(socket, "$socket")           \
    X(select, "select") X(initial_call, "$initial_call") X(erlang, "erlang") X(apply, "apply")  \
    X(halt, "halt") X(process_flag, "process_flag") X(send_after, "send_after")                 \
    X(start_timer, "start_timer") X(abs, "abs") X(true_, "true") X(normal, "normal")
// clang-format on

extern struct atoms {
#define X(name, text) term name;
    ATOMS(X)
#undef X
} atoms;

void atoms_init(struct env *env);

static inline bool is_pid(term value)
{
    return (value & 0xf) == 0x3;
}

static inline bool is_port(term value)
{
    return (value & 0xf) == 0x7;
}

static inline bool is_atom(term value)
{
    return (value & 0x3f) == 0xb;
}

static inline bool is_cons(term value)
{
    return (value & 3) == 1;
}

static inline bool is_boxed(term value)
{
    return (value & 3) == 2;
}

// A list cell's head and tail, or a boxed term's header and what follows it.
static inline const term *words_of(term value)
{
    return (const term *)(value & ~(term)7);
}

// 0 for anything but a tuple.
static inline size_t tuple_size(term value)
{
    return is_boxed(value) && !(*words_of(value) & 0x3f) ? *words_of(value) >> 6 : 0;
}

// Both count from 1, and give 0 if there is no such element.
term tuple_element(term tuple, size_t place);
term list_element(term list, size_t place);

// The process that an alias stands for, or 0.
term alias_owner(term reference);

// What the first few parts of a message show. A copy of it shows the same.
struct glance {
    uint64_t digest;
    uint64_t reference; // a digest of the first, or 0
    term pid;           // the last before that reference, or 0
};

struct glance glance_at(term message);
