// serial-calls: each call was made only when the one before it had been answered.
#include "causal/findings/inquiry.h"

// A short exchange on one connection is its protocol, and two in a row commonly depend.
enum { LEAST_PEERS = 3, LEAST_ON_ONE_CONNECTION = 5, MAX_CALLS = 100000 };

struct call {
    uint32_t caller, channel, stack;
    int64_t asked, answered;
};

struct series {
    struct call first, last, longest;
    int64_t count, ns;
    int64_t ready;
    int64_t waiting;      // with nobody computing, and no other finding to explain it
    GHashTable *channels; // set
};

// A reply that the path waited for, other than on somebody else's behalf.
static bool call_ending_at(const struct inquiry *inquiry, const struct step *step,
                           struct call *call)
{
    struct db *db = inquiry->analysis->db;
    struct message reply;
    if (step->state != STATE_WAITING || step->cause != CAUSE_SOCKET || step->via ||
        step->flags & (STEP_FOR_ROOM | STEP_UNENDED))
        return false;
    bool found = message_from(db, (struct reading){step->actor, step->end}, &reply) &&
                 reply.resource == step->resource;
    *call = (struct call){step->actor, step->resource, step->stack,
                          found ? time_of_call(inquiry->analysis, &reply) : -1, step->end};
    return call->asked >= inquiry->path->subject.from && call->asked < call->answered;
}

// Tasks or threads that were started one by one, each when the one before had ended.
static bool is_next_sibling(const struct inquiry *inquiry, uint32_t earlier, uint32_t later)
{
    const struct actor *a = catalog_actor(inquiry->names, earlier),
                       *b = catalog_actor(inquiry->names, later);
    return a->parent == b->parent && a->pid == b->pid && a->end < b->end &&
           b->id - a->id < MAX_CALLS &&
           !db_int(inquiry->analysis->db, false,
                   "SELECT 1 FROM _actors WHERE id > ? AND id < ? AND parent_id = ?",
                   DB_INT(earlier), DB_INT(later), DB_INT(a->parent));
}

static int64_t path_time(const struct inquiry *inquiry, int64_t from, int64_t to, enum state state)
{
    const struct path *path = inquiry->path;
    const struct step *first = path_step_before(path, from + 1);
    int64_t ns = 0;
    for (size_t i = first ? (size_t)(first - path_step(path, 0)) : path->steps->len;
         i < path->steps->len && path_step(path, i)->start < to; i++) {
        const struct step *step = path_step(path, i);
        if (step->state == state && (state != STATE_WAITING || !inquiry->explained[i]))
            ns += MIN(step->end, to) - MAX(step->start, from);
    }
    return ns;
}

static bool follows(const struct inquiry *inquiry, const struct call *before,
                    const struct call *call)
{
    // A client that sleeps or works between its calls is not held up by their order.
    int64_t gap = call->asked - before->answered;
    int64_t length = MAX(call->answered - call->asked, before->answered - before->asked);
    return gap >= 0 &&
           gap - path_time(inquiry, before->answered, call->asked, STATE_READY) < length / 2 &&
           (before->caller == call->caller ||
            is_next_sibling(inquiry, before->caller, call->caller));
}

// Only the slowest call of each round of a fan-out is on the path.
static bool has_company(const struct inquiry *inquiry, const struct call *call)
{
    struct db *db = inquiry->analysis->db;
    struct message other;
    struct scan rows = messages_before(db, call->caller, call->answered);
    bool found = message_next(&rows, &other) && other.read.ts > call->asked &&
                 other.resource != call->channel && time_of_call(inquiry->analysis, &other) >= 0;
    return found;
}

static bool is_in_batch(const struct inquiry *inquiry, const struct call *call)
{
    for (size_t i = 0; i < inquiry->batches->len; i++) {
        const struct batch *batch = &g_array_index(inquiry->batches, struct batch, i);
        if (batch->plateau > 1 && call->asked < batch->end && call->answered > batch->start &&
            catalog_actor(inquiry->names, call->caller)->parent == batch->parent &&
            is_worth_telling(batch))
            return true;
    }
    return false;
}

static void extend(struct series *series, const struct inquiry *inquiry, const struct call *call)
{
    int64_t ns = call->answered - call->asked;
    if (!series->count++)
        series->first = *call;
    series->last = *call;
    if (ns > series->longest.answered - series->longest.asked)
        series->longest = *call;
    series->ns += ns;
    series->waiting += path_time(inquiry, call->asked, call->answered, STATE_WAITING);
    series->ready += path_time(inquiry, call->asked, call->answered, STATE_READY);
    id_map_put_number(series->channels, call->channel, true);
}

static int64_t saving_of(const struct series *series)
{
    bool is_long = g_hash_table_size(series->channels) >= LEAST_PEERS ||
                   series->count >= LEAST_ON_ONE_CONNECTION;
    return is_long && series->waiting > MAX((series->ns - series->ready) / 2, series->ns / 5)
               ? series->ns - (series->longest.answered - series->longest.asked)
               : 0;
}

// Many series, such as one for each turn of a loop, add up to one finding.
struct sum {
    struct series worst; // without its channels
    unsigned connections;
    int64_t worst_saving, saving, count;
};

static void close_series(struct sum *sum, struct series *series)
{
    int64_t saving = saving_of(series);
    sum->saving += saving;
    sum->count += saving > 0;
    if (saving > sum->worst_saving) {
        sum->worst = *series;
        sum->worst_saving = saving;
        sum->connections = g_hash_table_size(series->channels);
    }
    g_hash_table_remove_all(series->channels);
    *series = (struct series){.channels = series->channels};
}

static void report(struct inquiry *inquiry, const struct sum *sum)
{
    const struct series *worst = &sum->worst;
    const struct actor *caller = catalog_actor(inquiry->names, worst->first.caller);
    uint32_t author = caller->id == worst->last.caller ? caller->id : caller->parent;
    const char *peer = catalog_resource(inquiry->names, worst->first.channel)->peer;
    GString *text = g_string_new(NULL);
    append_actor(text, inquiry->names, author);
    g_string_append(text, " made ");
    append_count(text, worst->count, "call");
    append_site(text, inquiry->names, worst->longest.stack);
    g_string_append(text, " one after another, ");
    if (sum->connections > 1)
        g_string_append_printf(text, "on %u connections", sum->connections);
    else
        g_string_append_printf(text, "to %s", peer ?: "one peer");
    g_string_append_printf(text, ", which took %s. Overlapping them would save at most %s",
                           DURATION(worst->ns), DURATION(sum->worst_saving));
    if (sum->count > 1)
        g_string_append_printf(text, ", or %s over %" G_GINT64_FORMAT " such series",
                               DURATION(sum->saving), sum->count);
    g_string_append_c(text, '.');
    add_finding(inquiry,
                (struct finding){.kind = "serial-calls",
                                 .cost = sum->saving,
                                 .remedy =
                                     "If they do not depend on each other, start them all before "
                                     "awaiting any, or ask for everything in one call.",
                                 .start = worst->first.asked,
                                 .end = worst->last.answered,
                                 .culprit = author,
                                 .delayed = author,
                                 .stack = worst->longest.stack},
                text);
}

void find_serial_calls(struct inquiry *inquiry)
{
    g_autoptr(GHashTable) channels = id_map_new(NULL);
    struct series series = {.channels = channels};
    struct sum sum = {0};
    for (size_t i = 0, calls = 0; i < inquiry->path->steps->len && calls < MAX_CALLS; i++) {
        struct call call;
        // A reply may come in parts.
        if (!call_ending_at(inquiry, path_step(inquiry->path, i), &call) ||
            (series.count && call.asked == series.last.asked))
            continue;
        calls++;
        bool is_alone = !has_company(inquiry, &call) && !is_in_batch(inquiry, &call);
        if (series.count && !(is_alone && follows(inquiry, &series.last, &call)))
            close_series(&sum, &series);
        if (is_alone)
            extend(&series, inquiry, &call);
    }
    close_series(&sum, &series);
    if (is_notable(inquiry, sum.saving))
        report(inquiry, &sum);
}
