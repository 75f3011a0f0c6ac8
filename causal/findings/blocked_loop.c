// blocked-loop: a task was ready, and another kept its worker without yielding.
#include "causal/findings/holds.h"

// A stall this long is felt however long its victim lives.
enum { FELT_NS = 10 * NOISE_NS };

static bool is_wanted(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return is_wait_for_worker(wait);
}

// Time without a CPU is not the holder's doing.
static int64_t own_time(const struct path *path, const struct hold *hold)
{
    int64_t ns = hold->to - hold->from;
    for (uint32_t i = hold->first; i < hold->end; i++) {
        const struct step *step = path_step(path, i);
        if (step->state == STATE_UNKNOWN ||
            (step->state == STATE_READY && step->cause != CAUSE_QUEUE))
            ns -= step_ns(step);
    }
    // A short poll that was preempted blocked nobody.
    int64_t whole = hold->to - hold->from;
    return ns > whole / 2 || ns > MAX(NOISE_NS, whole / 8) ? ns : 0;
}

// Where tasks are preempted none can block the others. There are just too few threads for them.
static void report_shortage(struct inquiry *inquiry, const struct delay *delay)
{
    if (!is_notable(inquiry, delay->ns))
        return;
    GString *text = g_string_new(NULL);
    append_foremost(text, inquiry->names, delay->waiters);
    g_string_append_printf(text, " spent %s ready to run, but without a thread. Meanwhile ",
                           DURATION(delay->ns));
    append_holders(text, inquiry->names, delay);
    g_string_append_c(text, '.');
    const char *remedy =
        "Make that work cheaper, run less of it at once, or let the runtime use more CPUs.";
    add_delay(inquiry, delay, (struct finding){.kind = "cpu-starved", .remedy = remedy}, text);
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    struct catalog *names = inquiry->names;
    bool is_task = catalog_actor(names, delay->longest.holder)->is_task;
    GString *text = g_string_new(NULL);
    append_holders(text, names, delay);
    g_string_append(text, is_task ? " without yielding its thread. " : ", outside any task. ");
    append_foremost(text, names, delay->waiters);
    g_string_append_printf(text, " %s ready behind it for %s",
                           g_hash_table_size(delay->waiters) > 1 ? "stood" : "was",
                           DURATION(delay->ns));
    if (delay->holds->len > 1)
        g_string_append_printf(text, ", in %zu stalls of up to %s", delay->holds->len,
                               DURATION(delay->longest.to - delay->longest.from));
    g_string_append_c(text, '.');
    const char *remedy =
        holders_waited(delay)
            ? "Use the asynchronous form of that call, or move it to a thread."
            : "Move that work to a thread or a process, or yield between its parts.";
    add_delay(inquiry, delay, (struct finding){.kind = "blocked-loop", .remedy = remedy}, text);
}

void find_blocked_loop(struct inquiry *inquiry)
{
    g_autoptr(spool_t) holds = holds_under(inquiry, is_wanted);
    g_autoptr(GHashTable) delays = delays_new();
    g_autoptr(GHashTable) felt = id_map_new(NULL);
    for (size_t i = 0; i < holds->len; i++) {
        const struct hold *hold = spool_at(holds, i);
        int64_t ns = own_time(inquiry->path, hold);
        // Many short polls make a busy loop, not a blocked one.
        if (ns < MILLISECOND || hold->holder == hold->wait.actor || is_pool_queue(inquiry, hold))
            continue;
        uint64_t key = likeness_of(inquiry->names, hold->holder);
        delays_add(delays, key, inquiry, hold);
        if (ns >= FELT_NS && inquiry->standing != STANDING_MAIN)
            id_map_put_number(felt, key, true);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, delays);
    for (void *key, *delay; g_hash_table_iter_next(&iterator, &key, &delay);)
        if (is_notable(inquiry, ((struct delay *)delay)->ns) || g_hash_table_contains(felt, key))
            (is_preempted(inquiry, ((struct delay *)delay)->longest.wait.actor)
                 ? report_shortage
                 : report)(inquiry, delay);
}
