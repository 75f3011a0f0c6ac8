#include "causal/findings/holds.h"

enum { MAX_SAMPLED_HOLDS = 20000 };

// For each via, the outermost wanted one that it is in. An outer via has the lower id.
static uint32_t *outermost_wanted(const struct inquiry *inquiry,
                                  bool (*wanted)(const struct inquiry *, const struct via *))
{
    const struct path *path = inquiry->path;
    uint32_t *outermost = g_new0(uint32_t, path->vias->len);
    for (uint32_t id = 1; id < path->vias->len; id++) {
        const struct via *via = path_via(path, id);
        outermost[id] = outermost[via->outer] ?: !via->for_reply && wanted(inquiry, via) ? id : 0;
    }
    return outermost;
}

// A holder may itself wait for others, whose steps the path then shows.
static bool is_new_holder(const struct step *step, uint32_t via)
{
    bool changes =
        step->link == LINK_QUEUE || (step->link == LINK_SEQUENCE && step->actor != step[1].actor);
    return step->via == via && (step->link == LINK_LOCK || (changes && step[1].via == via));
}

// Whether the holder had itself been waiting at that futex, until this step's actor passed it on.
static bool passes_on(const struct inquiry *inquiry, const struct step *step, uint32_t holder,
                      const struct via *wait)
{
    struct span own;
    return wait->cause == CAUSE_FUTEX && wait->resource && step->link == LINK_WAKE &&
           step[1].actor == holder &&
           span_before(inquiry->analysis->spans, holder, step->end, &own) &&
           own.resource == wait->resource && own.waker.actor == step->actor;
}

// A wait that the walk could not enter: it never ended, or somebody untraced ended it.
static bool is_bare_wait(const struct step *step)
{
    return step->state == STATE_WAITING &&
           (step->cause == CAUSE_LOCK || step->flags & STEP_FOR_ROOM);
}

static struct hold hold_of_bare_wait(const struct inquiry *inquiry, const struct step *step)
{
    bool outside = step->waker && catalog_actor(inquiry->names, step->waker)->role == ROLE_OUTSIDER;
    return (struct hold){.wait = {.actor = step->actor,
                                  .resource = step->resource,
                                  .stack = step->stack,
                                  .cause = step->cause,
                                  .for_room = step->flags & STEP_FOR_ROOM},
                         .holder = outside ? step->waker : 0};
}

struct spool *holds_under(const struct inquiry *inquiry,
                          bool (*wanted)(const struct inquiry *, const struct via *))
{
    const struct path *path = inquiry->path;
    g_autofree uint32_t *outermost = outermost_wanted(inquiry, wanted);
    struct spool *backward = spool_new(sizeof(struct hold));
    uint32_t holder = 0;
    bool passed_on = false;
    for (uint32_t i = path->steps->len; i--;) {
        const struct step *step = path_step(path, i);
        uint32_t via = outermost[step->via];
        bool same_wait = via && i + 1 < path->steps->len && outermost[step[1].via] == via;
        bool passes = same_wait && passes_on(inquiry, step, holder, path_via(path, via));
        if (!same_wait || passes || is_new_holder(step, via)) {
            holder = step->actor;
            passed_on = passes;
        }
        struct hold hold = {.holder = holder};
        if (via)
            hold.wait = *path_via(path, via);
        else if (is_bare_wait(step) && (!i || !outermost[step[-1].via]))
            hold = hold_of_bare_wait(inquiry, step);
        if (!hold.wait.cause || inquiry->explained[i] || (!via && !wanted(inquiry, &hold.wait)))
            continue;
        struct hold *later = backward->len ? spool_at(backward, backward->len - 1) : NULL;
        same_wait = same_wait && later && later->first == i + 1;
        if (same_wait && later->holder == holder) {
            later->first = i;
            later->from = step->start;
            continue;
        }
        if (same_wait)
            later->begins_wait = false;
        hold = (struct hold){i,         i + 1,       step->start, step->end,
                             hold.wait, hold.holder, true,        passed_on};
        spool_append(backward, &hold);
    }
    spool_reverse(backward);
    return backward;
}

static void free_delay(void *data)
{
    struct delay *delay = data;
    tally_clear(&delay->deeds);
    g_hash_table_unref(delay->holders);
    g_hash_table_unref(delay->waiters);
    spool_free(delay->holds);
    g_free(delay);
}

GHashTable *delays_new(void)
{
    return id_map_new(free_delay);
}

// Where the path went on to whomever the holder was waiting for, this gives the holder's own wait.
static void add_foreign_steps(struct tally *deeds, const struct inquiry *inquiry, uint32_t holder,
                              int64_t from, int64_t to)
{
    struct span span;
    while (to > from && span_before(inquiry->analysis->spans, holder, to, &span)) {
        bool waits = span.woke > span.start && !(span.flags & SPAN_UNKNOWN);
        struct step own = {.start = MAX(from, span.start), .end = to, .actor = holder};
        if (waits && span.woke > from) {
            own.state = STATE_WAITING;
            own.cause = span.cause;
            own.resource = span.resource;
            own.stack = span.stack;
            own.call = span.call;
            own.flags = span.flags & SPAN_FOR_ROOM ? STEP_FOR_ROOM : 0;
        } else if (span.ran - MAX(from, span.woke) > (to - own.start) / 2) {
            own.state = STATE_READY;
            own.cause = span.flags & SPAN_QUEUED ? CAUSE_QUEUE : CAUSE_CPU;
        }
        tally_add_step(deeds, &own);
        to = own.start;
    }
}

static void add_deeds(struct tally *deeds, const struct inquiry *inquiry, const struct hold *hold)
{
    const struct path *path = inquiry->path;
    for (uint32_t i = hold->first; i < hold->end; i++) {
        const struct step *step = path_step(path, i);
        if (step->actor == hold->holder && !(step->flags & STEP_TRANSIT)) {
            tally_add_step(deeds, step);
            continue;
        }
        while (i + 1 < hold->end && (path_step(path, i + 1)->actor != hold->holder ||
                                     path_step(path, i + 1)->flags & STEP_TRANSIT))
            i++;
        add_foreign_steps(deeds, inquiry, hold->holder, step->start, path_step(path, i)->end);
    }
}

void delays_add(GHashTable *delays, uint64_t key, const struct inquiry *inquiry,
                const struct hold *hold)
{
    struct delay *delay = id_map_get(delays, key);
    if (!delay) {
        delay = g_new0(struct delay, 1);
        delay->holders = id_map_new(NULL);
        delay->waiters = id_map_new(NULL);
        delay->holds = spool_new(sizeof(struct hold));
        tally_init(&delay->deeds);
        id_map_put(delays, key, delay);
    }
    int64_t ns = hold->to - hold->from;
    delay->ns += ns;
    delay->waits += hold->begins_wait || !delay->waits;
    if (ns > delay->longest.to - delay->longest.from)
        delay->longest = *hold;
    id_map_add(delay->waiters, hold->wait.actor, ns);
    id_map_add(delay->holders, hold->holder, ns);
    spool_append(delay->holds, hold);
    if (!hold->holder || catalog_actor(inquiry->names, hold->holder)->role != ROLE_TRACED)
        return;
    add_deeds(&delay->deeds, inquiry, hold);
    if (delay->holds->len <= MAX_SAMPLED_HOLDS || ns >= MILLISECOND)
        tally_samples(&delay->deeds, inquiry->analysis, hold->holder, hold->from, hold->to);
}

GHashTable *delays_by_resource(const struct inquiry *inquiry,
                               bool (*wanted)(const struct inquiry *, const struct via *))
{
    GHashTable *delays = delays_new();
    g_autoptr(spool_t) holds = holds_under(inquiry, wanted);
    g_autoptr(GHashTable) time_of = id_map_new(NULL);
    for (size_t i = 0; i < holds->len; i++) {
        const struct hold *hold = spool_at(holds, i);
        id_map_add(time_of, hold->wait.resource, hold->to - hold->from);
    }
    // A program may have a million locks, of which only a few can be notable.
    for (size_t i = 0; i < holds->len; i++) {
        const struct hold *hold = spool_at(holds, i);
        if (is_notable(inquiry, (int64_t)id_map_number(time_of, hold->wait.resource)))
            delays_add(delays, hold->wait.resource, inquiry, hold);
    }
    return delays;
}

void report_notable(struct inquiry *inquiry, GHashTable *delays,
                    void (*report)(struct inquiry *, const struct delay *))
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, delays);
    for (void *delay; g_hash_table_iter_next(&iterator, NULL, &delay);)
        if (is_notable(inquiry, ((struct delay *)delay)->ns))
            report(inquiry, delay);
}

void add_delay(struct inquiry *inquiry, const struct delay *delay, struct finding finding,
               GString *text)
{
    finding.cost = delay->ns;
    finding.start = delay->longest.from;
    finding.end = delay->longest.to;
    finding.culprit = id_map_largest(delay->holders);
    finding.delayed = id_map_largest(delay->waiters);
    finding.resource = delay->longest.wait.resource;
    finding.stack = main_stack(&delay->deeds);
    add_finding(inquiry, finding, text);
    for (size_t i = 0; i < delay->holds->len; i++) {
        const struct hold *hold = spool_at(delay->holds, i);
        for (uint32_t step = hold->first; step < hold->end; step++)
            inquiry->explained[step] = true;
    }
}

void append_waited(GString *text, struct catalog *names, const struct delay *delay)
{
    append_foremost(text, names, delay->waiters);
    g_string_append_printf(text, " waited %s", DURATION(delay->ns));
    if (delay->waits > 1) {
        g_string_append(text, ", in ");
        append_count(text, delay->waits, "wait");
        g_string_append_c(text, ',');
    }
}

void append_holders(GString *text, struct catalog *names, const struct delay *delay)
{
    uint32_t holder = id_map_largest(delay->holders);
    if (!holder) {
        g_string_append(text, "was not seen");
        return;
    }
    append_foremost(text, names, delay->holders);
    if (catalog_actor(names, holder)->role != ROLE_TRACED) {
        g_string_append(text, " is outside the capture");
        return;
    }
    g_string_append_c(text, ' ');
    append_deeds(text, names, &delay->deeds);
}
