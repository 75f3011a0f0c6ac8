#include "causal/findings.h"

#include "causal/sentences.h"
#include "causal/units.h"
#include "store/id_map.h"

enum { NOTABLE_PERCENT = 15 };

// The steps under the waits for one lock or buffer, or those spent waiting for a CPU.
struct delay {
    struct via waiter;
    GHashTable *time_of; // actor -> its part of the delay
    uint32_t culprit;    // the actor with the largest part
    int64_t longest;
    struct tally tally;
};

static void free_delay(void *delay)
{
    tally_clear(&((struct delay *)delay)->tally);
    g_hash_table_unref(((struct delay *)delay)->time_of);
    g_free(delay);
}

static const struct via *outermost_contention(const struct path *path, const struct step *step)
{
    const struct via *found = NULL;
    for (const struct via *via = path_via(path, step->via); via; via = path_via(path, via->outer))
        found = via->cause == CAUSE_LOCK || via->for_room ? via : found;
    return found;
}

static struct delay *delay_of(GHashTable *delays, const struct via *waiter)
{
    uint64_t key = id_pair(waiter->cause, waiter->resource);
    struct delay *delay = id_map_get(delays, key);
    if (!delay) {
        delay = g_new0(struct delay, 1);
        delay->waiter = *waiter;
        delay->time_of = id_map_new(NULL);
        tally_init(&delay->tally);
        id_map_put(delays, key, delay);
    }
    return delay;
}

static void add_step(struct delay *delay, const struct via *waiter, const struct step *step)
{
    tally_add_step(&delay->tally, step);
    if (step->end - step->start > delay->longest) {
        delay->longest = step->end - step->start;
        delay->waiter = *waiter;
    }
    uint64_t part = id_map_number(delay->time_of, step->actor) + (step->end - step->start);
    id_map_put_number(delay->time_of, step->actor, part);
    if (part > id_map_number(delay->time_of, delay->culprit))
        delay->culprit = step->actor;
}

static GHashTable *find_delays(struct catalog *names, const struct path *path)
{
    GHashTable *delays = id_map_new(free_delay);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        const struct via *via = outermost_contention(path, step);
        if (via)
            add_step(delay_of(delays, via), via, step);
        // Being behind the step before is only a hand-off on one CPU.
        if (step->cause == CAUSE_CPU && step->behind[0] &&
            !(i && step->behind[0] == step[-1].actor && !step->behind[1])) {
            struct via waiter = {.actor = step->actor, .cause = CAUSE_CPU};
            add_step(delay_of(delays, &waiter), &waiter, step);
        }
    }
    for (size_t i = 0; i < path->samples->len; i++) {
        struct path_sample sample = g_array_index(path->samples, struct path_sample, i);
        const struct via *via = outermost_contention(path, path_step(path, sample.step));
        if (via)
            tally_add_sample(&delay_of(delays, via)->tally, names, sample.stack);
    }
    return delays;
}

static struct finding describe(struct catalog *names, const struct delay *delay)
{
    const struct tally *tally = &delay->tally;
    const char *resource = catalog_resource(names, delay->waiter.resource)->name ?: "";
    GString *text = g_string_new(NULL);
    const char *kind = "cpu-starved";
    if (delay->waiter.cause == CAUSE_CPU) {
        g_string_printf(text, "The path spent %s ready to run while other threads had the CPU. ",
                        DURATION(tally->ns));
    } else {
        bool holder_waited = tally->time_in[STATE_WAITING] > tally->ns / 2;
        kind = delay->waiter.for_room ? "back-pressure"
               : holder_waited        ? "lock-held-across-wait"
                                      : "lock-contention";
        g_string_printf(text, "The path spent %s waiting for %s %s", DURATION(tally->ns),
                        delay->waiter.for_room ? "room in" : "the lock", resource);
        append_site(text, names, delay->waiter.stack);
        g_string_append(text, ". Meanwhile ");
    }
    append_actor(text, names, delay->culprit);
    unsigned others = g_hash_table_size(delay->time_of) - 1;
    if (id_map_number(delay->time_of, delay->culprit) < (uint64_t)(tally->ns - tally->ns / 10))
        g_string_append_printf(text, " and %u other%s", others, others == 1 ? "" : "s");
    g_string_append_c(text, ' ');
    append_deeds(text, names, tally);
    g_string_append_c(text, '.');
    return (struct finding){kind, tally->ns, g_string_free(text, false)};
}

static void clear_finding(void *finding)
{
    g_free(((struct finding *)finding)->text);
}

static int by_falling_cost(const void *left, const void *right)
{
    return COMPARE(((const struct finding *)right)->cost, ((const struct finding *)left)->cost);
}

GArray *findings_of(struct analysis *analysis, const struct path *path)
{
    GArray *findings = g_array_new(false, false, sizeof(struct finding));
    g_array_set_clear_func(findings, clear_finding);
    g_autoptr(GHashTable) delays = find_delays(analysis->names, path);
    int64_t notable = (path->subject.to - path->subject.from) / 100 * NOTABLE_PERCENT;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, delays);
    for (void *delay; g_hash_table_iter_next(&iterator, NULL, &delay);) {
        if (((struct delay *)delay)->tally.ns < notable)
            continue;
        struct finding finding = describe(analysis->names, delay);
        g_array_append_val(findings, finding);
    }
    g_array_sort(findings, by_falling_cost);
    return findings;
}
