// Takes the rows of many owners, each owner's in order of time, and loads them into a table
// WITHOUT ROWID whose key is (owner, time). It holds a few megabytes; the rest wait in a spool.
#pragma once

#include "store/db.h"

struct sorter;

struct sorter *sorter_new(size_t columns);
// The first value is the owner, and fits 32 bits.
void sorter_add(struct sorter *sorter, const int64_t *values);
// Fills the empty table as load.h says, and frees the sorter.
void sorter_finish(struct sorter *sorter, struct db *db, const char *table);
