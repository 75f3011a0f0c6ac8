// Long work says what it is doing and how far it is. Only a thread that has a watcher is heard.
#pragma once

#include <glib.h>
#include <stdint.h>

// A stretch of work. The innermost one is the one that is told of.
struct phase {
    struct phase *outer;
    const char *doing; // such as "walking the path"
    double done;       // from 0 to 1; negative if that is not known
};

// `watch` is called very often, and with NULL when the outermost phase ends.
void progress_watch(void (*watch)(const struct phase *phase));

void phase_begin(struct phase *phase, const char *doing);
void phase_end(struct phase *phase);

// Begins a phase that lasts until the end of the block.
#define PHASE(doing)                                            \
    __attribute__((cleanup(phase_end))) struct phase own_phase; \
    phase_begin(&own_phase, doing)

// How far the innermost phase is.
void progress_at(int64_t done, int64_t total);
// It is still going on.
void progress_tick(void);
