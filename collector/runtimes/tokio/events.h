// Turns what the probes saw in one process into the events of its tasks.
#pragma once

#include "collector/runtimes/tokio/async_stacks.h"
#include "collector/runtimes/tokio/program.h"

struct mapped_program {
    struct program *program;
    struct async_stacks *stacks; // or NULL
    uint64_t bias;
};

struct events;

struct events *events_new(struct tasks *tasks);
void events_free(struct events *events);
void events_add(struct events *events, const struct mapped_program *mapped, struct moment at,
                const struct tokio_record *record, size_t size);
