// cpu-starved: ready to run, while other threads had the CPU.
#include "causal/findings/inquiry.h"

// Being behind the step before is only a hand-off on one CPU.
static bool is_starved(const struct path *path, size_t index)
{
    const struct step *step = path_step(path, index);
    return step->state == STATE_READY && step->cause == CAUSE_CPU && step->behind[0] &&
           !(index && step->behind[0] == step[-1].actor && !step->behind[1]);
}

// Those that a path was ready behind, as maps from actor to time.
struct rivals {
    GHashTable *traced, *others;
    int64_t traced_ns, others_ns, recorder_ns;
};

static void sort_rivals(struct rivals *rivals, struct catalog *names, GHashTable *time_behind)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, time_behind);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        const struct actor *rival = catalog_actor(names, GPOINTER_TO_SIZE(key));
        int64_t ns = (int64_t)GPOINTER_TO_SIZE(value);
        id_map_add(rival->role == ROLE_TRACED ? rivals->traced : rivals->others, rival->id, ns);
        *(rival->role == ROLE_TRACED ? &rivals->traced_ns : &rivals->others_ns) += ns;
        rivals->recorder_ns += rival->role == ROLE_RECORDER ? ns : 0;
    }
}

static void append_rivals(GString *text, struct catalog *names, const struct rivals *rivals)
{
    enum { SLIGHT = 20 };
    bool traced = rivals->traced_ns > rivals->others_ns / SLIGHT;
    if (traced)
        append_foremost(text, names, rivals->traced);
    if (traced && rivals->others_ns <= rivals->traced_ns / SLIGHT)
        return;
    g_string_append(text, !traced                                 ? ""
                          : rivals->others_ns > rivals->traced_ns ? ", but mostly behind "
                                                                  : ", and less so behind ");
    append_foremost(text, names, rivals->others);
    g_string_append(text, " from outside the capture");
}

static const char *remedy_against(const struct rivals *rivals)
{
    if (rivals->traced_ns >= rivals->others_ns)
        return "Run no more busy threads than there are CPUs for them, or give them more CPUs.";
    if (rivals->recorder_ns > rivals->others_ns / 2)
        return "This is the cost of recording: leave whywait a CPU of its own.";
    return "The machine is busy with other work: move that, or raise this program's priority.";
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
        if (!is_starved(path, i) || inquiry->explained[i])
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
    g_autoptr(GHashTable) traced = id_map_new(NULL);
    g_autoptr(GHashTable) others = id_map_new(NULL);
    struct rivals rivals = {.traced = traced, .others = others};
    sort_rivals(&rivals, inquiry->names, tally.rivals);
    append_rivals(text, inquiry->names, &rivals);
    g_string_append_c(text, '.');
    add_finding(inquiry,
                (struct finding){.kind = "cpu-starved",
                                 .cost = tally.ns,
                                 .remedy = remedy_against(&rivals),
                                 .start = longest->start,
                                 .end = longest->end,
                                 .culprit = rival,
                                 .delayed = id_map_largest(waiters)},
                text);
}
