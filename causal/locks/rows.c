#include "causal/locks/rows.h"

#include <string.h>

#include "causal/tally.h"
#include "store/id_map.h"

const char *const lock_grouping_words[] = {"class", "caller", "thread", "address",
                                           "owner", "type",   NULL};
const char *const lock_order_words[] = {"path", "total", "count", "max", "average", "tries", NULL};

static void free_row(void *data)
{
    struct lock_row *row = data;
    g_free(row->name);
    g_ptr_array_unref(row->waits);
    g_hash_table_unref(row->locks);
    g_free(row);
}

// These need no wait to go by, so they also apply to locks that were only counted.
static bool is_about_locks(enum lock_grouping by)
{
    return by == BY_CLASS || by == BY_ADDRESS || by == BY_TYPE;
}

static char *actor_label(struct catalog *names, uint32_t id)
{
    const struct actor *actor = catalog_actor(names, id);
    return !id          ? g_strdup("unknown")
           : actor->tid ? g_strdup_printf("%s (tid %u)", actor->name, actor->tid)
                        : g_strdup_printf("%s (actor %u)", actor->name, id);
}

static uint64_t key_of(struct lock_census *census, const struct lock_wait *wait,
                       enum lock_grouping by)
{
    switch (by) {
    case BY_CALLER:
        return g_quark_from_string(lock_site(census, wait->stack));
    case BY_THREAD:
        return wait->actor;
    case BY_ADDRESS:
        return wait->instance->resource;
    case BY_OWNER:
        return wait->holder;
    case BY_TYPE:
        return g_quark_from_string(wait->instance->type);
    default:
        return GPOINTER_TO_SIZE(wait->instance->class);
    }
}

static char *name_of(struct lock_census *census, const struct lock_wait *wait,
                     enum lock_grouping by)
{
    switch (by) {
    case BY_CALLER:
        return g_strdup(lock_site(census, wait->stack) ?: "unknown");
    case BY_THREAD:
        return actor_label(census->analysis->names, wait->actor);
    case BY_ADDRESS:
        return g_strdup(wait->instance->name);
    case BY_OWNER:
        return actor_label(census->analysis->names, wait->holder);
    case BY_TYPE:
        return g_strdup(wait->instance->type);
    default:
        return g_strdup(wait->instance->class->name);
    }
}

static bool actor_matches(struct catalog *names, uint32_t id, const char *word)
{
    const struct actor *actor = catalog_actor(names, id);
    guint64 number = 0;
    g_ascii_string_to_unsigned(word, 10, 1, UINT32_MAX, &number, NULL);
    // The kernel keeps only 15 bytes of a thread's name.
    return id && (g_str_equal(actor->name, word) || number == (actor->tid ?: id) ||
                  (strlen(actor->name) == 15 && g_str_has_prefix(word, actor->name)));
}

static bool stack_matches(struct catalog *names, uint32_t stack, const char *word)
{
    g_autoptr(GPtrArray) frames = catalog_frames(names, stack);
    for (size_t i = 0; i < frames->len; i++) {
        g_autofree char *label = frame_label(frames->pdata[i]);
        if (strstr(label, word))
            return true;
    }
    return false;
}

static bool type_matches(const char *type, const char *word)
{
    bool in_kernel = g_str_has_prefix(type, "kernel-");
    return g_str_equal(word, type) || g_str_equal(word, in_kernel ? "kernel" : "user") ||
           (in_kernel && g_str_equal(word, type + strlen("kernel-")));
}

static bool word_matches(struct catalog *names, const struct lock_wait *wait, enum lock_grouping by,
                         const char *word)
{
    switch (by) {
    case BY_CALLER:
        return stack_matches(names, wait->stack, word);
    case BY_THREAD:
        return actor_matches(names, wait->actor, word);
    case BY_OWNER:
        return actor_matches(names, wait->holder, word);
    case BY_TYPE:
        return type_matches(wait->instance->type, word);
    default:
        return strstr(wait->instance->class->name, word) || strstr(wait->instance->name, word);
    }
}

struct grouping {
    struct lock_census *census;
    const struct lock_query *query;
    GHashTable *verdicts; // (filter, what it looks at) -> 1 for no, 2 for yes
    GHashTable *by_key;
    GPtrArray *rows;
};

static bool passes_filter(struct grouping *grouping, const struct lock_wait *wait,
                          enum lock_grouping by)
{
    char **words = grouping->query->filters[by];
    if (!words)
        return true;
    uint64_t key = id_pair(by, by == BY_CALLER   ? wait->stack
                               : by == BY_THREAD ? wait->actor
                               : by == BY_OWNER  ? wait->holder
                                                 : wait->instance->resource);
    if (!id_map_number(grouping->verdicts, key)) {
        while (*words && !word_matches(grouping->census->analysis->names, wait, by, *words))
            words++;
        id_map_put_number(grouping->verdicts, key, *words ? 2 : 1);
    }
    return id_map_number(grouping->verdicts, key) == 2;
}

// The wait's row, or NULL if it is filtered out.
static struct lock_row *place(struct grouping *grouping, const struct lock_wait *wait)
{
    for (int filter = 0; filter < GROUPING_COUNT; filter++)
        if (!passes_filter(grouping, wait, filter))
            return NULL;
    enum lock_grouping by = grouping->query->by;
    uint64_t key = key_of(grouping->census, wait, by);
    struct lock_row *row = id_map_get(grouping->by_key, key);
    if (!row) {
        row = g_new(struct lock_row, 1);
        *row = (struct lock_row){.name = name_of(grouping->census, wait, by),
                                 .type = wait->instance->type,
                                 .waits = g_ptr_array_new(),
                                 .locks = g_hash_table_new(NULL, NULL)};
        id_map_put(grouping->by_key, key, row);
        g_ptr_array_add(grouping->rows, row);
    }
    if (g_hash_table_add(row->locks, wait->instance) && g_strcmp0(row->type, wait->instance->type))
        row->type = NULL;
    return row;
}

static int64_t add_measures(int64_t a, int64_t b)
{
    return a < 0 || b < 0 ? -1 : add_capped(a, b);
}

static void sum_counts(struct lock_row *row)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, row->locks);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        const struct lock_instance *lock = key;
        row->tries = add_measures(row->tries, lock->acquisitions);
        row->held = add_measures(row->held, lock->held);
        row->longest_hold = row->held < 0 ? -1 : MAX(row->longest_hold, lock->longest_hold);
    }
}

static void sum_row(struct lock_census *census, struct lock_row *row, bool counted)
{
    g_autoptr(GArray) on_path = g_array_new(false, false, sizeof(struct stretch));
    row->tries = row->held = row->longest_hold = counted ? 0 : -1;
    sum_counts(row);
    row->collisions = row->waits->len;
    for (size_t i = 0; i < row->waits->len; i++) {
        const struct lock_wait *wait = wait_in(census, row->waits, i);
        row->waited = add_capped(row->waited, wait->end - wait->start);
        row->worst = wait->end - wait->start > longest_wait(row) ? wait : row->worst;
        // It tried, though no acquisition came of it.
        if (wait->flags & (LOCK_WAIT_UNENDED | LOCK_WAIT_GAVE_UP))
            row->tries = add_measures(row->tries, 1);
        add_time_on_path(census, wait, on_path);
    }
    row->on_path = covered_time(on_path);
}

static int64_t measure_of(const struct lock_row *row, enum lock_order order)
{
    const int64_t measures[ORDER_COUNT] = {row->on_path,      row->waited,       row->collisions,
                                           longest_wait(row), average_wait(row), row->tries};
    return measures[order];
}

static int in_order(const void *left, const void *right, void *data)
{
    const struct lock_row *a = *(struct lock_row **)left, *b = *(struct lock_row **)right;
    enum lock_order order = GPOINTER_TO_INT(data);
    return COMPARE(measure_of(b, order), measure_of(a, order))
               ?: COMPARE(b->waited, a->waited) ?: COMPARE(b->tries, a->tries) ?: strcmp(a->name, b->name);
}

// `locks` is NULL unless the waits are all that there were for them.
static GPtrArray *group(struct lock_census *census, const struct lock_query *query,
                        const GPtrArray *waits, const GPtrArray *locks)
{
    g_autoptr(GHashTable) verdicts = id_map_new(NULL);
    g_autoptr(GHashTable) by_key = id_map_new(NULL);
    struct grouping grouping = {census, query, verdicts, by_key,
                                g_ptr_array_new_with_free_func(free_row)};
    for (size_t i = 0; i < waits->len; i++) {
        struct lock_row *row = place(&grouping, wait_in(census, waits, i));
        if (row)
            g_ptr_array_add(row->waits, waits->pdata[i]);
    }
    bool counted = locks && is_about_locks(query->by);
    for (size_t i = 0; counted && i < locks->len; i++)
        place(&grouping, &(struct lock_wait){.instance = locks->pdata[i]});
    for (size_t i = 0; i < grouping.rows->len; i++)
        sum_row(census, grouping.rows->pdata[i], counted);
    g_ptr_array_sort_with_data(grouping.rows, in_order, GINT_TO_POINTER(query->order));
    return grouping.rows;
}

static GPtrArray *pointers_to(GArray *waits)
{
    GPtrArray *pointers = g_ptr_array_sized_new(waits->len);
    for (size_t i = 0; i < waits->len; i++)
        g_ptr_array_add(pointers, &g_array_index(waits, struct lock_wait, i));
    return pointers;
}

GPtrArray *lock_rows(struct lock_census *census, const struct lock_query *query)
{
    g_autoptr(GPtrArray) waits = pointers_to(census->waits);
    if (query->by == BY_OWNER || query->filters[BY_OWNER]) {
        census->parts = census->parts ?: waits_by_holder(census, waits);
        g_ptr_array_set_size(waits, 0);
        for (size_t i = 0; i < census->parts->len; i++)
            g_ptr_array_add(waits, spool_at(census->parts, i));
    }
    bool whole = census->is_whole_capture;
    for (int by = 0; by < GROUPING_COUNT; by++)
        whole &= is_about_locks(by) || !query->filters[by];
    return group(census, query, waits, whole ? census->instances : NULL);
}

GPtrArray *lock_rows_within(struct lock_census *census, const struct lock_row *row,
                            enum lock_grouping by)
{
    g_autoptr(GPtrArray) locks = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, row->locks);
    for (void *lock; g_hash_table_iter_next(&iterator, &lock, NULL);)
        g_ptr_array_add(locks, lock);
    return group(census, &(struct lock_query){.by = by}, row->waits, row->tries < 0 ? NULL : locks);
}
