#include "collector/locks/gil.h"

enum { MAX_TIMEOUTS = 1 << 16 };

uint32_t gil_resource(struct gil *gil, struct writer *writer, const char *variable)
{
    if (!g_str_has_prefix(variable, "_PyRuntime+"))
        return 0;
    if (!gil->resource) {
        gil->resource = writer_resource(writer, INTERPRETER_LOCK);
        gil->timeouts = g_array_new(false, false, sizeof(struct event));
    }
    return gil->resource;
}

void gil_wake(struct gil *gil, struct writer *writer, const struct event *wake)
{
    if (wake->context == CONTEXT_TIMER) {
        if (gil->timeouts->len < MAX_TIMEOUTS)
            g_array_append_vals(gil->timeouts, wake, 1);
        return;
    }
    writer_event(writer, wake);
    if (wake->context != CONTEXT_THREAD || !wake->other)
        return;
    for (unsigned i = 0; i < gil->timeouts->len; i++) {
        const struct event *timeout = &g_array_index(gil->timeouts, struct event, i);
        // One that got the lock without sleeping again took it from the thread that now waits.
        writer_event(writer, &(struct event){.kind = EVENT_WAKE,
                                             .ts = timeout->ts,
                                             .cpu = timeout->cpu,
                                             .actor = timeout->actor,
                                             .context = CONTEXT_THREAD,
                                             .other = timeout->actor == wake->other ? wake->actor
                                                                                    : wake->other,
                                             .flags = EVENT_ON_BEHALF});
    }
    g_array_set_size(gil->timeouts, 0);
}

void gil_clear(struct gil *gil)
{
    g_clear_pointer(&gil->timeouts, g_array_unref);
}
