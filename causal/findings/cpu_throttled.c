// cpu-throttled: ready to run, but its group had used up its CPU quota.
#include "causal/findings/inquiry.h"

void find_cpu_throttled(struct inquiry *inquiry)
{
    const struct path *path = inquiry->path;
    g_autoptr(GHashTable) waiters = id_map_new(NULL);
    const struct step *longest = NULL;
    int64_t ns = 0, idle = 0, count = 0;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        if (step->state != STATE_READY || step->cause != CAUSE_THROTTLED)
            continue;
        ns += step_ns(step);
        idle += step->behind[0] ? 0 : step_ns(step);
        count++;
        id_map_add(waiters, step->actor, step_ns(step));
        longest = !longest || step_ns(step) > step_ns(longest) ? step : longest;
    }
    if (!longest || !is_notable(inquiry, ns))
        return;
    GString *text = g_string_new(NULL);
    append_foremost(text, inquiry->names, waiters);
    g_string_append_printf(text, " spent %s throttled by a cgroup's CPU quota, in ", DURATION(ns));
    append_count(text, count, "pause");
    g_string_append_printf(text, " of up to %s", DURATION(step_ns(longest)));
    if (idle > ns / 2)
        g_string_append_printf(text, ". Its CPU was idle for at least %s of that.", DURATION(idle));
    else
        g_string_append(text, ". An idle CPU would not have helped.");
    add_finding(inquiry,
                (struct finding){.kind = "cpu-throttled",
                                 .cost = ns,
                                 .remedy = "Raise the quota (cpu.max, or the container's CPU "
                                           "limit), or spend it on fewer threads at once.",
                                 .start = longest->start,
                                 .end = longest->end,
                                 .delayed = id_map_largest(waiters)},
                text);
    for (size_t i = 0; i < path->steps->len; i++)
        inquiry->explained[i] |= path_step(path, i)->cause == CAUSE_THROTTLED;
}
