// An open, finished trace, and the subjects that can be asked about in it.
#pragma once

#include "causal/path.h"
#include "store/catalog.h"

struct analysis {
    struct db *db;
    struct catalog *names;
    struct span_cursor *spans;
    char *path;    // of the finished trace
    char *source;  // the file that was asked for
    char *scratch; // a folder to remove on closing, or NULL
};

// An unfinished trace is finished in a temporary file; the original is not touched.
struct analysis *analysis_open(const char *path, GError **error);
// Takes over `trace`.
struct analysis *analysis_new(struct db *trace);
void analysis_close(struct analysis *analysis);

// Removes a folder and the files in it.
void remove_folder(const char *folder);

// As the user gave it; any part may be NULL. Without `actor`, the times cut the default subject.
struct subject_choice {
    const char *actor, *from, *to;
    const char *request; // as request_choose() takes it; instead of `actor`
};

bool subject_choose(struct analysis *analysis, struct subject_choice choice,
                    struct subject *subject, GError **error);
// Saves later readers a search through every actor.
void subject_store_whole(struct analysis *analysis);
bool subject_is_default(struct analysis *analysis, struct subject subject);
// A phrase such as "make -j4" or "thread worker (tid 12) from 1.00 s to 2.00 s".
char *subject_label(struct analysis *analysis, struct subject subject);

// The subject's path, with each running step's sampled stacks.
struct path *analysis_path(struct analysis *analysis, struct subject subject);

typedef struct analysis analysis_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(analysis_t, analysis_close)
