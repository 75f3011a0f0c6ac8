// The rows of the conflicts table: waits, filtered and grouped.
#pragma once

#include "causal/locks/census.h"

enum lock_grouping {
    BY_CLASS,
    BY_CALLER,
    BY_THREAD,
    BY_ADDRESS,
    BY_OWNER,
    BY_TYPE,
    GROUPING_COUNT
};
enum lock_order {
    ORDER_PATH,
    ORDER_TOTAL,
    ORDER_COLLISIONS,
    ORDER_MAX,
    ORDER_AVERAGE,
    ORDER_TRIES,
    ORDER_COUNT
};

extern const char *const lock_grouping_words[GROUPING_COUNT + 1];
extern const char *const lock_order_words[ORDER_COUNT + 1];

struct lock_query {
    enum lock_grouping by;
    enum lock_order order;
    // For each grouping, NULL or words of which a wait must match one.
    char **filters[GROUPING_COUNT];
};

struct lock_row {
    char *name;
    const char *type;                  // NULL if there are several
    GPtrArray *waits;                  // const struct lock_wait, by start; not owned
    GHashTable *locks;                 // set of const struct lock_instance
    int64_t tries, held, longest_hold; // -1 where not measured
    int64_t collisions, waited, on_path;
    const struct lock_wait *worst; // NULL if there was no wait
};

// Arrays of struct lock_row, in the query's order, which own them.
GPtrArray *lock_rows(struct lock_census *census, const struct lock_query *query);
// One of those rows, divided another way.
GPtrArray *lock_rows_within(struct lock_census *census, const struct lock_row *row,
                            enum lock_grouping by);

static inline int64_t longest_wait(const struct lock_row *row)
{
    return row->worst ? row->worst->end - row->worst->start : 0;
}

static inline int64_t average_wait(const struct lock_row *row)
{
    return row->collisions ? row->waited / row->collisions : 0;
}

// Sums of times from a damaged file may be anything, but must not overflow.
static inline int64_t add_capped(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

// tenures.c

// A stretch for which one actor held a lock that others were waiting for.
struct tenure {
    int64_t start, end;
    int64_t waited;         // by all of them, summed
    uint32_t holder, stack; // where it released the lock; either may be unknown
    const struct lock_instance *instance;
};

// Divides the waits' time among those who held the locks: an array of struct tenure.
GArray *tenures_of(struct lock_census *census, const GPtrArray *waits);
// Cuts each wait where its lock changed hands, giving each part its own holder: a spool of
// struct lock_wait. A wait that outlasted very many holders keeps only its last.
struct spool *waits_by_holder(struct lock_census *census, const GPtrArray *waits);

// One of a list of waits, which may be parts.
static inline struct lock_wait *wait_in(const struct lock_census *census, const GPtrArray *waits,
                                        size_t index)
{
    if (census->parts)
        spool_note_use(census->parts, waits->pdata[index]);
    return waits->pdata[index];
}
