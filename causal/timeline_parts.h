// What the timeline's files share.
#pragma once

#include "causal/timeline.h"
#include "store/tracks.h"

struct lane {
    int64_t start, end;
    uint32_t actor; // of a process: its first, which names it
    uint32_t pid;
    uint32_t first_thread, thread_count; // of a process, in `threads`
    bool is_process, is_task;
};

struct path_block {
    int64_t start;
    GBytes *phases;
};

struct roster {
    GArray *lanes;                // struct lane, in the order shown
    GArray *threads;              // struct lane, by process
    const struct lane **by_actor; // in `lanes`, or NULL
    uint32_t actor_end;           // beyond the id of every actor that has a lane
};

struct timeline {
    struct subject subject;
    struct roster *roster;
    GArray *path;          // struct path_block, in order; it may overhang the subject
    GPtrArray *path_lanes; // the roster's lanes that are shown before the others
    bool *on_path;         // by actor: whether it is one of those
};

static inline struct phases path_phases(const struct timeline *timeline, size_t index)
{
    const struct path_block *block = &g_array_index(timeline->path, struct path_block, index);
    size_t size;
    const void *bytes = g_bytes_get_data(block->phases, &size);
    return phases_of(block->start, bytes, size);
}

// timeline_cells.c

enum { CELL_ON_PATH = STATE_COUNT, CELL_COLUMNS };

struct cell {
    int64_t ns[CELL_COLUMNS]; // by enum state, and then the time on the path
};

struct grid {
    int64_t start, end, cell_ns; // the last cell may be short
    unsigned count;
};

// One actor's unbroken time on the path.
struct stay {
    int64_t start, end;
    uint32_t actor;
};

enum { MAX_STAYS = 1000 };

// Adds the actor's states to the cells. Returns how many phases that took.
size_t paint_actor(struct db *db, const struct grid *grid, uint32_t actor, struct cell *cells);

// Adds the path's states to `cells`, and its time to those of `by_actor` that are not NULL.
// Returns its stays within the grid, or NULL if there are more than MAX_STAYS.
GArray *paint_path(const struct timeline *timeline, const struct grid *grid, struct cell *cells,
                   struct cell *const *by_actor);
