// Users' SQL: one statement that can only read this trace.
#pragma once

#include "store/db.h"

// Accepts a byte order mark, no-break spaces, any line ends, comments and a final semicolon. Leaves
// `trace` read-only for good. The caller steps and finalizes the statement.
sqlite3_stmt *guarded_prepare(struct db *trace, const char *typed, GError **error);

// For our own queries of the public views: a stranger's could run for ever.
void guarded_use_own_views(struct db *trace);

struct patience {
    int64_t deadline; // by g_get_monotonic_time()
    int asker;        // a socket, or -1
};

// Makes queries on `trace` fail once the deadline has passed, or the asker has hung up.
void guarded_set_patience(struct db *trace, const struct patience *patience);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)
