// Reads where a task is suspended out of a copy of its future, with the types that DWARF describes.
#pragma once

#include "collector/runtimes/tasks.h"

struct async_stacks;

struct async_stacks *async_stacks_new(struct module *module);
void async_stacks_free(struct async_stacks *stacks);

// A type of task is known by the address of its poll function.
// The name of its future, if that is an async function or block; or NULL.
const char *async_future_name(struct async_stacks *stacks, uint64_t poll);
// `task` is the task from its header on. The stack stops at a pointer, at the end of the copy, and
// where several futures are awaited at once. 0 if nothing is known.
uint32_t async_stack(struct async_stacks *stacks, struct tasks *tasks, uint64_t poll,
                     const uint8_t *task, size_t size);
