// The host's side of tasks.h.
#pragma once

#include "collector/runtimes/tasks.h"

// Where every process's tasks are written.
struct task_sink {
    struct writer *writer;
    const uint64_t *start_ns;
    GHashTable *frames; // text of a frame -> address
    uint32_t module;
};

void task_sink_init(struct task_sink *sink, struct writer *writer, const uint64_t *start_ns);
void task_sink_clear(struct task_sink *sink);

struct tasks *tasks_new(struct task_sink *sink, uint32_t pid, const char *runtime);
// The thread has called exit. If a task did that, the path of the whole run leads into that task.
void tasks_exit(struct tasks *tasks, struct moment at);
void tasks_end_all(struct tasks *tasks, int64_t ts);
void tasks_free(struct tasks *tasks);
