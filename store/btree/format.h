// The parts of SQLite's file format that tables of integers use: sqlite.org/fileformat2.html.
//
// Through SQL, a row of `_spans` takes over a microsecond to insert and half of one to read, and a
// trace has millions. So load.c writes such a table's pages itself, and scan.c reads them. What is
// in the file is an ordinary table.
#pragma once

#include <string.h>

#include "store/db.h"

enum { MOST_COLUMNS = 32, LONGEST_RECORD = 1 + MOST_COLUMNS * 9, DEEPEST_TREE = 20 };

enum page_kind { INDEX_INTERIOR = 2, TABLE_INTERIOR = 5, INDEX_LEAF = 10, TABLE_LEAF = 13 };

// Offsets in a page. The list of cells follows the header.
enum {
    CELL_COUNT_AT = 3,
    CONTENT_AT = 5,
    RIGHT_CHILD_AT = 8,
    LEAF_HEADER = 8,
    INTERIOR_HEADER = 12
};

// The first two columns of a table WITHOUT ROWID.
struct row_key {
    int64_t owner, ts;
};

static inline bool key_precedes(struct row_key a, struct row_key b)
{
    return a.owner != b.owner ? a.owner < b.owner : a.ts < b.ts;
}

static inline uint32_t get16(const uint8_t *at)
{
    return at[0] << 8 | at[1];
}

static inline uint32_t get32(const uint8_t *at)
{
    return get16(at) << 16 | get16(at + 2);
}

// Writes up to LONGEST_RECORD bytes, and returns how many of them are the record.
size_t record_encode(uint8_t *record, const int64_t *values, size_t count);
// The first `count` columns; false unless they are integers or NULL, and lie within `size`.
// LONGEST_RECORD bytes must be readable, whatever the size.
bool record_decode(const uint8_t *record, size_t size, int64_t *values, size_t count);

// A table's place in the file of a connection.
struct table_file {
    sqlite3_file *file;
    uint32_t root;
    uint32_t page_size, usable_size, page_count;
};

// On failure, so has `db`.
bool table_file_find(struct db *db, const char *table, struct table_file *found);
