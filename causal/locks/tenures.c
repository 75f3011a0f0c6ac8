// Who held a lock while others waited. Each release that woke a waiter ends one holder's turn.
#include "causal/locks/rows.h"
#include "causal/tally.h"
#include "store/id_map.h"

enum { MOST_PARTS = 64 };

// A wait begins or ends, or the lock changes hands.
struct change {
    int64_t ts;
    int waiters;
    bool is_release;
    uint32_t holder, stack;
};

static int by_time(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return COMPARE(a->ts, b->ts) ?: COMPARE(b->is_release, a->is_release) ?: COMPARE(a->waiters, b->waiters);
}

static GArray *changes_of(struct lock_census *census, const GPtrArray *waits)
{
    struct db *db = census->analysis->db;
    GArray *changes = g_array_new(false, false, sizeof(struct change));
    const struct lock_wait *first = waits->pdata[0];
    int64_t earliest = first->start, last = 0;
    for (size_t i = 0; i < waits->len; i++) {
        const struct lock_wait *wait = wait_in(census, waits, i);
        const struct change ends[] = {{.ts = wait->start, .waiters = 1},
                                      {wait->end, -1, false, wait->holder, wait->holder_stack}};
        g_array_append_vals(changes, ends, G_N_ELEMENTS(ends));
        earliest = MIN(earliest, wait->start);
        last = MAX(last, wait->end);
    }
    sqlite3_stmt *row = db_query(db,
                                 "SELECT ts_ns, actor_id, stack_id FROM _releases"
                                 " WHERE resource_id = ? AND ts_ns > ? AND ts_ns <= ?",
                                 DB_INT(first->instance->resource), DB_INT(earliest), DB_INT(last));
    while (db_next(db, row)) {
        struct change release = {sqlite3_column_int64(row, 0), 0, true,
                                 sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2)};
        g_array_append_val(changes, release);
    }
    g_array_sort(changes, by_time);
    return changes;
}

// `waits` are all for one lock.
static void add_tenures(struct lock_census *census, const GPtrArray *waits, GArray *tenures)
{
    g_autoptr(GArray) changes = changes_of(census, waits);
    struct tenure open = {.instance = ((const struct lock_wait *)waits->pdata[0])->instance};
    int64_t waiters = 0;
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = &g_array_index(changes, struct change, i);
        int64_t more;
        if (__builtin_mul_overflow(waiters, change->ts - open.end, &more))
            more = INT64_MAX;
        open.start = open.waited ? open.start : open.end;
        open.waited = add_capped(open.waited, more);
        open.end = change->ts;
        waiters += change->waiters;
        // A waiter that gives up without knowing the holder leaves the turn open for the others.
        if (!open.waited || !(change->holder || !waiters))
            continue;
        open.holder = change->holder;
        open.stack = change->stack;
        g_array_append_val(tenures, open);
        open.waited = 0;
    }
}

// Arrays of waits, one for each lock, in the order that they are met.
static GPtrArray *by_lock(const struct lock_census *census, const GPtrArray *waits)
{
    GPtrArray *lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) known = id_map_new(NULL);
    for (size_t i = 0; i < waits->len; i++) {
        struct lock_wait *wait = wait_in(census, waits, i);
        GPtrArray *list = id_map_get(known, wait->instance->resource);
        if (!list) {
            list = g_ptr_array_new();
            id_map_put(known, wait->instance->resource, list);
            g_ptr_array_add(lists, list);
        }
        g_ptr_array_add(list, wait);
    }
    return lists;
}

GArray *tenures_of(struct lock_census *census, const GPtrArray *waits)
{
    GArray *tenures = g_array_new(false, false, sizeof(struct tenure));
    g_autoptr(GPtrArray) lists = by_lock(census, waits);
    for (size_t i = 0; i < lists->len; i++)
        add_tenures(census, lists->pdata[i], tenures);
    return tenures;
}

static void cut_wait(const struct lock_wait *wait, const struct tenure *tenures, size_t count,
                     struct spool *parts)
{
    struct lock_wait part = *wait;
    if (count > MOST_PARTS && tenures[MOST_PARTS].start < wait->end) {
        spool_append(parts, &part);
        return;
    }
    for (size_t i = 0; i < count && tenures[i].start < wait->end; i++) {
        part.start = MAX(wait->start, tenures[i].start);
        part.end = MIN(wait->end, tenures[i].end);
        part.holder = tenures[i].holder;
        part.holder_stack = tenures[i].stack;
        spool_append(parts, &part);
    }
}

struct spool *waits_by_holder(struct lock_census *census, const GPtrArray *waits)
{
    struct spool *parts = spool_new(sizeof(struct lock_wait));
    g_autoptr(GPtrArray) lists = by_lock(census, waits);
    for (size_t i = 0; i < lists->len; i++) {
        const GPtrArray *list = lists->pdata[i];
        g_autoptr(GArray) all = g_array_new(false, false, sizeof(struct tenure));
        add_tenures(census, list, all);
        const struct tenure *tenures = (const struct tenure *)all->data;
        for (size_t k = 0, first = 0; k < list->len && all->len; k++) {
            const struct lock_wait *wait = list->pdata[k];
            while (first < all->len && tenures[first].end <= wait->start)
                first++;
            cut_wait(wait, tenures + first, all->len - first, parts);
        }
    }
    return parts;
}
