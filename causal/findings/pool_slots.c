// pool-exhausted, for semaphores and connection pools. They look like locks or conditions, but
// several actors hold them at once, each from its own wakeup until it wakes the next.
#include "causal/findings/holds.h"

enum { MAX_HAND_OFFS_ON_PATH = 20000, MAX_HAND_OFFS_READ = 4000, MAX_POOLS_MEASURED = 8 };

// The waits on one resource that the path leads into.
struct line {
    int64_t ns;
    int64_t from, to;
    struct span longest, latest;
    GHashTable *waiters; // actor -> time
};

static void free_line(void *line)
{
    g_hash_table_unref(((struct line *)line)->waiters);
    g_free(line);
}

// A thread's lock is known by its stack to be exclusive.
static bool may_be_a_pool(const struct span *wait)
{
    return wait->resource && ((wait->cause == CAUSE_LOCK && wait->flags & SPAN_QUEUED) ||
                              wait->cause == CAUSE_FUTEX || wait->cause == CAUSE_CONDITION ||
                              wait->cause == CAUSE_FUTURE);
}

// Waits come latest first, and only the time that none has covered yet is added.
static void add_wait(GHashTable *lines, const struct span *wait, int64_t from, int64_t to)
{
    struct line *line = id_map_get(lines, wait->resource);
    if (!line) {
        line = g_new(struct line, 1);
        *line = (struct line){
            .from = to, .to = to, .longest = *wait, .latest = *wait, .waiters = id_map_new(NULL)};
        id_map_put(lines, wait->resource, line);
    }
    if (from >= line->from)
        return;
    line->ns += MIN(to, line->from) - from;
    id_map_add(line->waiters, wait->actor, MIN(to, line->from) - from);
    line->from = from;
    if (wait->woke - wait->start > line->longest.woke - line->longest.start)
        line->longest = *wait;
}

static bool is_ended_by(const struct inquiry *inquiry, uint32_t actor, const struct step *step,
                        struct span *wait)
{
    return span_before(inquiry->analysis->spans, actor, step->end, wait) &&
           wait->waker.actor == step->actor && wait->woke >= step->end;
}

// The next step is the waiter's, or else that of the worker for which it then queued.
static bool wait_ended_by(const struct inquiry *inquiry, const struct step *step, struct span *wait)
{
    const struct path *path = inquiry->path;
    for (const struct via *via = path_via(path, step[1].via); via; via = path_via(path, via->outer))
        if (is_wait_for_worker(via) && is_ended_by(inquiry, via->actor, step, wait))
            return true;
    return is_ended_by(inquiry, step[1].actor, step, wait);
}

static GHashTable *lines_on_path(const struct inquiry *inquiry)
{
    const struct path *path = inquiry->path;
    GHashTable *lines = id_map_new(free_line);
    for (size_t i = path->steps->len - 1, seen = 0; i-- && seen < MAX_HAND_OFFS_ON_PATH;) {
        const struct step *step = path_step(path, i);
        struct span wait;
        if ((step->link != LINK_WAKE && step->link != LINK_LOCK) || inquiry->explained[i])
            continue;
        seen++;
        if (wait_ended_by(inquiry, step, &wait) && may_be_a_pool(&wait))
            add_wait(lines, &wait, MAX(wait.start, path->subject.from), step->end);
    }
    return lines;
}

// How a holder came by what it gave back.
struct taking {
    int64_t ts;  // -1 if there is no telling
    bool waited; // for it; otherwise `ts` is when its last call began
    int calls;   // since
};

static struct taking taking_before(struct analysis *analysis, uint32_t resource, uint32_t holder,
                                   int64_t given)
{
    enum { MAX_SPANS_HELD = 64 };
    struct taking taking = {.ts = -1};
    struct span span = {.start = given};
    for (int i = 0; i < MAX_SPANS_HELD && span_before(analysis->spans, holder, span.start, &span);
         i++) {
        if (span.woke > span.start && span.resource == resource)
            return (struct taking){span.ran, true, taking.calls};
        if (is_wait_for_result(&span) && !taking.calls++)
            taking.ts = span.start;
    }
    return taking;
}

struct tenure {
    int64_t ts;
    int change;
};

static int by_time(const void *left, const void *right)
{
    const struct tenure *a = left, *b = right;
    return COMPARE(a->ts, b->ts) ?: COMPARE(a->change, b->change);
}

// The number of holders that was reached for at least half of the time in which there were any.
static int64_t usual_level(GArray *changes)
{
    g_array_sort(changes, by_time);
    const struct tenure *all = (struct tenure *)changes->data;
    g_autofree int64_t *time_at = g_new0(int64_t, changes->len / 2 + 1);
    int64_t level = 0, held = 0;
    for (size_t i = 0; i + 1 < changes->len; i++) {
        level += all[i].change;
        time_at[level] += all[i + 1].ts - all[i].ts;
        held += level ? all[i + 1].ts - all[i].ts : 0;
    }
    int64_t above = 0;
    for (level = changes->len / 2; level > 0 && (above += time_at[level]) * 2 < held;)
        level--;
    return level;
}

// The waits on the same resource that were ended at about the same time: waker, end, start.
static sqlite3_stmt *hand_offs_around(struct analysis *analysis, const struct span *wait)
{
    struct taking taking =
        taking_before(analysis, wait->resource, wait->waker.actor, wait->waker.ts);
    int64_t reach =
        MAX(wait->woke - wait->start, taking.ts < 0 ? 0 : 4 * (wait->waker.ts - taking.ts));
    return db_query(
        analysis->db,
        "SELECT waker_id, s.start_ns + wait_ns - transit_ns, s.start_ns FROM _lives l CROSS JOIN "
        "_spans s"
        " ON s.actor_id = l.actor_id AND s.start_ns BETWEEN ?2 AND ?3 WHERE l.start_ns < ?3"
        " AND l.end_ns > ?2 AND resource_id = ?1 AND waker_serial NOT NULL ORDER BY 2 LIMIT ?4",
        DB_INT(wait->resource), DB_INT(wait->start - reach), DB_INT(wait->woke + reach),
        DB_INT(MAX_HAND_OFFS_READ));
}

// Holders who woke nobody are not seen, so there may have been more.
static int64_t holders_at_once(struct analysis *analysis, const struct span *wait)
{
    g_autoptr(GArray) changes = g_array_new(false, false, sizeof(struct tenure));
    g_autoptr(GHashTable) last_given = id_map_new(NULL);
    int64_t turn_takers = 0;
    for (sqlite3_stmt *row = hand_offs_around(analysis, wait); db_next(analysis->db, row);) {
        uint32_t holder = sqlite3_column_int64(row, 0);
        int64_t given = sqlite3_column_int64(row, 1), wanted = sqlite3_column_int64(row, 2);
        struct taking taking = taking_before(analysis, wait->resource, holder, given);
        bool is_repeat = (int64_t)id_map_number(last_given, holder) > taking.ts;
        id_map_put_number(last_given, holder, given);
        // After several calls, it may have let go and taken it again while nobody was waiting.
        int64_t taken = taking.waited && taking.calls <= 1 ? taking.ts : MAX(taking.ts, wanted);
        if (taking.ts < 0 || is_repeat || taken >= given || !taking.calls)
            continue;
        turn_takers += taking.waited;
        g_array_append_vals(changes, (struct tenure[]){{taken, 1}, {given, -1}}, 2);
    }
    // Those who only ever signal a condition hold nothing.
    bool is_shared = wait->cause == CAUSE_LOCK || turn_takers * 8 >= changes->len;
    return is_shared ? usual_level(changes) : 0;
}

static int64_t slots_of(struct inquiry *inquiry, const struct line *line)
{
    const struct span *wait = &line->longest;
    GHashTable *known = inquiry->pool_sizes;
    if (!id_map_get(known, wait->resource) && g_hash_table_size(known) < MAX_POOLS_MEASURED &&
        (wait->cause == CAUSE_LOCK ||
         has_waited_on(inquiry, line->latest.waker.actor, wait->resource, line->to)))
        id_map_put_number(known, wait->resource, 1 + holders_at_once(inquiry->analysis, wait));
    return (int64_t)id_map_number(known, wait->resource) - 1;
}

static void report(struct inquiry *inquiry, const struct line *line, int64_t slots)
{
    const struct span *wait = &line->longest;
    int64_t taken =
        taking_before(inquiry->analysis, wait->resource, wait->waker.actor, wait->waker.ts).ts;
    g_auto(tally_t) deeds;
    tally_own_steps(&deeds, inquiry->analysis, wait->waker.actor, taken < 0 ? wait->start : taken,
                    wait->waker.ts);
    GString *text = g_string_new(NULL);
    append_foremost(text, inquiry->names, line->waiters);
    g_string_append_printf(text, " queued %s at %s", DURATION(line->ns),
                           catalog_resource(inquiry->names, wait->resource)->name ?: "a pool");
    append_site(text, inquiry->names, wait->stack);
    g_string_append_printf(
        text, ", which about %" G_GINT64_FORMAT " others held at a time. One of them, ", slots);
    append_actor(text, inquiry->names, wait->waker.actor);
    g_string_append_printf(text, ", held it for %s and ", DURATION(deeds.ns));
    append_deeds(text, inquiry->names, &deeds);
    g_string_append_c(text, '.');
    add_finding(
        inquiry,
        (struct finding){
            .kind = "pool-exhausted",
            .cost = line->ns,
            .remedy =
                "Enlarge the pool if the other side can take it, or hold each place for less.",
            .start = MAX(wait->start, line->from),
            .end = MIN(wait->woke, inquiry->path->subject.to),
            .culprit = wait->waker.actor,
            .delayed = id_map_largest(line->waiters),
            .resource = wait->resource,
            .stack = main_stack(&deeds)},
        text);
    explain_between(inquiry, line->from, line->to);
}

void find_pool_slots(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) lines = lines_on_path(inquiry);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lines);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct line *line = value;
        int64_t slots = is_notable(inquiry, line->ns) ? slots_of(inquiry, line) : 0;
        if (slots > 1)
            report(inquiry, line, slots);
    }
}
