// gil: waits for the one lock that an interpreter's threads need in order to run at all.
#include "causal/findings/holds.h"

static bool is_wait_for_interpreter(const struct inquiry *inquiry, const struct via *wait)
{
    return wait->cause == CAUSE_LOCK &&
           g_strcmp0(catalog_resource(inquiry->names, wait->resource)->name, INTERPRETER_LOCK) == 0;
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    GString *text = g_string_new(NULL);
    append_waited(text, inquiry->names, delay);
    g_string_append(text, " for the " INTERPRETER_LOCK ". Its holder ");
    append_holders(text, inquiry->names, delay);
    g_string_append_c(text, '.');
    add_delay(inquiry, delay,
              (struct finding){.kind = "gil",
                               .remedy = "Move the computing to another process, or into native "
                                         "code that releases the " INTERPRETER_LOCK "."},
              text);
}

void find_gil(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) delays = delays_by_resource(inquiry, is_wait_for_interpreter);
    report_notable(inquiry, delays, report);
}
