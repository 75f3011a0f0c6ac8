// cpu-starved: ready to run, while other threads had the CPU.
#include "causal/findings/inquiry.h"

// Being behind the step before is only a hand-off on one CPU.
static bool is_starved(const struct path *path, size_t index)
{
    const struct step *step = path_step(path, index);
    return step->state == STATE_READY && step->cause == CAUSE_CPU && step->behind[0] &&
           !(index && step->behind[0] == step[-1].actor && !step->behind[1]);
}

static const char *remedy_against(struct catalog *names, uint32_t rival)
{
    switch (catalog_actor(names, rival)->role) {
    case ROLE_TRACED:
        return "Run no more busy threads than there are CPUs for them, or give them more CPUs.";
    case ROLE_RECORDER:
        return "This is the cost of recording: leave whywait a CPU of its own.";
    default:
        return "The machine is busy with other work: move that, or raise this program's priority.";
    }
}

void find_cpu_starved(struct inquiry *inquiry)
{
    const struct path *path = inquiry->path;
    g_auto(tally_t) tally;
    tally_init(&tally);
    g_autoptr(GHashTable) waiters = id_map_new(NULL);
    const struct step *longest = NULL;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        if (!is_starved(path, i))
            continue;
        tally_add_step(&tally, step);
        id_map_add(waiters, step->actor, step_ns(step));
        longest = !longest || step_ns(step) > step_ns(longest) ? step : longest;
    }
    int64_t duration = path->subject.to - path->subject.from;
    if (!longest || !is_notable(inquiry, tally.ns) || tally.ns < duration / 100 * NOTABLE_PERCENT)
        return;
    uint32_t rival = id_map_largest(tally.rivals);
    GString *text = g_string_new(NULL);
    append_foremost(text, inquiry->names, waiters);
    g_string_append_printf(text, " spent %s ready to run, but without a CPU, behind ",
                           DURATION(tally.ns));
    append_foremost(text, inquiry->names, tally.rivals);
    bool outside = catalog_actor(inquiry->names, rival)->role == ROLE_OUTSIDER;
    g_string_append(text, outside ? ", outside the capture." : ".");
    add_finding(inquiry,
                (struct finding){.kind = "cpu-starved",
                                 .cost = tally.ns,
                                 .remedy = remedy_against(inquiry->names, rival),
                                 .start = longest->start,
                                 .end = longest->end,
                                 .culprit = rival,
                                 .delayed = id_map_largest(waiters)},
                text);
}
