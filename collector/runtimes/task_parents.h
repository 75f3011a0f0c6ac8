// For an adapter that learns of a spawn when the thread may since have gone on to other tasks.
#pragma once

#include "collector/runtimes/tasks.h"

// As task_spawn(), for a key that is not in use.
uint32_t task_spawn_of(struct tasks *tasks, struct moment at, uint64_t key, const char *name,
                       uint32_t parent);
void task_set_parent(struct tasks *tasks, uint32_t task, uint32_t parent);
