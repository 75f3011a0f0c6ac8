// A lock of the program's own making, such as a database's on a row: the server of one connection
// waited until that of another let it go on.
#include "causal/findings/holds.h"

static bool is_wait_for_rival(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return wait->by_rival;
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    GString *text = g_string_new(NULL);
    append_waited(text, inquiry->names, delay);
    append_site(text, inquiry->names, delay->longest.wait.stack);
    g_string_append(text, " until the server of another connection let it go on, so that one held"
                          " something such as a lock on a row (inferred). Meanwhile ");
    append_holders(text, inquiry->names, delay);
    g_string_append_c(text, '.');
    add_delay(inquiry, delay,
              (struct finding){
                  .kind = holders_waited(delay) ? "lock-held-across-wait" : "lock-contention",
                  .remedy = "Have the other client let go sooner: keep its transactions "
                            "short, and do its slow work outside them."},
              text);
}

void find_rival(struct inquiry *inquiry)
{
    g_autoptr(spool_t) holds = holds_under(inquiry, is_wait_for_rival);
    g_autoptr(GHashTable) delays = delays_new();
    for (size_t i = 0; i < holds->len; i++) {
        const struct hold *hold = spool_at(holds, i);
        delays_add(delays, hold->wait.stack, inquiry, hold);
    }
    report_notable(inquiry, delays, report);
}
