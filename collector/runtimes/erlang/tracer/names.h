// Names of processes and the frames of their stacks, written as marks.
#pragma once

#include "collector/runtimes/erlang/tracer/emulator.h"

// Each notes the text for the next mark.
// `name` is an atom or {Module, Function, Arity}. Returns false, and notes nothing, if not.
bool note_name(struct env *env, term name);
// `call` is {Module, Function, Arguments}.
void note_spawned_call(struct env *env, term call);

// This thread's number for the stack of a process that is being scheduled out, or 0.
uint32_t note_stack(struct env *env, const struct process *process);
