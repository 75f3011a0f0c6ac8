#include "causal/waiters.h"

#include "causal/tally.h"
#include "causal/units.h"
#include "store/eras.h"

struct search {
    struct analysis *analysis;
    struct stretch awaited;
    int64_t deadline;
};

static bool is_late(uint32_t actor, int64_t ts, const void *search)
{
    (void)actor, (void)ts;
    return g_get_monotonic_time() > ((const struct search *)search)->deadline;
}

static void count_wait(struct waiter *waiter, const struct span *span, int64_t ns, bool inferred)
{
    if (ns <= 0)
        return;
    add_time(&waiter->ns, ns);
    waiter->count++;
    waiter->inferred |= inferred;
    if (ns > waiter->longest_ns) {
        waiter->longest = *span;
        waiter->longest_ns = ns;
    }
}

static void examine_wait(const struct search *search, const struct span *span,
                         struct waiter *waiter)
{
    // A task that is queued for its worker still waits for somebody.
    int64_t end = span->flags & SPAN_QUEUED ? span->ran : span->woke;
    struct subject wait = {.actor = span->actor,
                           .start = span->start,
                           .end = end,
                           .from = MAX(span->start, search->awaited.start),
                           .to = MIN(end, search->awaited.end)};
    if (wait.from >= wait.to)
        return;
    struct walk_limit limit = {.stop = is_late, .data = search, .max_steps = SIZE_MAX};
    g_autoptr(path_t) path = path_walk(search->analysis->db, search->analysis->spans, wait, &limit);
    int64_t ns = 0;
    bool inferred = false;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        if (step->actor == search->awaited.actor) {
            ns += step->end - step->start;
            inferred |= step->flags & STEP_INFERRED;
        }
    }
    count_wait(waiter, span, ns, inferred);
}

// Which of the rivals held the CPU when is not stored, so this is an upper bound.
static void examine_ready(struct stretch awaited, const struct span *span, struct waiter *waiter)
{
    for (int i = 0; i < MAX_BEHIND && !(span->flags & SPAN_QUEUED); i++)
        if (span->behind[i] == awaited.actor)
            count_wait(waiter, span, MIN(span->ran, awaited.end) - MAX(span->woke, awaited.start),
                       true);
}

static void examine_actor(const struct search *search, uint32_t actor, GArray *waiters)
{
    struct waiter blocked = {0}, idle = {.idle = true}, ready = {.for_cpu = true};
    struct span span = {.start = search->awaited.end};
    while (span.start > search->awaited.start && !is_late(actor, span.start, search) &&
           span_before(search->analysis->spans, actor, span.start, &span)) {
        if (!(span.flags & SPAN_IDLE))
            examine_wait(search, &span, span.flags & SPAN_REQUEST ? &idle : &blocked);
        examine_ready(search->awaited, &span, &ready);
    }
    const struct waiter kinds[] = {blocked, idle, ready};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (kinds[i].count)
            g_array_append_val(waiters, kinds[i]);
}

static int by_importance(const void *left, const void *right)
{
    const struct waiter *a = left, *b = right;
    return COMPARE(a->idle, b->idle) ?: COMPARE(b->ns, a->ns);
}

GArray *waiters_find(struct analysis *analysis, struct stretch awaited, int64_t deadline,
                     bool *complete)
{
    struct search search = {analysis, awaited, deadline};
    GArray *waiters = g_array_new(false, false, sizeof(struct waiter));
    sqlite3_stmt *row =
        db_query(analysis->db, "SELECT actor_id FROM " LIVES_BETWEEN " WHERE actor_id != ?",
                 DB_INT(awaited.start), DB_INT(awaited.end), DB_INT(awaited.actor));
    while ((*complete = !is_late(0, 0, &search)) && db_next(analysis->db, row))
        examine_actor(&search, sqlite3_column_int64(row, 0), waiters);
    sqlite3_reset(row);
    g_array_sort(waiters, by_importance);
    return waiters;
}
