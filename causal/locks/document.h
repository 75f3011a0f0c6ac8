// The conflicts table, as a document and as the `locks` table. docs/locks.md describes both.
#pragma once

#include "causal/json.h"
#include "causal/locks/rows.h"

enum { DEFAULT_LOCK_ROWS = 100 };

// JSON text, by class. For the default subject it was stored when the trace was finished.
char *locks_document(struct analysis *analysis, struct subject subject);
char *locks_query_document(struct analysis *analysis, struct subject subject,
                           const struct lock_query *query, size_t most_rows);

// Fills the tables from the default subject's path, and returns its document.
char *store_locks(struct analysis *analysis, const struct path *path);
