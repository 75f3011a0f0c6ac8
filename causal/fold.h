// Folds a critical path and its branches into a graph small enough to read.
//
// The path's boxes form one chain, in causal order, and share out its time exactly. Each side box
// leaves that chain before it rejoins it, so the result is a DAG.
#pragma once

#include "causal/branches.h"
#include "causal/tally.h"

enum { MAX_BOXES = 40, OPEN_FAN_OUT = 8, LONGEST_KEPT = 12 };

enum box_kind {
    BOX_STEP,   // one actor's unbroken stay on the path
    BOX_REPEAT, // alike stays, summed
    BOX_OTHER,  // small parts, summed
    BOX_PART,   // a stretch of a repeat that is being unfolded
    BOX_BRANCH,
    BOX_GROUP, // alike branches
};

// A stay or a branch that a box counts.
struct member {
    uint32_t actor;
    int64_t start, end;
};

struct box {
    enum box_kind kind;
    bool critical;
    char *name;
    uint32_t actor;     // 0 if there are several
    GHashTable *actors; // the set of them
    uint32_t via;
    int64_t count;
    int64_t start, end;
    int64_t shortest, longest;           // of what it counts
    struct member members[LONGEST_KEPT]; // the longest of those, longest first
    int64_t steps;
    struct tally tally;
    enum link link; // how the path gets here, or how a side box rejoins it
    bool inferred_link;
    int fork_box, join_box; // side boxes; -1 for none
    int64_t slack;          // the least of its branches'; -1 for none
    GPtrArray *branches;    // side boxes: struct branch
};

struct fold {
    const struct path *path;
    GPtrArray *boxes; // the path's first
    size_t critical_count;
    GArray *branches;
    struct spool *branch_steps;
};

// With `unfold`, repeats are split into stretches, and a single stay into its steps.
struct fold *fold_path(struct analysis *analysis, const struct path *path, bool unfold);
void fold_free(struct fold *fold);

static inline const struct step *branch_step(const struct fold *fold, const struct branch *branch,
                                             size_t index)
{
    return spool_at(fold->branch_steps, branch->first_step + index);
}

// For fold.c and fold_sides.c.
struct box *fold_add_box(struct fold *fold, enum box_kind kind);
void box_count(struct box *box, struct catalog *names, uint32_t actor, int64_t start, int64_t end);
void fold_sides(struct analysis *analysis, struct fold *fold, const uint8_t *box_of_step);
// A name without the number at its end: `worker-12` gives `worker-`.
char *name_stem(const char *name);

typedef struct fold fold_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fold_t, fold_free)
