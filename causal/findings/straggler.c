// straggler: the last job of a batch, which ran on alone when the rest were done.
#include "causal/findings/inquiry.h"

// A long job that began with the others is only the slowest branch: no order would have helped.
static bool is_straggler(const struct batch *batch)
{
    int64_t alone = batch->end - batch->last.alone_since, began = batch->last.began;
    if (batch->plateau < 2 || batch->limit == LIMIT_SUPPLY)
        return false;
    // Workers that only compute do not show where their jobs begin.
    if (began < 0)
        return !batch->call.cause && !batch->mostly_calls && batch->members > 2 &&
               alone > (batch->end - batch->start) / 3 &&
               batch->last.alone_since - batch->tail_start < alone / 2;
    // One that was spawned only after the others had ended may well depend on them.
    bool was_queued = batch->last.born < batch->last.alone_since;
    return was_queued && batch->end - began > 2 * batch->long_ns &&
           began - batch->steady_start > MAX(alone / 10, batch->typical_ns / 2);
}

void find_straggler(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->batches->len; i++) {
        const struct batch *batch = &g_array_index(inquiry->batches, struct batch, i);
        int64_t alone = batch->end - batch->last.alone_since;
        if (!is_notable(inquiry, alone) || !is_straggler(batch))
            continue;
        g_auto(tally_t) deeds;
        tally_own_steps(&deeds, inquiry->analysis, batch->last.actor, batch->last.alone_since,
                        batch->end);
        if (deeds.time_in[STATE_READY] + deeds.time_in[STATE_UNKNOWN] > alone / 2 &&
            batch->last.began < 0)
            continue;
        GString *text = g_string_new(NULL);
        append_actor(text, inquiry->names, batch->last.actor);
        g_string_append_printf(
            text, " went on alone for %s after the other %" G_GINT64_FORMAT " had finished: it ",
            DURATION(alone), batch->members - 1);
        append_deeds(text, inquiry->names, &deeds);
        g_string_append_c(text, '.');
        if (batch->last.began >= 0)
            g_string_append_printf(
                text, " That job took %s, against %s for most, yet began %s into the batch.",
                DURATION(batch->end - batch->last.began), DURATION(batch->typical_ns),
                DURATION(batch->last.began - batch->start));
        add_finding(inquiry,
                    (struct finding){.kind = "straggler",
                                     .cost = alone,
                                     .remedy = "Start the longest jobs first, or split them so "
                                               "that the work is shared evenly.",
                                     .start = batch->last.alone_since,
                                     .end = batch->end,
                                     .culprit = batch->last.actor,
                                     .delayed = batch->parent,
                                     .stack = main_stack(&deeds)},
                    text);
    }
}
