// lock-contention and lock-held-across-wait, which differ in what the holders were doing.
#include "causal/findings/holds.h"

static bool is_wait_for_lock(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return (wait->cause == CAUSE_LOCK || wait->cause == CAUSE_FUTEX) && !wait->for_room;
}

// Those who take turns at a lock all wait for it. A semaphore that signals has its own waiters.
static bool is_taken_in_turns(const struct inquiry *inquiry, const struct delay *delay)
{
    uint32_t holder = id_map_largest(delay->holders);
    return delay->longest.passed_on ||
           (holder &&
            has_waited_on(inquiry, holder, delay->longest.wait.resource, delay->longest.to));
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    const struct hold *longest = &delay->longest;
    bool unclassified = longest->wait.cause == CAUSE_FUTEX;
    // A wait with no end and no holder is a hang, of which nothing here could say more.
    if ((unclassified && !is_taken_in_turns(inquiry, delay)) ||
        (!longest->holder &&
         path_step(inquiry->path, longest->first)->flags & (STEP_UNENDED | STEP_INTERRUPTED)))
        return;
    const char *name = catalog_resource(inquiry->names, longest->wait.resource)->name;
    GString *text = g_string_new(NULL);
    append_waited(text, inquiry->names, delay);
    g_string_append_printf(text, " for %s lock%s%s", name ? "the" : "a", name ? " " : "",
                           name ?: "");
    append_site(text, inquiry->names, longest->wait.stack);
    g_string_append(text, ". Its holder ");
    append_holders(text, inquiry->names, delay);
    g_string_append(text, unclassified ? " (inferred: it may be a semaphore)." : ".");
    struct finding contended = {
        .kind = "lock-contention",
        .remedy =
            "Hold the lock for less, take it less often, or split it so that fewer share it."};
    struct finding across = {
        .kind = "lock-held-across-wait",
        .remedy =
            "Release the lock before waiting: copy what is needed, and make the call outside."};
    add_delay(inquiry, delay, holders_waited(delay) ? across : contended, text);
}

void find_lock_delays(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) delays = delays_by_resource(inquiry, is_wait_for_lock);
    report_notable(inquiry, delays, report);
}
