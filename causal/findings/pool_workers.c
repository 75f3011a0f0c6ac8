// pool-exhausted, where no queue is seen: a batch whose middle ran at a fixed concurrency, with
// everybody waiting on a call.
#include "causal/findings/inquiry.h"

enum { LEAST_ROUNDS = 3 };

static bool is_pool(const struct batch *batch)
{
    if (MAX(batch->calls, batch->members) < LEAST_ROUNDS * batch->plateau || batch->plateau < 2 ||
        batch->concurrency < 0.75 * (double)batch->plateau)
        return false;
    return (batch->limit == LIMIT_WORKERS && !batch->paced) || batch->limit == LIMIT_SPAWNER ||
           (batch->limit == LIMIT_GATE && batch->gate.cause != CAUSE_LOCK &&
            batch->members >= 2 * batch->plateau && batch->call.cause);
}

// More workers are of no use against a CPU, or a server that they already queue for.
static bool is_mostly_waiting(const struct inquiry *inquiry, int64_t from, int64_t to)
{
    int64_t waiting = 0, rest = 0;
    for (size_t i = 0; i < inquiry->path->steps->len; i++) {
        const struct step *step = path_step(inquiry->path, i);
        int64_t ns = MAX(0, MIN(step->end, to) - MAX(step->start, from));
        if (step->state == STATE_WAITING && !inquiry->explained[i])
            waiting += ns;
        else if (step->cause != CAUSE_CPU)
            rest += ns;
    }
    return waiting > MAX(rest, (to - from) / 5);
}

// Clients that each wait for their own reply look like a pool too. If something that was seen
// holds them up, that is the better account.
static bool is_otherwise_explained(struct inquiry *inquiry, const struct batch *batch)
{
    int64_t explained = 0;
    for (size_t i = 0; i < inquiry->path->steps->len; i++) {
        const struct step *step = path_step(inquiry->path, i);
        if (inquiry->explained[i] && step->start >= batch->steady_start &&
            step->end <= batch->tail_start)
            explained += step_ns(step);
    }
    return batch->limit == LIMIT_WORKERS && is_notable(inquiry, explained);
}

void find_pool_workers(struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->batches->len; i++) {
        const struct batch *batch = &g_array_index(inquiry->batches, struct batch, i);
        int64_t steady = batch->tail_start - batch->steady_start;
        if (!is_pool(batch) || !is_notable(inquiry, steady) ||
            is_otherwise_explained(inquiry, batch) ||
            !is_mostly_waiting(inquiry, batch->steady_start, batch->tail_start))
            continue;
        GString *text = g_string_new(NULL);
        append_batch(text, inquiry->names, batch);
        g_string_append_printf(text, " went %.0f at a time for %s: ", batch->concurrency,
                               DURATION(steady));
        append_limit(text, inquiry->names, batch);
        g_string_append(
            text, batch->limit == LIMIT_WORKERS ? " (inferred: their queue is not seen)." : ".");
        add_finding(
            inquiry,
            (struct finding){
                .kind = "pool-exhausted",
                .cost = steady,
                .remedy =
                    "Allow more at a time, if they are independent and the other side can take it.",
                .start = batch->steady_start,
                .end = batch->tail_start,
                .culprit = batch->example,
                .delayed = batch->parent,
                .resource = batch->gate.resource,
                .stack = batch->call.stack},
            text);
    }
}
