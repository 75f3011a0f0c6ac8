// A request that had been read, but waited while the thread that answered it served others:
// pool-exhausted if that thread was a worker, and mailbox-backlog if it was the reader itself.
#include "causal/findings/holds.h"

static bool is_wait_for_turn(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return wait->was_read;
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    if (!is_notable(inquiry, delay->ns - delay->deeds.time_in[STATE_READY]))
        return;
    GString *text = g_string_new(NULL);
    g_string_printf(text,
                    "The request had been read, but waited %s behind others (inferred). Meanwhile ",
                    DURATION(delay->ns));
    append_holders(text, inquiry->names, delay);
    g_string_append_c(text, '.');
    struct finding pool = {.kind = "pool-exhausted",
                           .remedy = "Enlarge the pool, or give slow requests one of their own."};
    struct finding backlog = {.kind = "mailbox-backlog",
                              .remedy =
                                  "It takes one request at a time: hand slow ones to workers."};
    add_delay(inquiry, delay, delay->longest.holder == delay->longest.wait.actor ? backlog : pool,
              text);
}

void find_request_turn(struct inquiry *inquiry)
{
    g_autoptr(spool_t) holds = holds_under(inquiry, is_wait_for_turn);
    g_autoptr(GHashTable) delays = delays_new();
    for (size_t i = 0; i < holds->len; i++)
        delays_add(delays, 0, inquiry, spool_at(holds, i));
    report_notable(inquiry, delays, report);
}
