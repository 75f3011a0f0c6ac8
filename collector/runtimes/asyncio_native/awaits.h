// Where a task is suspended, and what it waits for there.
#pragma once

#include "collector/runtimes/asyncio_native/observer.h"

void note_suspension(struct thread *thread, object *task, uint64_t ts);
void stacks_clear(struct stacks *stacks);

static inline bool is_task(const struct known *known, object *value)
{
    return is_instance(value, known->task) || is_instance(value, known->python_task);
}

// Whether to await it is to wait for other tasks.
static inline bool is_joinable(const struct known *known, object *future)
{
    return type_of(future) != known->future &&
           (is_task(known, future) || is_instance(future, known->gathering_future));
}
