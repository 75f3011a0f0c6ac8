// back-pressure: waits for room in a pipe, socket or queue.
#include "causal/findings/holds.h"

static bool is_wait_for_room(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return wait->for_room && wait->cause != CAUSE_TIMER;
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    // A reader without a CPU is not slow by its own doing.
    if (!is_notable(inquiry, delay->ns - delay->deeds.time_in[STATE_READY]))
        return;
    const struct via *wait = &delay->longest.wait;
    GString *text = g_string_new(NULL);
    append_waited(text, inquiry->names, delay);
    g_string_append_printf(text, " for room in %s",
                           catalog_resource(inquiry->names, wait->resource)->name
                               ?: "a full buffer");
    append_site(text, inquiry->names, wait->stack);
    g_string_append(text, ". Its reader ");
    append_holders(text, inquiry->names, delay);
    g_string_append_c(text, '.');
    add_delay(inquiry, delay,
              (struct finding){.kind = "back-pressure",
                               .remedy = "The reader sets the pace: speed it up, or send it less. "
                                         "A larger buffer helps only with bursts."},
              text);
}

void find_back_pressure(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) delays = delays_by_resource(inquiry, is_wait_for_room);
    report_notable(inquiry, delays, report);
}
