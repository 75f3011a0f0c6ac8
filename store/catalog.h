// The names in a trace, read on demand and kept. All text is valid UTF-8 and lives as long as the
// catalog. An id that the trace lacks gives a placeholder, never NULL.
#pragma once

#include "store/writer.h"

struct catalog;

struct actor {
    uint32_t id, pid, tid, parent;
    enum actor_role role;
    bool is_task;
    bool ended;         // rather than outlived the capture
    bool never_stopped; // it was seen, and neither blocked nor was preempted
    char *name;
    char *command, *runtime; // may be NULL
    int64_t start, end;
};

struct named_frame {
    char *function; // `module+0x1234` where there is no symbol
    char *file, *module;
    int line;
    bool inlined, library, named;
};

struct catalog *catalog_new(struct db *trace);
void catalog_free(struct catalog *catalog);

const struct actor *catalog_actor(struct catalog *catalog, uint32_t id);
const struct resource *catalog_resource(struct catalog *catalog, uint32_t id);
// When it last called exec, and so took its name; 0 if it never did.
int64_t catalog_last_exec(struct catalog *catalog, uint32_t actor);
// NULL for 0.
const char *catalog_call(struct catalog *catalog, uint32_t id);

// The stack's struct named_frame pointers, innermost first. The caller frees the array.
GPtrArray *catalog_frames(struct catalog *catalog, uint32_t stack);
// The innermost frame, or NULL.
const struct named_frame *catalog_leaf(struct catalog *catalog, uint32_t stack);
// The frame that a person would look at first: the innermost that is the program's own. Or NULL.
const struct named_frame *catalog_site(struct catalog *catalog, uint32_t stack);
// The innermost of the program's own frames that has a name, or NULL.
const struct named_frame *catalog_named_site(struct catalog *catalog, uint32_t stack);

// `function (file.c:12)`. The caller frees it.
char *frame_label(const struct named_frame *frame);
