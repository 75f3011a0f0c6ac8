// Users' SQL: one statement that can only read this trace.
#pragma once

#include "store/db.h"

// Accepts a byte order mark, comments and a final semicolon. Leaves `trace` read-only for good.
// The caller steps and finalizes the statement.
sqlite3_stmt *guarded_prepare(struct db *trace, const char *sql, GError **error);

// Makes queries on `trace` fail once g_get_monotonic_time() passes *deadline.
void guarded_set_deadline(struct db *trace, const int64_t *deadline);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)
