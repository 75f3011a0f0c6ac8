// Reads a table of integers WITHOUT ROWID, whose key is its first two columns, from its pages.
//
// It sees only what has been committed, and takes that never to change. Any bytes are safe to
// read: every move goes strictly one way in key order, or else the connection fails as damaged.
#pragma once

#include "store/btree/format.h"

struct tree;

// It keeps a few megabytes of pages. `table` must be a literal.
struct tree *tree_open(struct db *db, const char *table, size_t columns);
void tree_close(struct tree *tree);

// A place among the rows of one owner. It holds nothing, so it can be copied or dropped.
struct scan {
    struct tree *tree;
    struct row_key key;  // moves are from here; then it is that of the row found
    uint32_t page, cell; // where that row is; the page is 0 if there is none, or it is not a leaf
};

static inline struct scan scan_from(struct tree *tree, int64_t owner, int64_t ts)
{
    return (struct scan){.tree = tree, .key = {owner, ts}};
}

// Move to the owner's nearest earlier or later row, and read it. False if there is none.
bool scan_back(struct scan *scan, int64_t *values);
bool scan_forward(struct scan *scan, int64_t *values);
