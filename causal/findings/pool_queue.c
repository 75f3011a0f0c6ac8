// pool-exhausted, where the queue is seen: jobs that were ready while a pool's threads ran others.
#include "causal/findings/holds.h"
#include "store/eras.h"

enum { MAX_THREADS = 4096 };

// A job is a task that keeps its thread from its start to its end.
static bool is_job(const struct inquiry *inquiry, uint32_t actor)
{
    const struct actor *task = catalog_actor(inquiry->names, actor);
    return task->is_task && task->never_stopped;
}

// The thread that the actor was on at that moment.
static uint32_t thread_at(const struct inquiry *inquiry, uint32_t actor, int64_t ts)
{
    struct span span;
    if (!span_before(inquiry->analysis->spans, actor, ts, &span))
        return 0;
    return span.flags & SPAN_TASK ? span.partner : actor;
}

bool is_preempted(const struct inquiry *inquiry, uint32_t task)
{
    return db_int(inquiry->analysis->db, 0,
                  "SELECT 1 FROM capture, _actors WHERE key = 'preemptive_runtime' AND id = ?"
                  " AND runtime = value",
                  DB_INT(task));
}

bool is_pool_queue(const struct inquiry *inquiry, const struct hold *hold)
{
    if (!is_job(inquiry, hold->wait.actor) || !is_job(inquiry, hold->holder) ||
        is_preempted(inquiry, hold->holder))
        return false;
    // A loop may well have two tasks that never suspend, but it runs whoever spawned them too.
    const struct actor *job = catalog_actor(inquiry->names, hold->wait.actor);
    const struct actor *ahead = catalog_actor(inquiry->names, hold->holder);
    uint32_t worker = thread_at(inquiry, hold->holder, hold->to);
    return thread_at(inquiry, job->parent, job->start) != worker &&
           thread_at(inquiry, ahead->parent, ahead->start) != worker;
}

static bool is_wanted(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return is_wait_for_worker(wait);
}

// How many threads were running jobs of this process at that moment.
static int64_t busy_workers(const struct inquiry *inquiry, uint32_t pid, int64_t ts)
{
    struct db *db = inquiry->analysis->db;
    sqlite3_stmt *row =
        db_query(db,
                 "SELECT id FROM " LIVES_BETWEEN " CROSS JOIN _actors ON id = actor_id"
                 " WHERE pid = ? AND tid LIMIT ?",
                 DB_INT(ts - 1), DB_INT(ts), DB_INT(pid), DB_INT(MAX_THREADS));
    int64_t busy = 0;
    while (db_next(db, row)) {
        struct span span;
        busy += span_before(inquiry->analysis->spans, sqlite3_column_int64(row, 0), ts, &span) &&
                span.end >= ts && span.partner && is_job(inquiry, span.partner);
    }
    return busy;
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    struct catalog *names = inquiry->names;
    const struct hold *longest = &delay->longest;
    const struct actor *job = catalog_actor(names, id_map_largest(delay->waiters));
    struct span first = {0};
    span_before(inquiry->analysis->spans, job->id, job->start + 1, &first);
    GString *text = g_string_new(NULL);
    append_foremost(text, names, delay->waiters);
    g_string_append_printf(text, " queued %s for a pool's thread", DURATION(delay->ns));
    if (g_hash_table_size(delay->waiters) == 1 && first.end > first.ran)
        g_string_append_printf(text, ", and then ran %s", DURATION(job->end - first.ran));
    if (inquiry->standing == STANDING_MAIN) {
        g_string_append(text, "; ");
        append_count(text, busy_workers(inquiry, job->pid, (longest->from + longest->to) / 2),
                     "job");
        g_string_append(text, " ran at a time");
    }
    g_string_append(text, ". Ahead of it, ");
    append_holders(text, names, delay);
    g_string_append_c(text, '.');
    const char *remedy =
        holders_waited(delay)
            ? "Enlarge the pool, or give the slow jobs one of their own."
            : "Enlarge the pool if CPUs are free, or give short jobs one of their own.";
    add_delay(inquiry, delay, (struct finding){.kind = "pool-exhausted", .remedy = remedy}, text);
}

void find_pool_queue(struct inquiry *inquiry)
{
    g_autoptr(spool_t) holds = holds_under(inquiry, is_wanted);
    g_autoptr(GHashTable) delays = delays_new();
    int64_t queued = 0;
    for (size_t i = 0; i < holds->len; i++)
        queued += spool_index(holds, struct hold, i).to - spool_index(holds, struct hold, i).from;
    for (size_t i = 0; i < holds->len && is_notable(inquiry, queued); i++) {
        const struct hold *hold = spool_at(holds, i);
        if (is_pool_queue(inquiry, hold))
            delays_add(delays, catalog_actor(inquiry->names, hold->holder)->pid, inquiry, hold);
    }
    report_notable(inquiry, delays, report);
}
