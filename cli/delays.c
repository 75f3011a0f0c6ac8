// --inject-delay, as `record` and `experiment` take it.
#include <string.h>

#include "bpf/delay_records.h"
#include "causal/units.h"
#include "cli/cli.h"
#include "collector/runtimes/delay/delay.h"

static void clear_delay(void *delay)
{
    g_free(((struct delay *)delay)->selector.name);
}

static bool add_delay(GArray *delays, const char *text, GError **error)
{
    const char *at = strchr(text, '@');
    g_autofree char *time = g_strndup(text, strcspn(text, "@"));
    struct delay delay;
    if (!at)
        return fail_usage(error, "'%s' is not a delay: write it like 100us@lock:NAME", text);
    if (!parse_duration(time, 1, &delay.ns, error))
        return false;
    if (delay.ns > LONGEST_DELAY_NS)
        return fail_usage(error, "a delay may be at most %s, not %s", DURATION(LONGEST_DELAY_NS),
                          time);
    if (delays->len == MAX_DELAYS)
        return fail_usage(error, "--inject-delay takes at most %d delays", MAX_DELAYS);
    if (!selector_parse(at + 1, &delay.selector, error))
        return false;
    g_array_append_val(delays, delay);
    return delay.selector.kind == SELECT_FUNCTION || delay.selector.kind == SELECT_LOCK ||
           fail_usage(error, "a delay goes on func:NAME or lock:NAME, not on '%s'", at + 1);
}

GArray *parse_delays(char **lists, GError **error)
{
    g_autoptr(GArray) delays = g_array_new(false, false, sizeof(struct delay));
    g_array_set_clear_func(delays, clear_delay);
    for (; lists && *lists; lists++) {
        g_auto(GStrv) items = split_amounts(*lists);
        for (char **item = items; *item; item++)
            if (!add_delay(delays, *item, error))
                return NULL;
    }
    return g_steal_pointer(&delays);
}
