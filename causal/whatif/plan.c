#include "causal/whatif/plan.h"

#include "causal/tally.h"
#include "causal/whatif/holds.h"
#include "causal/whatif/polls.h"
#include "causal/whatif/servers.h"
#include "store/id_map.h"

// A moment in an actor's run at which one operation must end and another begin.
struct cut {
    struct reading at;
    // If it read an input there: who sent that and when, and as struct operation has them.
    struct reading sender;
    int64_t arrived, asked;
    bool from_outside;
};

// An input or a guard, until every operation has its index.
struct reference {
    uint32_t operation;
    struct reading input, guard;
};

struct builder {
    struct plan *plan;
    GArray *spans, *cuts, *references;
    GHashTable *workers;    // set of the threads that polled a task
    GHashTable *busy_since; // see holds.h
    GHashTable *polls;      // see polls.h
    size_t next_cut;
    // Of the actor at hand:
    uint32_t last, stack;
    uint32_t timeout_stack, before_timeouts; // its unbroken run of timeouts at one place
    bool ended_root;                         // since it last waited
};

static int by_actor_and_time(const void *left, const void *right)
{
    const struct reading *a = left, *b = right;
    return COMPARE(a->actor, b->actor) ?: COMPARE(a->ts, b->ts);
}

static bool mirrors_task(const struct span *span)
{
    return span->partner && !(span->flags & SPAN_TASK);
}

static void cut_at(struct builder *builder, uint32_t actor, int64_t ts)
{
    g_array_append_val(builder->cuts, ((struct cut){.at = {actor, ts}}));
}

static void load_inputs(struct builder *builder, struct db *db, uint32_t actor)
{
    struct scan rows = messages_before(db, actor, builder->plan->to);
    struct message input;
    while (message_next(&rows, &input) && input.read.ts > builder->plan->from) {
        const struct origin *sender = &input.sender;
        struct cut cut = {.at = input.read, .arrived = input.arrived};
        if (sender->serial && !(input.flags & MESSAGE_WOKE)) {
            cut.sender = (struct reading){sender->actor, sender->ts};
            cut.asked = sender->request.ts;
        } else if (!sender->actor && sender->request.actor) {
            cut.sender = sender->request;
            cut.from_outside = true;
        } else if (sender->actor || input.flags & MESSAGE_WOKE ||
                   !(input.flags & MESSAGE_REQUEST)) {
            continue;
        }
        if (input.arrived <= builder->plan->from || cut.sender.ts > input.arrived)
            continue;
        g_array_append_val(builder->cuts, cut);
        cut_at(builder, cut.sender.actor, cut.sender.ts);
    }
}

static bool load(struct builder *builder, struct db *db, GError **error)
{
    int64_t from = builder->plan->from, to = builder->plan->to;
    sqlite3_stmt *lives =
        db_query(db, "SELECT actor_id FROM _lives WHERE end_ns > ? AND start_ns < ? ORDER BY 1",
                 DB_INT(from), DB_INT(to));
    while (builder->spans->len <= MAX_REPLAYED_SPANS && db_next(db, lives)) {
        uint32_t actor = sqlite3_column_int64(lives, 0);
        struct span_scan rows = spans_between(db, actor, from, to);
        struct span span;
        while (builder->spans->len <= MAX_REPLAYED_SPANS && span_next(&rows, &span)) {
            int64_t *times[] = {&span.start, &span.woke, &span.ran, &span.end};
            if (span.woke > to)
                span.waker.serial = 0;
            for (size_t i = 0; i < G_N_ELEMENTS(times); i++)
                *times[i] = CLAMP(*times[i], from, to);
            g_array_append_val(builder->spans, span);
            if (span.waker.serial)
                cut_at(builder, span.waker.actor, span.waker.ts);
            if (mirrors_task(&span)) {
                id_map_put_number(builder->workers, actor, true);
                cut_at(builder, span.partner, span.end);
            }
        }
        if (builder->spans->len <= MAX_REPLAYED_SPANS)
            load_inputs(builder, db, actor);
    }
    sqlite3_reset(lives);
    return builder->spans->len <= MAX_REPLAYED_SPANS ||
           fail(error, "a replay takes at most %d waits and runs; choose less with --from and --to",
                MAX_REPLAYED_SPANS);
}

static struct operation *append(struct builder *builder, const struct span *span,
                                struct operation op)
{
    op.actor = span->actor;
    op.after = builder->last;
    op.stack = builder->stack;
    builder->last = builder->plan->operations->len;
    g_array_append_val(builder->plan->operations, op);
    return operation(builder->plan, builder->last);
}

static void refer(struct builder *builder, struct reading input, const struct reading *guard)
{
    struct reference reference = {builder->last, input, guard ? *guard : (struct reading){0}};
    g_array_append_val(builder->references, reference);
}

static void add_await(struct builder *builder, const struct span *span, struct operation op)
{
    bool early = span->flags & SPAN_WOKE_EARLY;
    op.kind = OP_AWAIT;
    op.arrived = early ? span->waker.ts : span->woke;
    op.asked = span->waker.request.ts;
    struct operation *added = append(builder, span, op);
    refer(builder, (struct reading){span->waker.actor, span->waker.ts},
          id_map_get(builder->busy_since, span->serial));
    if (op.uses[USE_WORKER].server || early)
        return;
    // A timed wait that is repeated until somebody ends it would have timed out less often.
    if (builder->timeout_stack && builder->timeout_stack == span->stack)
        added->after = builder->before_timeouts;
    // Whatever a worker is woken for owes nothing to its having parked.
    if (id_map_get(builder->workers, span->actor) && span->flags & (SPAN_IDLE | SPAN_ANY))
        added->after = 0;
}

static void add_wait(struct builder *builder, const struct span *span)
{
    struct operation op = {.kind = OP_DELAY, .start = span->start, .end = span->woke};
    // A task that blocks its thread keeps it.
    if (span->flags & SPAN_TASK && !(span->flags & (SPAN_QUEUED | SPAN_UNKNOWN)))
        op.uses[USE_WORKER].server = span->partner;
    builder->stack = span->stack;
    bool timed_out = span->cause == CAUSE_TIMER && !span->waker.serial;
    if (timed_out && builder->timeout_stack != span->stack) {
        builder->timeout_stack = span->stack;
        builder->before_timeouts = builder->last;
    }
    if (span->flags & SPAN_UNKNOWN) {
        op.kind = OP_LAG;
    } else if (span->flags & (SPAN_REQUEST | SPAN_UNENDED) && !span->waker.serial) {
        op.kind = OP_AWAIT;
        op.arrived = op.end;
    }
    if (span->waker.serial)
        add_await(builder, span, op);
    else
        append(builder, span, op);
    builder->timeout_stack = timed_out ? span->stack : 0;
}

static void add_read(struct builder *builder, const struct span *span, const struct cut *cut)
{
    append(builder, span,
           (struct operation){.kind = OP_AWAIT,
                              .start = cut->at.ts,
                              .end = cut->at.ts,
                              .arrived = cut->arrived,
                              .asked = cut->asked,
                              .from_outside = cut->from_outside});
    refer(builder, cut->sender, NULL);
}

static void add_work(struct builder *builder, const struct span *span, int64_t start, int64_t end)
{
    if (start >= end)
        return;
    bool is_first = start == span->start || start == span->woke;
    int64_t ran = CLAMP(span->ran, start, end);
    append(builder, span,
           (struct operation){.kind = OP_WORK,
                              .start = start,
                              .queued = ran,
                              .ran = ran,
                              .end = end,
                              .uses = {[USE_WORKER] = {span->flags & SPAN_TASK ? span->partner : 0},
                                       [USE_CPU] = {span->cpu + 1}},
                              .queue = span->flags & SPAN_QUEUED ? USE_WORKER : USE_CPU,
                              .continues_work = !is_first});
}

static void add_run(struct builder *builder, const struct span *span)
{
    int64_t done = span->woke;
    struct reading last = {span->actor, span->end};
    for (; builder->next_cut < builder->cuts->len; builder->next_cut++) {
        const struct cut *cut = &g_array_index(builder->cuts, struct cut, builder->next_cut);
        if (by_actor_and_time(&cut->at, &last) >= 0)
            break;
        if (cut->at.actor != span->actor || cut->at.ts < span->ran ||
            (cut->at.ts == span->ran && span->ran > span->woke))
            continue;
        add_work(builder, span, done, cut->at.ts);
        done = cut->at.ts;
        if (cut->arrived)
            add_read(builder, span, cut);
    }
    add_work(builder, span, done, span->end);
}

// An actor's first operation follows nothing, so it says when the actor may start.
static void add_birth(struct builder *builder, const struct span *span)
{
    builder->last = builder->stack = builder->timeout_stack = 0;
    builder->ended_root = false;
    append(builder, span,
           (struct operation){
               .kind = OP_AWAIT, .start = span->start, .end = span->start, .arrived = span->start});
    if (span->flags & SPAN_SPAWNED && span->waker.serial)
        refer(builder, (struct reading){span->waker.actor, span->waker.ts}, NULL);
    else if (span->flags & SPAN_TASK)
        refer(builder, (struct reading){span->partner, span->start - 1}, NULL);
}

// The task does the work. What its thread does next follows from that alone, unless the thread
// was done already and only met a heartbeat on its way out.
static void add_mirror(struct builder *builder, const struct span *span)
{
    struct operation op = {.kind = OP_LAG, .start = span->start, .end = span->end};
    enum poll_role role = poll_role_of(builder->polls, span);
    builder->ended_root |= role == POLL_ENDS_ROOT;
    if (role == POLL_TICK && builder->ended_root) {
        append(builder, span, op);
        return;
    }
    op.kind = OP_AWAIT;
    op.arrived = span->end;
    builder->last = builder->timeout_stack = 0;
    append(builder, span, op);
    refer(builder, (struct reading){span->partner, span->end}, NULL);
}

static void add_span(struct builder *builder, const struct span *span)
{
    int64_t done = operation(builder->plan, builder->last)->end;
    if (span->start < done)
        return; // only in a damaged trace
    if (span->start > done)
        append(builder, span,
               (struct operation){.kind = OP_LAG, .start = done, .end = span->start});
    if (mirrors_task(span)) {
        add_mirror(builder, span);
        return;
    }
    if (span->woke > span->start) {
        builder->ended_root = false;
        add_wait(builder, span);
    }
    add_run(builder, span);
}

static void add_actors(struct builder *builder)
{
    const struct span *spans = (struct span *)builder->spans->data;
    for (size_t i = 0; i < builder->spans->len;) {
        uint32_t actor = spans[i].actor, first = builder->plan->operations->len;
        add_birth(builder, &spans[i]);
        for (; i < builder->spans->len && spans[i].actor == actor; i++)
            add_span(builder, &spans[i]);
        id_map_put_number(builder->plan->ranges, actor,
                          id_pair(first, builder->plan->operations->len));
    }
}

static void resolve_references(struct builder *builder)
{
    const struct plan *plan = builder->plan;
    for (size_t i = 0; i < builder->references->len; i++) {
        const struct reference *reference =
            &g_array_index(builder->references, struct reference, i);
        const struct reading *input = &reference->input, *guard = &reference->guard;
        struct operation *op = operation(plan, reference->operation);
        op->input = operation_ended_by(plan, input->actor, MIN(input->ts, op->arrived));
        if (input->actor == op->actor)
            op->input = MIN(op->input, op->after);
        if (op->after == reference->operation - 1)
            op->guard = operation_ended_by(plan, guard->actor, guard->ts);
    }
}

static void index_dependents(struct plan *plan)
{
    size_t count = plan->operations->len;
    uint32_t *first = plan->first_dependent = g_new0(uint32_t, count + 2);
    for (uint32_t i = 1; i < count; i++) {
        first[operation(plan, i)->after + 2]++;
        first[operation(plan, i)->input + 2] += operation(plan, i)->input != 0;
    }
    for (size_t i = 2; i < count + 2; i++)
        first[i] += first[i - 1];
    plan->dependents = g_new(uint32_t, first[count + 1] + 1);
    for (uint32_t i = 1; i < count; i++) {
        const struct operation *op = operation(plan, i);
        plan->dependents[first[op->after + 1]++] = i;
        if (op->input)
            plan->dependents[first[op->input + 1]++] = i;
    }
}

static void cut_at_guards(struct builder *builder)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, builder->busy_since);
    for (void *since; g_hash_table_iter_next(&iterator, NULL, &since);)
        cut_at(builder, ((struct reading *)since)->actor, ((struct reading *)since)->ts);
}

static bool add_operations(struct plan *plan, struct db *db, GError **error)
{
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct span));
    g_autoptr(GArray) cuts = g_array_new(false, false, sizeof(struct cut));
    g_autoptr(GArray) references = g_array_new(false, false, sizeof(struct reference));
    g_autoptr(GHashTable) workers = id_map_new(NULL);
    struct builder builder = {plan, spans, cuts, references, .workers = workers};
    if (!load(&builder, db, error) || !db_check(db, error))
        return false;
    g_autoptr(GHashTable) busy_since = builder.busy_since = find_holds(spans, plan->holds);
    g_autoptr(GHashTable) polls = builder.polls = classify_polls(spans, plan->to);
    cut_at_guards(&builder);
    g_array_sort(cuts, by_actor_and_time);
    add_actors(&builder);
    resolve_references(&builder);
    return true;
}

struct plan *plan_new(struct analysis *analysis, int64_t from, int64_t to, GError **error)
{
    g_autoptr(plan_t) plan = g_new(struct plan, 1);
    *plan = (struct plan){.from = from,
                          .to = to,
                          .operations = g_array_new(false, true, sizeof(struct operation)),
                          .servers = g_array_new(false, true, sizeof(struct server)),
                          .holds = g_array_new(false, false, sizeof(struct hold)),
                          .ranges = id_map_new(NULL)};
    g_array_set_size(plan->operations, 1);
    g_array_set_size(plan->servers, 1);
    if (!add_operations(plan, analysis->db, error))
        return NULL;
    assign_servers(plan, analysis->names);
    index_dependents(plan);
    return g_steal_pointer(&plan);
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    g_array_unref(plan->operations);
    g_array_unref(plan->servers);
    g_array_unref(plan->holds);
    g_hash_table_unref(plan->ranges);
    g_free(plan->dependents);
    g_free(plan->first_dependent);
    g_free(plan);
}

void operations_of(const struct plan *plan, uint32_t actor, uint32_t *first, uint32_t *end)
{
    uint64_t range = id_map_number(plan->ranges, actor);
    *first = range >> 32;
    *end = (uint32_t)range;
}

uint32_t operation_ended_by(const struct plan *plan, uint32_t actor, int64_t ts)
{
    uint32_t first, high;
    operations_of(plan, actor, &first, &high);
    uint32_t low = first;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (operation(plan, middle)->end <= ts)
            low = middle + 1;
        else
            high = middle;
    }
    return low > first ? low - 1 : 0;
}
