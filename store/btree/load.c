#include "store/btree/load.h"

#include <errno.h>

enum { PAGE = DB_PAGE_SIZE, PAGES_PER_WRITE = 16, LONGEST_VARINT = 9, CHILD_BYTES = 4 };
// Offsets in the file.
enum { CHANGES_AT = 24, PAGE_COUNT_AT = 28, VALID_FOR_AT = 92, FILE_HEADER = 100 };
// SQLite locks the bytes at 1 GiB, and keeps their page empty.
enum { LOCK_PAGE = (1 << 30) / PAGE + 1 };

// The page that is being filled at one height. Its cells grow down from its end.
struct level {
    uint8_t page[PAGE];
    uint32_t cells;
    uint32_t top;       // where the last cell starts
    uint32_t last_size; // of that cell
};

struct load {
    struct db *db;
    const char *table;
    struct table_file place; // its page count includes the pages in `unwritten`
    bool by_rowid;
    struct row_key last;
    size_t height;
    struct level levels[DEEPEST_TREE]; // the leaf first
    uint8_t unwritten[PAGES_PER_WRITE][PAGE];
    size_t unwritten_count;
};

static void put16(uint8_t *at, uint32_t number)
{
    at[0] = number >> 8;
    at[1] = number;
}

static void put32(uint8_t *at, uint32_t number)
{
    put16(at, number >> 16);
    put16(at + 2, number);
}

static size_t put_varint(uint8_t *at, uint64_t number)
{
    size_t size = number >> 56 ? LONGEST_VARINT : (g_bit_storage(number) + 6) / 7;
    int last_bits = size == LONGEST_VARINT ? 8 : 7;
    at[size - 1] = number & ((1 << last_bits) - 1);
    number >>= last_bits;
    for (size_t i = size - 1; i--; number >>= 7)
        at[i] = number | 0x80;
    return size;
}

static void check(struct load *load, int result)
{
    if (result)
        db_fail(load->db, "%s", result == SQLITE_FULL ? sqlite3_errstr(result) : g_strerror(errno));
}

static void write_at(struct load *load, uint32_t page, const void *bytes, size_t size)
{
    sqlite3_file *file = load->place.file;
    if (size && !db_failed(load->db))
        check(load, file->pMethods->xWrite(file, bytes, (int)size, (int64_t)(page - 1) * PAGE));
}

static void flush(struct load *load)
{
    write_at(load, load->place.page_count + 1 - load->unwritten_count, load->unwritten,
             load->unwritten_count * PAGE);
    load->unwritten_count = 0;
}

// Returns its number.
static uint32_t append_page(struct load *load, const uint8_t *page)
{
    if (load->unwritten_count == PAGES_PER_WRITE || load->place.page_count + 1 == LOCK_PAGE)
        flush(load);
    load->place.page_count += load->place.page_count + 1 == LOCK_PAGE;
    memcpy(load->unwritten[load->unwritten_count++], page, PAGE);
    return ++load->place.page_count;
}

static size_t end_of_cell_list(const struct load *load, size_t height)
{
    return (height ? INTERIOR_HEADER : LEAF_HEADER) + 2 * load->levels[height].cells;
}

// Completes the level's page, and leaves the level ready for another.
static const uint8_t *close_page(struct load *load, size_t height, uint32_t right_child)
{
    struct level *level = &load->levels[height];
    size_t free_from = end_of_cell_list(load, height);
    memset(level->page + free_from, 0, level->top - free_from);
    level->page[0] = load->by_rowid ? (height ? TABLE_INTERIOR : TABLE_LEAF)
                                    : (height ? INDEX_INTERIOR : INDEX_LEAF);
    put16(level->page + CELL_COUNT_AT, level->cells);
    put16(level->page + CONTENT_AT, level->top);
    if (height)
        put32(level->page + RIGHT_CHILD_AT, right_child);
    level->cells = 0;
    level->top = PAGE;
    return level->page;
}

struct cell {
    size_t size;
    uint8_t bytes[CHILD_BYTES + 2 * LONGEST_VARINT + LONGEST_RECORD];
};

// Appends a full page, and makes the cell by which its parent leads to it. That takes the page's
// last cell, so that the next page need never be empty. Only a leaf by rowid keeps all of its own.
static void retire_page(struct load *load, size_t height, struct cell *divider)
{
    struct level *level = &load->levels[height];
    uint32_t right_child = 0;
    if (load->by_rowid && !height) {
        divider->size = CHILD_BYTES + put_varint(divider->bytes + CHILD_BYTES, load->last.ts);
    } else {
        size_t skipped = height ? 0 : CHILD_BYTES;
        memcpy(divider->bytes + skipped, level->page + level->top, level->last_size);
        divider->size = skipped + level->last_size;
        right_child = height ? get32(divider->bytes) : 0;
        level->top += level->last_size;
        level->cells--;
    }
    put32(divider->bytes, append_page(load, close_page(load, height, right_child)));
}

static void add_cell(struct load *load, struct cell *cell)
{
    for (size_t height = 0;; height++) {
        struct level *level = &load->levels[height];
        struct cell divider;
        bool full = end_of_cell_list(load, height) + 2 + cell->size > level->top;
        if (full)
            retire_page(load, height, &divider);
        level->top -= level->last_size = cell->size;
        memcpy(level->page + level->top, cell->bytes, cell->size);
        put16(level->page + end_of_cell_list(load, height), level->top);
        level->cells++;
        load->height = MAX(load->height, height + 1);
        if (!full)
            return;
        *cell = divider;
    }
}

static void add_row(struct load *load, struct row_key key, const uint8_t *record, size_t size)
{
    if (!key_precedes(load->last, key))
        db_fail(load->db, "the rows of %s are out of order", load->table);
    struct cell cell;
    cell.size = put_varint(cell.bytes, size);
    if (load->by_rowid)
        cell.size += put_varint(cell.bytes + cell.size, key.ts);
    memcpy(cell.bytes + cell.size, record, size);
    cell.size += size;
    add_cell(load, &cell);
    load->last = key;
}

struct load *load_begin(struct db *db, const char *table, bool by_rowid)
{
    struct load *load = g_new0(struct load, 1);
    load->db = db;
    load->table = table;
    load->by_rowid = by_rowid;
    load->last = (struct row_key){INT64_MIN, INT64_MIN};
    load->height = 1;
    for (size_t height = 0; height < DEEPEST_TREE; height++)
        load->levels[height].top = PAGE;
    // An open query would keep SQLite from noticing that the file has changed.
    for (sqlite3_stmt *query = NULL; (query = sqlite3_next_stmt(db_handle(db), query));)
        sqlite3_reset(query);
    db_script(db, "COMMIT");
    if (table_file_find(db, table, &load->place) &&
        (load->place.page_size != PAGE || load->place.usable_size != PAGE))
        db_fail(db, "its pages are not of %d bytes", PAGE);
    return load;
}

void load_row(struct load *load, const int64_t *values, size_t count)
{
    int64_t columns[MOST_COLUMNS];
    uint8_t record[LONGEST_RECORD];
    memcpy(columns, values, count * sizeof(*values));
    columns[0] = DB_NULL; // the rowid is stored beside the record
    add_row(load, (struct row_key){0, values[0]}, record, record_encode(record, columns, count));
}

void load_record(struct load *load, const uint8_t *record, size_t size)
{
    int64_t key[2] = {0};
    record_decode(record, size, key, 2);
    add_row(load, (struct row_key){key[0], key[1]}, record, size);
}

// A new change counter makes SQLite drop the pages that it has cached.
static void announce_change(struct load *load)
{
    uint8_t header[FILE_HEADER];
    sqlite3_file *file = load->place.file;
    if (db_failed(load->db))
        return;
    check(load, file->pMethods->xRead(file, header, sizeof(header), 0));
    put32(header + CHANGES_AT, get32(header + CHANGES_AT) + 1);
    put32(header + VALID_FOR_AT, get32(header + CHANGES_AT));
    put32(header + PAGE_COUNT_AT, load->place.page_count);
    write_at(load, 1, header, sizeof(header));
}

void load_finish(struct load *load)
{
    uint32_t right_child = 0;
    for (size_t height = 0; height + 1 < load->height; height++)
        right_child = append_page(load, close_page(load, height, right_child));
    flush(load);
    write_at(load, load->place.root, close_page(load, load->height - 1, right_child), PAGE);
    announce_change(load);
    db_script(load->db, "BEGIN");
    g_free(load);
}
