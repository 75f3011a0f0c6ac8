// Turns the callbacks that a loop schedules and runs into the lives of tasks.
// `argument` is always a callback's first, or NULL.
#pragma once

#include "collector/runtimes/asyncio_native/observer.h"

// The task that this callback takes a step of, as a new reference; or NULL.
object *task_of(struct observer *observer, object *callback);
// What is behind whatever this thread does now. A plain callback inherits it from its scheduler,
// which is how `gather` leads to the task that ended.
struct origin current_cause(struct thread *thread);

void announce(struct thread *thread, object *task, enum mark_kind kind, uint64_t ts, object *name);
void step_scheduled(struct thread *thread, object *loop, object *task, object *argument);
// An eager task takes its first step inside its creator's, where no hook sees it begin.
void look_for_eager_task(struct thread *thread, object *loop);

// Both return what the thread was doing, for activity_end().
struct activity step_begin(struct thread *thread, object *task, object *callback);
struct activity callback_begin(struct thread *thread, object *callback, object *argument,
                               struct origin origin);
// `task` is NULL after a plain callback.
void activity_end(struct thread *thread, object *task, struct activity outer);
