#include "causal/fanouts/families.h"

#include "causal/tally.h"
#include "store/eras.h"
#include "store/id_map.h"

enum { MAX_GENERATIONS = 32, MAX_FAMILIES = 256 };

// The time under a wait belongs to the waiter, unless nothing shows what that wait was for.
static GHashTable *time_by_owner(const struct path *path)
{
    g_autofree uint32_t *waiters = g_new0(uint32_t, path->vias->len);
    for (uint32_t id = 1; id < path->vias->len; id++) {
        const struct via *via = path_via(path, id);
        waiters[id] = waiters[via->outer] ?: via->cause == CAUSE_FUTEX ? 0 : via->actor ?: path->subject.actor;
    }
    GHashTable *time_of = id_map_new(NULL);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        id_map_add(time_of, waiters[step->via] ?: step->actor, step->end - step->start);
    }
    return time_of;
}

static void free_family(void *data)
{
    struct family *family = data;
    g_array_unref(family->children);
    g_free(family);
}

static int by_falling_time(const void *left, const void *right)
{
    const struct family *a = *(struct family **)left, *b = *(struct family **)right;
    return COMPARE(b->on_path, a->on_path) ?: COMPARE(a->parent, b->parent);
}

static int by_birth(const void *left, const void *right)
{
    return COMPARE(((const struct child *)left)->born, ((const struct child *)right)->born);
}

static GPtrArray *foremost_parents(GHashTable *time_under)
{
    GPtrArray *families = g_ptr_array_new_with_free_func(free_family);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, time_under);
    for (void *parent, *ns; g_hash_table_iter_next(&iterator, &parent, &ns);) {
        struct family family = {GPOINTER_TO_SIZE(parent), (int64_t)GPOINTER_TO_SIZE(ns),
                                g_array_new(false, false, sizeof(struct child))};
        g_ptr_array_add(families, g_memdup2(&family, sizeof(family)));
    }
    g_ptr_array_sort(families, by_falling_time);
    g_ptr_array_set_size(families, (int)MIN(families->len, MAX_FAMILIES));
    return families;
}

static void add_children(struct db *db, const struct subject *subject, GPtrArray *families,
                         GHashTable *time_with)
{
    g_autoptr(GHashTable) by_parent = id_map_new(NULL);
    for (size_t i = 0; i < families->len; i++)
        id_map_put(by_parent, ((struct family *)families->pdata[i])->parent, families->pdata[i]);
    sqlite3_stmt *row = db_query(db,
                                 "SELECT parent_id, id, start_ns, end_ns FROM " LIVES_BETWEEN
                                 " CROSS JOIN _actors ON actor_id = id"
                                 " WHERE start_ns BETWEEN 0 AND end_ns AND end_ns < 1 << 58",
                                 DB_INT(subject->from), DB_INT(subject->to));
    while (families->len && db_next(db, row)) {
        struct family *family = id_map_get(by_parent, sqlite3_column_int64(row, 0));
        if (!family)
            continue;
        struct child child = {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                              sqlite3_column_int64(row, 3), 0};
        // A request has no fan-out but what it started itself.
        if (subject->request && child.born < subject->from)
            continue;
        child.on_path = (int64_t)id_map_number(time_with, child.actor);
        g_array_append_val(family->children, child);
    }
}

GPtrArray *families_on(struct analysis *analysis, const struct path *path)
{
    g_autoptr(GHashTable) time_of = time_by_owner(path);
    g_autoptr(GHashTable) time_with = id_map_new(NULL);  // an actor and its descendants
    g_autoptr(GHashTable) time_under = id_map_new(NULL); // its descendants alone
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, time_of);
    for (void *owner, *ns; g_hash_table_iter_next(&iterator, &owner, &ns);) {
        const struct actor *actor = catalog_actor(analysis->names, GPOINTER_TO_SIZE(owner));
        for (int i = 0; i < MAX_GENERATIONS && actor->parent; i++) {
            id_map_add(time_with, actor->id, GPOINTER_TO_SIZE(ns));
            id_map_add(time_under, actor->parent, GPOINTER_TO_SIZE(ns));
            actor = catalog_actor(analysis->names, actor->parent);
        }
    }
    GPtrArray *families = foremost_parents(time_under);
    add_children(analysis->db, &path->subject, families, time_with);
    for (unsigned i = families->len; i--;) {
        GArray *children = ((struct family *)families->pdata[i])->children;
        g_array_sort(children, by_birth);
        if (children->len < 2)
            g_ptr_array_remove_index(families, i);
    }
    return families;
}

GArray *spans_within(struct analysis *analysis, uint32_t actor, int64_t from, int64_t to,
                     int64_t *budget)
{
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct span));
    struct span_scan rows = spans_between(analysis->db, actor, from, to);
    for (struct span span; span_next(&rows, &span);) {
        if (--*budget < 0) {
            return NULL;
        }
        g_array_append_val(spans, span);
    }
    return g_steal_pointer(&spans);
}

int64_t time_of_call(struct analysis *analysis, const struct message *reply)
{
    struct message request;
    if (reply->cause != CAUSE_SOCKET || reply->flags & MESSAGE_REQUEST ||
        !reply->sender.request.actor)
        return -1;
    if (!reply->sender.actor)
        return reply->sender.request.ts;
    bool is_known =
        message_at(analysis->db, reply->sender.request, &request) && request.sender.actor;
    return is_known ? request.sender.ts : -1;
}

bool is_wait_for_result(const struct span *span)
{
    return span->woke > span->start && !(span->flags & (SPAN_UNKNOWN | SPAN_SPURIOUS)) &&
           span->cause != CAUSE_SPAWN && (!is_contention(span) || span->cause == CAUSE_FUTEX);
}

uint32_t branch_under(struct catalog *names, uint32_t parent, uint32_t actor)
{
    for (int i = 0; actor && i < MAX_GENERATIONS; i++) {
        uint32_t above = catalog_actor(names, actor)->parent;
        if (above == parent)
            return actor;
        actor = above;
    }
    return 0;
}
