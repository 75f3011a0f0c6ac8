// thundering-herd: one event wakes many, and nearly all of them find nothing to do. They are not on
// the path, so the threads that wait most often are examined directly.
#include <inttypes.h>

#include "causal/findings/inquiry.h"

enum { MAX_SLEEPERS = 128, MAX_SPANS_EACH = 2000, LEAST_WAKEUPS = 8, LEAST_HERD = 4 };
// Little more than the two context switches cost when they are recorded.
enum { BRIEF_NS = 100 * MICROSECOND };

struct wakeup {
    uint32_t actor, resource, stack;
    struct origin waker;
    int64_t woke, slept; // again
    int64_t ran;
    bool futile;
};

static bool may_be_shared(const struct span *span)
{
    if (span->woke == span->start || !span->resource ||
        span->flags & (SPAN_UNENDED | SPAN_FOR_ROOM))
        return false;
    return span->flags & SPAN_BROADCAST
               ? span->cause != CAUSE_LOCK
               : span->cause == CAUSE_SOCKET || span->cause == CAUSE_PIPE ||
                     span->cause == CAUSE_EVENT;
}

static bool has_read(struct db *db, const struct wakeup *wakeup)
{
    return db_int(db, false,
                  "SELECT 1 FROM _messages WHERE actor_id = ? AND read_ns BETWEEN ? AND ?",
                  DB_INT(wakeup->actor), DB_INT(wakeup->woke), DB_INT(wakeup->slept));
}

// A wakeup is futile if the thread soon waits in the same place again, having at most taken a lock.
static void add_wakeups(GArray *wakeups, struct db *db, const GArray *spans)
{
    const struct span *all = (struct span *)spans->data;
    for (size_t i = 0; i < spans->len; i++) {
        if (!may_be_shared(&all[i]))
            continue;
        struct wakeup wakeup = {.actor = all[i].actor,
                                .resource = all[i].resource,
                                .stack = all[i].stack,
                                .waker = all[i].waker,
                                .woke = all[i].woke,
                                .ran = all[i].end - all[i].ran};
        size_t next = i + 1;
        for (; next < spans->len &&
               (all[next].woke == all[next].start || all[next].cause == CAUSE_LOCK);
             next++)
            wakeup.ran += all[next].end - all[next].ran;
        if (next == spans->len)
            break;
        wakeup.slept = all[next].start;
        wakeup.futile = all[next].stack == wakeup.stack && wakeup.ran < BRIEF_NS &&
                        (all[i].flags & SPAN_BROADCAST || !has_read(db, &wakeup));
        g_array_append_val(wakeups, wakeup);
    }
}

static GArray *first_spans(struct db *db, uint32_t actor, int64_t from, int64_t to)
{
    GArray *spans = g_array_new(false, false, sizeof(struct span));
    struct span_scan rows = spans_between(db, actor, from, to);
    for (struct span span; span_next(&rows, &span);) {
        if (g_array_append_val(spans, span)->len == MAX_SPANS_EACH)
            break;
    }
    return spans;
}

static GArray *wakeups_of_sleepers(const struct inquiry *inquiry)
{
    struct db *db = inquiry->analysis->db;
    const struct subject *subject = &inquiry->path->subject;
    GArray *wakeups = g_array_new(false, false, sizeof(struct wakeup));
    sqlite3_stmt *row = db_query(
        db,
        "SELECT actor_id FROM _lives WHERE voluntary_switches >= ? AND start_ns < ? AND end_ns > ?"
        " ORDER BY voluntary_switches DESC LIMIT ?",
        DB_INT(LEAST_WAKEUPS), DB_INT(subject->to), DB_INT(subject->from), DB_INT(MAX_SLEEPERS));
    while (db_next(db, row)) {
        g_autoptr(GArray) spans =
            first_spans(db, sqlite3_column_int64(row, 0), subject->from, subject->to);
        add_wakeups(wakeups, db, spans);
    }
    return wakeups;
}

static int by_time(const void *left, const void *right)
{
    return COMPARE(((const struct wakeup *)left)->woke, ((const struct wakeup *)right)->woke);
}

// The wakeups in one place. A stampede is those of one event.
struct herd {
    int64_t stampedes, woken, futile, wasted;
    int64_t ns, covered; // the time in which anybody was up in vain, and its end so far
    struct wakeup first, last;
    GHashTable *awake; // in the present stampede
};

static void free_herd(void *herd)
{
    g_hash_table_unref(((struct herd *)herd)->awake);
    g_free(herd);
}

static void add_to_herd(struct herd *herd, const struct wakeup *wakeup)
{
    if (!herd->woken || id_map_get(herd->awake, wakeup->actor)) {
        g_hash_table_remove_all(herd->awake);
        herd->stampedes++;
    }
    id_map_put_number(herd->awake, wakeup->actor, true);
    herd->first = herd->woken++ ? herd->first : *wakeup;
    if (!wakeup->futile)
        return;
    herd->last = wakeup->waker.actor || !herd->last.waker.actor ? *wakeup : herd->last;
    herd->futile++;
    herd->wasted += wakeup->ran;
    herd->ns += MAX(0, wakeup->slept - MAX(wakeup->woke, herd->covered));
    herd->covered = MAX(herd->covered, wakeup->slept);
}

static void report(struct inquiry *inquiry, const struct herd *herd)
{
    struct catalog *names = inquiry->names;
    const struct wakeup *example = &herd->last;
    int64_t woken = (herd->woken + herd->stampedes / 2) / herd->stampedes;
    // One of them took the item, however quickly.
    GString *text = g_string_new("Each time that ");
    if (example->waker.actor)
        append_actor(text, names, example->waker.actor);
    g_string_append_printf(text, "%s signalled %s", example->waker.actor ? "" : "something",
                           catalog_resource(names, example->resource)->name ?: "them");
    append_site(text, names, example->waker.stack);
    g_string_append_printf(
        text, ", about %" PRId64 " threads woke, and %" PRId64 " of them slept again at once",
        woken, MIN(woken - 1, (herd->futile + herd->stampedes / 2) / herd->stampedes));
    append_site(text, names, example->stack);
    g_string_append_printf(text, ". In %" PRId64 " such rounds they used %s of CPU.",
                           herd->stampedes, DURATION(herd->wasted));
    add_finding(
        inquiry,
        (struct finding){
            .kind = "thundering-herd",
            .cost = herd->ns,
            .remedy = "Wake one waiter for each item: signal rather than broadcast, or use "
                      "EPOLLEXCLUSIVE.",
            .evidence = sql_evidence(
                "SELECT start_ns + dur_ns AS woke_ns, actor_id, waker_id, resource, site FROM waits"
                " WHERE stack_id = %u AND woke_ns >= %" PRId64 " ORDER BY woke_ns LIMIT %" PRId64,
                example->stack, herd->first.woke, 2 * woken),
            .start = herd->first.woke,
            .end = herd->covered,
            .culprit = example->waker.actor,
            .delayed = example->actor,
            .resource = example->resource,
            .stack = example->waker.stack},
        text);
}

static bool is_herd(const struct inquiry *inquiry, const struct herd *herd)
{
    const struct wakeup *example = &herd->last;
    int64_t span = herd->covered - herd->first.woke;
    // Those at a barrier all wake each other, and a herd that matters is up a good part of the
    // time.
    return herd->stampedes >= LEAST_WAKEUPS && herd->woken >= LEAST_HERD * herd->stampedes &&
           herd->futile * 4 >= herd->woken * 3 && herd->wasted >= MILLISECOND &&
           herd->ns >= span / 100 &&
           !(example->waker.actor &&
             has_waited_on(inquiry, example->waker.actor, example->resource, example->woke));
}

void find_thundering_herd(struct inquiry *inquiry)
{
    if (!inquiry->is_default)
        return;
    g_autoptr(GArray) wakeups = wakeups_of_sleepers(inquiry);
    g_autoptr(GHashTable) herds = id_map_new(free_herd);
    g_array_sort(wakeups, by_time);
    for (size_t i = 0; i < wakeups->len; i++) {
        const struct wakeup *wakeup = &g_array_index(wakeups, struct wakeup, i);
        // One condition variable may be several futexes.
        uint64_t place =
            id_pair(wakeup->stack,
                    g_str_hash(catalog_resource(inquiry->names, wakeup->resource)->name ?: ""));
        if (!id_map_get(herds, place))
            id_map_put(herds, place,
                       g_memdup2(&(struct herd){.awake = id_map_new(NULL)}, sizeof(struct herd)));
        add_to_herd(id_map_get(herds, place), wakeup);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, herds);
    for (void *herd; g_hash_table_iter_next(&iterator, NULL, &herd);)
        if (is_herd(inquiry, herd))
            report(inquiry, herd);
}
