#include "store/btree/sorter.h"

#include "store/btree/load.h"
#include "store/id_map.h"
#include "store/progress.h"
#include "store/spool.h"

enum { MOST_HELD_BYTES = 8 << 20, FIRST_RUN_BYTES = 256, FULL_RUN_BYTES = 64 << 10 };

// Consecutive rows of one owner: for each, two bytes of size and a record.
struct run {
    uint32_t owner, size;
    size_t offset; // in the spool
};

struct sorter {
    size_t columns;
    GHashTable *held; // owner -> GByteArray: its open run
    size_t held_bytes;
    struct spool *spool;
    GArray *runs; // struct run, as they were spooled
};

struct sorter *sorter_new(size_t columns)
{
    struct sorter *sorter = g_new(struct sorter, 1);
    *sorter = (struct sorter){.columns = columns,
                              .held = id_map_new((GDestroyNotify)g_byte_array_unref),
                              .spool = spool_new(1),
                              .runs = g_array_new(false, false, sizeof(struct run))};
    return sorter;
}

static void close_run(struct sorter *sorter, uint32_t owner, GByteArray *rows)
{
    if (!rows->len)
        return;
    g_array_append_val(sorter->runs, ((struct run){owner, rows->len, sorter->spool->len}));
    spool_append_many(sorter->spool, rows->data, rows->len);
    sorter->held_bytes -= rows->len;
    g_byte_array_set_size(rows, 0);
}

static int by_number(const void *left, const void *right)
{
    return (left > right) - (left < right);
}

// In order, so that the spool is mostly read straight through.
static void close_runs(struct sorter *sorter)
{
    g_autoptr(GList) owners = g_list_sort(g_hash_table_get_keys(sorter->held), by_number);
    for (GList *link = owners; link; link = link->next)
        close_run(sorter, GPOINTER_TO_SIZE(link->data),
                  g_hash_table_lookup(sorter->held, link->data));
    g_hash_table_remove_all(sorter->held);
}

void sorter_add(struct sorter *sorter, const int64_t *values)
{
    GByteArray *rows = id_map_get(sorter->held, values[0]);
    if (!rows)
        id_map_put(sorter->held, values[0], rows = g_byte_array_sized_new(FIRST_RUN_BYTES));
    uint8_t row[sizeof(uint16_t) + LONGEST_RECORD];
    uint16_t size = record_encode(row + sizeof(size), values, sorter->columns);
    memcpy(row, &size, sizeof(size));
    g_byte_array_append(rows, row, sizeof(size) + size);
    sorter->held_bytes += sizeof(size) + size;
    if (rows->len >= FULL_RUN_BYTES)
        close_run(sorter, values[0], rows);
    if (sorter->held_bytes >= MOST_HELD_BYTES)
        close_runs(sorter);
}

static int by_owner(const void *left, const void *right)
{
    const struct run *a = left, *b = right;
    return (a->owner > b->owner) - (a->owner < b->owner);
}

static void load_run(struct load *load, const uint8_t *next, const uint8_t *end)
{
    for (uint16_t size; next < end; next += sizeof(size) + size) {
        memcpy(&size, next, sizeof(size));
        load_record(load, next + sizeof(size), size);
    }
}

void sorter_finish(struct sorter *sorter, struct db *db, const char *table)
{
    static const uint8_t room_to_read[LONGEST_RECORD];
    close_runs(sorter);
    spool_append_many(sorter->spool, room_to_read, sizeof(room_to_read));
    g_array_sort(sorter->runs, by_owner); // stable
    struct load *load = load_begin(db, table, false);
    for (size_t i = 0, loaded = 0; i < sorter->runs->len && !db_failed(db); i++) {
        const struct run *run = &g_array_index(sorter->runs, struct run, i);
        const uint8_t *rows = spool_at(sorter->spool, run->offset);
        load_run(load, rows, rows + run->size);
        loaded += run->size;
        progress_at((int64_t)loaded, (int64_t)sorter->spool->len);
    }
    load_finish(load);
    g_array_unref(sorter->runs);
    spool_free(sorter->spool);
    g_hash_table_unref(sorter->held);
    g_free(sorter);
}
