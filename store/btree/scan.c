#include "store/btree/scan.h"

enum { CACHE_BYTES = 4 << 20, CHILD_BYTES = 4, LONGEST_SIZE = 2, MOVES_BETWEEN_TICKS = 1024 };

struct page {
    uint32_t number; // 0 for none
    uint32_t cells;
    bool is_leaf;
    uint8_t bytes[]; // with room to read one cell past the end
};

struct tree {
    struct db *db;
    const char *table;
    struct table_file place;
    size_t columns;
    size_t longest_record; // a longer one goes on in another page
    size_t slots;          // a power of two
    struct page **cache;   // by page number
    unsigned moves;
};

struct tree *tree_open(struct db *db, const char *table, size_t columns)
{
    struct tree *tree = g_new(struct tree, 1);
    *tree = (struct tree){.db = db, .table = table, .columns = columns};
    if (table_file_find(db, table, &tree->place)) {
        tree->longest_record = (tree->place.usable_size - 12) * 64 / 255 - 23;
        tree->slots = CACHE_BYTES / tree->place.page_size;
        tree->cache = g_new0(struct page *, tree->slots);
    }
    return tree;
}

void tree_close(struct tree *tree)
{
    if (!tree)
        return;
    for (size_t i = 0; i < tree->slots; i++)
        g_free(tree->cache[i]);
    g_free((void *)tree->cache);
    g_free(tree);
}

static bool damaged(const struct tree *tree)
{
    db_fail(tree->db, "the table %s is malformed", tree->table);
    return false;
}

static bool read_page(const struct tree *tree, struct page *page, uint32_t number)
{
    const struct table_file *place = &tree->place;
    page->number = 0;
    if (number < 2 || place->file->pMethods->xRead(place->file, page->bytes, (int)place->page_size,
                                                   (int64_t)(number - 1) * place->page_size))
        return damaged(tree);
    page->is_leaf = page->bytes[0] == INDEX_LEAF;
    page->cells = get16(page->bytes + CELL_COUNT_AT);
    if ((!page->is_leaf && page->bytes[0] != INDEX_INTERIOR) ||
        INTERIOR_HEADER + 2 * page->cells > place->usable_size)
        return damaged(tree);
    page->number = number;
    return true;
}

// Good until the next call. NULL on failure.
static const struct page *page_of(struct tree *tree, uint32_t number)
{
    struct page **slot = &tree->cache[number & (tree->slots - 1)];
    if (!*slot)
        *slot = g_malloc0(sizeof(struct page) + tree->place.page_size + CHILD_BYTES + LONGEST_SIZE +
                          LONGEST_RECORD);
    return (number && (*slot)->number == number) || read_page(tree, *slot, number) ? *slot : NULL;
}

static size_t cell_offset(const struct tree *tree, const struct page *page, size_t cell)
{
    size_t offset = get16(page->bytes + (page->is_leaf ? LEAF_HEADER : INTERIOR_HEADER) + 2 * cell);
    return MIN(offset, tree->place.usable_size);
}

static bool read_cell(const struct tree *tree, const struct page *page, size_t cell,
                      int64_t *values, size_t count)
{
    size_t at = cell_offset(tree, page, cell) + (page->is_leaf ? 0 : CHILD_BYTES);
    size_t size = page->bytes[at++];
    if (size & 0x80)
        size = (size & 0x7f) << 7 | page->bytes[at++];
    return (size <= tree->longest_record && at + size <= tree->place.usable_size &&
            record_decode(page->bytes + at, size, values, count)) ||
           damaged(tree);
}

static bool lies_beyond(const struct scan *scan, const int64_t *values, bool forward)
{
    struct row_key key = {values[0], values[1]};
    return forward ? key_precedes(scan->key, key) : key_precedes(key, scan->key);
}

// The first cell after the key; going back, the first at or after it.
static size_t boundary_in(const struct scan *scan, const struct page *page, bool forward)
{
    size_t low = 0, high = page->cells;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int64_t key[2];
        if (read_cell(scan->tree, page, middle, key, 2) &&
            lies_beyond(scan, key, forward) == forward)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// Interior pages hold rows too. The nearest row is in the lowest page that has one on that side.
static bool seek(struct scan *scan, bool forward)
{
    struct tree *tree = scan->tree;
    uint32_t number = tree->place.root;
    scan->page = 0;
    for (int depth = 0; depth < DEEPEST_TREE; depth++) {
        const struct page *page = page_of(tree, number);
        if (!page)
            return false;
        size_t boundary = boundary_in(scan, page, forward);
        if (forward ? boundary < page->cells : boundary > 0) {
            scan->page = number;
            scan->cell = forward ? boundary : boundary - 1;
        }
        if (page->is_leaf)
            return scan->page && !db_failed(tree->db);
        number = get32(page->bytes + (boundary < page->cells ? cell_offset(tree, page, boundary)
                                                             : RIGHT_CHILD_AT));
    }
    return damaged(tree);
}

static bool step_within_leaf(struct scan *scan, bool forward)
{
    const struct page *leaf = scan->page ? page_of(scan->tree, scan->page) : NULL;
    if (!leaf || (forward ? scan->cell + 1 >= leaf->cells : !scan->cell))
        return false;
    scan->cell += forward ? 1 : -1;
    return true;
}

static bool move(struct scan *scan, int64_t *values, bool forward)
{
    struct tree *tree = scan->tree;
    struct scan next = *scan;
    if (++tree->moves % MOVES_BETWEEN_TICKS == 0)
        db_tick(tree->db);
    if (db_failed(tree->db) || !(step_within_leaf(&next, forward) || seek(&next, forward)))
        return false;
    const struct page *page = page_of(tree, next.page);
    if (!page)
        return false;
    if (next.cell >= page->cells || !read_cell(tree, page, next.cell, values, tree->columns) ||
        !lies_beyond(scan, values, forward))
        return damaged(tree);
    if (values[0] != scan->key.owner)
        return false;
    *scan = (struct scan){tree, {values[0], values[1]}, page->is_leaf ? next.page : 0, next.cell};
    return true;
}

bool scan_back(struct scan *scan, int64_t *values)
{
    return move(scan, values, false);
}

bool scan_forward(struct scan *scan, int64_t *values)
{
    return move(scan, values, true);
}
