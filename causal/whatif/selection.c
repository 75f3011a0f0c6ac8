#include "causal/whatif/selection.h"

#include <string.h>

#include "causal/fold.h"
#include "causal/locks/census.h"
#include "store/id_map.h"
#include "store/trace.h"

// Shorter work has too few samples of its own, so it is taken to be like the rest of its kind.
enum { ENOUGH_SAMPLE_PERIODS = 3 };
enum { THREAD_NAME_BYTES = 15 };

struct selection {
    struct analysis *analysis;
    const struct plan *plan;
    const char *wanted;
    float *shares;
    struct near_names *near;
    GHashTable *verdicts; // stack -> 1 + whether it is in the function
    bool found;
};

static bool is_own_time(const struct operation *op)
{
    return op->kind == OP_WORK || op->kind == OP_DELAY ||
           (op->kind == OP_AWAIT && (op->asked || op->from_outside));
}

static void select_stretch(struct selection *selection, uint32_t actor, int64_t start, int64_t end)
{
    uint32_t first, last;
    operations_of(selection->plan, actor, &first, &last);
    uint32_t ended = operation_ended_by(selection->plan, actor, start);
    for (uint32_t i = MAX(first, ended + 1); i < last; i++) {
        const struct operation *op = operation(selection->plan, i);
        int64_t own_start = op->kind == OP_WORK ? op->ran : op->start;
        if (own_start >= end)
            break;
        int64_t covered = MIN(end, op->end) - MAX(start, own_start);
        float share = op->end > own_start ? (float)covered / (float)(op->end - own_start) : 1;
        if (is_own_time(op))
            selection->shares[i] = MIN(selection->shares[i] + share, 1);
    }
}

static bool names_actor(const char *wanted, const struct actor *actor, bool loosely)
{
    if (!loosely)
        return g_pattern_match_simple(wanted, actor->name) ||
               (!actor->is_task && strlen(actor->name) == THREAD_NAME_BYTES &&
                g_str_has_prefix(wanted, actor->name));
    g_autofree char *id = g_strdup_printf("%u", actor->id), *stem = name_stem(actor->name);
    g_strdelimit(stem + MAX(strlen(stem), 1) - 1, "-_/#: ", '\0');
    return g_str_equal(wanted, id) || g_str_equal(wanted, stem) ||
           names_function(wanted, actor->name);
}

static void select_actors(struct selection *selection, bool loosely)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, selection->plan->ranges);
    for (void *id; g_hash_table_iter_next(&iterator, &id, NULL);) {
        const struct actor *actor = catalog_actor(selection->analysis->names, GPOINTER_TO_SIZE(id));
        if (names_actor(selection->wanted, actor, loosely)) {
            selection->found = true;
            select_stretch(selection, actor->id, -1, INT64_MAX);
        } else if (loosely && !selection->found) {
            near_names_offer(selection->near, actor->name);
        }
    }
}

static bool is_in_function(struct selection *selection, uint32_t stack)
{
    uint64_t verdict = id_map_number(selection->verdicts, stack);
    if (verdict || !stack)
        return verdict > 1;
    g_autoptr(GPtrArray) frames = catalog_frames(selection->analysis->names, stack);
    bool inside = false;
    for (size_t i = 0; !inside && i < frames->len; i++) {
        const struct named_frame *frame = frames->pdata[i];
        inside = names_function(selection->wanted, frame->function);
        if (!selection->found && frame->named)
            near_names_offer(selection->near, frame->function);
    }
    selection->found |= inside;
    id_map_put_number(selection->verdicts, stack, 1 + inside);
    return inside;
}

static uint64_t kind_of_work(const struct operation *op)
{
    return id_pair(op->stack ?: op->actor, !op->stack << 1 | op->continues_work);
}

static void select_function(struct selection *selection)
{
    const struct plan *plan = selection->plan;
    struct db *db = selection->analysis->db;
    int64_t long_enough = ENOUGH_SAMPLE_PERIODS * INT64_C(1000000000) /
                          MAX(trace_int(db, "sample_hz", 1000000000), 1);
    // Each is id_pair() of the samples inside the function, and of all.
    g_autoptr(GHashTable) by_operation = id_map_new(NULL), by_kind = id_map_new(NULL);
    sqlite3_stmt *row = db_query(db, "SELECT * FROM _samples WHERE ts_ns > ? AND ts_ns < ?",
                                 DB_INT(plan->from), DB_INT(plan->to));
    while (db_next(db, row)) {
        uint32_t actor = sqlite3_column_int64(row, 1);
        uint32_t index = operation_ended_by(plan, actor, sqlite3_column_int64(row, 0)) + 1;
        const struct operation *op = operation(plan, index % plan->operations->len);
        uint64_t vote = id_pair(is_in_function(selection, sqlite3_column_int64(row, 2)), 1);
        if (op->actor == actor && op->kind == OP_WORK && op->end - op->ran >= long_enough)
            id_map_add(by_operation, index, vote);
        else if (op->actor == actor && op->kind == OP_WORK)
            id_map_add(by_kind, kind_of_work(op), vote);
    }
    for (uint32_t i = 1; i < plan->operations->len; i++) {
        const struct operation *op = operation(plan, i);
        uint64_t votes = id_map_number(by_operation, i) ?: id_map_number(by_kind, kind_of_work(op));
        if (op->kind != OP_WORK)
            selection->shares[i] = is_in_function(selection, op->stack) && is_own_time(op) ? 1 : 0;
        else if (votes)
            selection->shares[i] = (float)(votes >> 32) / (float)(uint32_t)votes;
    }
}

GHashTable *lock_class_names(struct analysis *analysis, int64_t from, int64_t to)
{
    struct subject nobody = {.start = from, .end = to, .from = from, .to = to};
    g_autoptr(path_t) path = path_walk(analysis->db, analysis->spans, nobody, NULL);
    g_autoptr(lock_census_t) census = lock_census_new(analysis, path);
    GHashTable *names = id_map_new(g_free);
    for (size_t i = 0; i < census->instances->len; i++) {
        const struct lock_instance *lock = census->instances->pdata[i];
        id_map_put(names, lock->resource, g_strdup(lock->class->name));
    }
    return names;
}

static void select_lock(struct selection *selection)
{
    const struct plan *plan = selection->plan;
    g_autoptr(GHashTable) classes = lock_class_names(selection->analysis, plan->from, plan->to);
    g_autoptr(GHashTable) chosen = id_map_new(NULL);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, classes);
    for (void *id, *class; g_hash_table_iter_next(&iterator, &id, &class);) {
        const char *own = catalog_resource(selection->analysis->names, GPOINTER_TO_SIZE(id))->name;
        if (names_function(selection->wanted, class) || g_strcmp0(selection->wanted, own) == 0)
            id_map_put_number(chosen, GPOINTER_TO_SIZE(id), selection->found = true);
        near_names_offer(selection->near, class);
    }
    for (size_t i = 0; i < plan->holds->len; i++) {
        const struct hold *hold = &g_array_index(plan->holds, struct hold, i);
        if (id_map_get(chosen, hold->lock))
            select_stretch(selection, hold->actor, hold->start, hold->end);
    }
}

// The operation in which the thread, or the task that it was polling, spent a delay; or 0.
static uint32_t delayed_work(struct analysis *analysis, const struct plan *plan, uint32_t thread,
                             int64_t ts)
{
    struct span span;
    if (!span_before(analysis->spans, thread, ts + 1, &span))
        return 0;
    uint32_t actor = span.partner ?: thread, index = operation_ended_by(plan, actor, ts) + 1;
    const struct operation *op = operation(plan, index % plan->operations->len);
    return op->actor == actor && op->kind == OP_WORK && op->end > op->ran ? index : 0;
}

// With `added`, see savings_of_delays(). Without it, the delays that were spent are taken away.
static bool mark_delays(struct analysis *analysis, const struct plan *plan, GHashTable *added,
                        float *saved)
{
    bool any = false;
    sqlite3_stmt *row =
        db_query(analysis->db, "SELECT * FROM delays WHERE start_ns BETWEEN ? AND ?",
                 DB_INT(plan->from), DB_INT(plan->to));
    while (db_next(analysis->db, row)) {
        const char *selector = (const char *)sqlite3_column_text(row, 3) ?: "";
        uint32_t index = delayed_work(analysis, plan, sqlite3_column_int64(row, 2),
                                      sqlite3_column_int64(row, 0));
        float ns = added ? -(float)GPOINTER_TO_SIZE(g_hash_table_lookup(added, selector))
                         : (float)MAX(sqlite3_column_int64(row, 1), 0);
        const struct operation *op = operation(plan, index);
        if (index)
            saved[index] = MIN(saved[index] + ns / (float)(op->end - op->ran), 1);
        any = true;
    }
    return any;
}

float *savings_of_delays(struct analysis *analysis, const struct plan *plan, GHashTable *added)
{
    float *saved = g_new0(float, plan->operations->len);
    mark_delays(analysis, plan, added, saved);
    return saved;
}

// The start of a request, with the second latest end of those that its actor had begun by then.
struct service {
    struct reading start;
    int64_t second_end;
};

// By actor and time.
static GArray *services_before(struct db *db, int64_t ts)
{
    GArray *services = g_array_new(false, false, sizeof(struct service));
    struct service last = {0};
    int64_t latest_end = 0;
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT actor_id, start_ns, start_ns + dur_ns FROM _requests"
                 " WHERE actor_id AND dur_ns NOT NULL AND start_ns < ? ORDER BY 1, 2",
                 DB_INT(ts));
    while (db_next(db, row)) {
        struct reading start = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
        int64_t end = sqlite3_column_int64(row, 2);
        if (start.actor != last.start.actor)
            latest_end = last.second_end = INT64_MIN;
        last = (struct service){start, MAX(last.second_end, MIN(latest_end, end))};
        latest_end = MAX(latest_end, end);
        g_array_append_val(services, last);
    }
    return services;
}

// Whether the replier took up another request while it was serving this one.
static bool served_others(const GArray *services, uint32_t replier, int64_t asked, int64_t replied)
{
    const struct service *all = (struct service *)services->data;
    size_t low = 0, high = services->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct reading start = all[middle].start;
        if (start.actor < replier || (start.actor == replier && start.ts < replied))
            low = middle + 1;
        else
            high = middle;
    }
    return low && all[low - 1].start.actor == replier && all[low - 1].second_end > asked;
}

// A call is its caller's own I/O, even if the server is traced: there, serving it is what shrinks.
static void select_servers(struct selection *selection)
{
    const struct plan *plan = selection->plan;
    g_autoptr(GArray) services = services_before(selection->analysis->db, plan->to);
    g_autofree bool *passed_on = g_new0(bool, plan->operations->len);
    for (bool more = true; more;) {
        more = false;
        for (uint32_t i = 1; i < plan->operations->len; i++) {
            const struct operation *op = operation(plan, i);
            if (op->kind != OP_AWAIT || !op->asked || !op->input || passed_on[i] ||
                selection->shares[i] <= 0)
                continue;
            const struct operation *reply = operation(plan, op->input);
            passed_on[i] = more = true;
            if (served_others(services, reply->actor, op->asked, reply->end))
                continue;
            selection->shares[i] = 0;
            select_stretch(selection, reply->actor, op->asked, reply->end);
        }
    }
}

float *select_operations(struct analysis *analysis, const struct plan *plan,
                         struct selector selector, GError **error)
{
    g_autofree float *shares = g_new0(float, plan->operations->len);
    g_autoptr(near_names_t) near = near_names_new(selector.name);
    g_autoptr(GHashTable) verdicts = id_map_new(NULL);
    struct selection selection = {analysis, plan, selector.name, shares, near, verdicts, false};
    if (selector.kind == SELECT_ACTOR)
        select_actors(&selection, false);
    if (selector.kind == SELECT_ACTOR && !selection.found)
        select_actors(&selection, true);
    if (selector.kind == SELECT_FUNCTION)
        select_function(&selection);
    if (selector.kind == SELECT_LOCK)
        select_lock(&selection);
    if (selector.kind == SELECT_DELAY && !mark_delays(analysis, plan, NULL, shares)) {
        fail(error, "no delay was injected in this subject's time");
        return NULL;
    }
    if (selector.kind != SELECT_DELAY && !selection.found) {
        fail(error, "no %s named '%s' was %s in this subject's time%s",
             selector_noun(selector.kind), selector.name,
             selector.kind == SELECT_LOCK ? "waited for" : "seen", near_names_hint(near));
        return NULL;
    }
    select_servers(&selection);
    return g_steal_pointer(&shares);
}
