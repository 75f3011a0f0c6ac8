// Follows the process or port that this thread is running, and notes what it does.
#pragma once

#include "collector/runtimes/erlang/tracer/shadows.h"

void run_begin(struct shadow *shadow, const struct process *process);
void run_stop(struct env *env, struct shadow *shadow);
// A sensitive process is no longer traced, so it is taken to have ended.
enum ending { EXITS, HALTS, BECOMES_SENSITIVE };
void run_end(struct env *env, struct shadow *shadow, enum ending ending);
// Notes all that the running process has done so far. Returns the time.
uint64_t run_catch_up(void);

void run_send(term sender, term receiver, term message);
// A call of exit/2.
void run_signal(term receiver, term reason);
void run_receive(struct shadow *shadow, const struct process *process, term message);
void run_port(bool begins);
