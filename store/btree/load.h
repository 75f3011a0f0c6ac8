// Fills an empty table of integers with rows that come in the order of its key.
//
// Pages are filled whole and appended to the file, as another process's commit would leave them.
// Nothing else may use the connection between load_begin() and load_finish(), and the file must be
// one that is thrown away on failure: there is no journal. Errors are the connection's.
#pragma once

#include "store/btree/format.h"

struct load;

// Commits the open transaction, which ends every query. Without `by_rowid` the table is one
// WITHOUT ROWID, whose key is its first two columns.
struct load *load_begin(struct db *db, const char *table, bool by_rowid);
// For a table by rowid, which is the first value.
void load_row(struct load *load, const int64_t *values, size_t count);
// For a table WITHOUT ROWID. `record` is as record_decode() takes it.
void load_record(struct load *load, const uint8_t *record, size_t size);
// Frees the load, and begins a new transaction.
void load_finish(struct load *load);
