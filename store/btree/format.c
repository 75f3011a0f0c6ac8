#include "store/btree/format.h"

enum { TYPE_NULL = 0, TYPE_ZERO = 8, TYPE_COUNT = 10 };

// By serial type. A value is its bytes, shifted down and masked, with a constant added.
static const struct type {
    uint8_t size, shift;
    bool refused;
    int64_t mask, constant;
} types[TYPE_COUNT + 1] = {
    {.constant = DB_NULL},
    {.size = 1, .shift = 56, .mask = -1},
    {.size = 2, .shift = 48, .mask = -1},
    {.size = 3, .shift = 40, .mask = -1},
    {.size = 4, .shift = 32, .mask = -1},
    {.size = 6, .shift = 16, .mask = -1},
    {.size = 8, .shift = 0, .mask = -1},
    {.refused = true}, // a real number
    {.constant = 0},
    {.constant = 1},
    {.refused = true}, // text and blobs
};

size_t record_encode(uint8_t *record, const int64_t *values, size_t count)
{
    static const uint8_t type_by_spare_bytes[] = {6, 6, 5, 5, 4, 3, 2, 1};
    uint8_t *body = record + 1 + count;
    record[0] = 1 + count;
    for (size_t i = 0; i < count; i++) {
        int64_t value = values[i];
        if (value == DB_NULL || (uint64_t)value <= 1) {
            record[1 + i] = value == DB_NULL ? TYPE_NULL : TYPE_ZERO + value;
            continue;
        }
        uint8_t type = record[1 + i] = type_by_spare_bytes[__builtin_clrsbll(value) / 8];
        uint64_t bytes = GUINT64_TO_BE((uint64_t)value << types[type].shift);
        memcpy(body, &bytes, sizeof(bytes));
        body += types[type].size;
    }
    return body - record;
}

bool record_decode(const uint8_t *record, size_t size, int64_t *values, size_t count)
{
    size_t at = record[0];
    if (at <= count || at > 1 + MOST_COLUMNS)
        return false;
    bool refused = false;
    for (size_t i = 0; i < count; i++) {
        const struct type *type = &types[MIN(record[1 + i], TYPE_COUNT)];
        uint64_t bytes;
        memcpy(&bytes, record + at, sizeof(bytes));
        values[i] = ((int64_t)GUINT64_FROM_BE(bytes) >> type->shift & type->mask) | type->constant;
        refused |= type->refused;
        at += type->size;
    }
    return !refused && at <= size;
}

bool table_file_find(struct db *db, const char *table, struct table_file *found)
{
    int reserved = -1;
    sqlite3_file_control(db_handle(db), "main", SQLITE_FCNTL_FILE_POINTER, (void *)&found->file);
    found->root =
        db_int(db, 0, "SELECT rootpage FROM sqlite_schema WHERE type = 'table' AND name = ?",
               DB_TEXT(table));
    found->page_size = db_int(db, 0, "PRAGMA page_size");
    found->page_count = db_int(db, 0, "PRAGMA page_count");
    sqlite3_file_control(db_handle(db), "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved);
    found->usable_size = found->page_size - reserved;
    if (found->root < 2)
        db_fail(db, "it has no table %s", table);
    return !db_failed(db);
}
