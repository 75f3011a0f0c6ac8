#include "causal/branches.h"

#include "causal/tally.h"
#include "causal/units.h"
#include "store/eras.h"
#include "store/id_map.h"

enum { MAX_WALKED_BRANCHES = 10000, MAX_BRANCH_MOVES = 400 };
// A few branches share these, so that each of a pool's workers is followed to its start.
enum { SHARED_MOVES = 50000 };

struct search {
    struct analysis *analysis;
    const struct path *path;
    GArray *branches;
    GHashTable *index;        // set of (actor, peer) in `branches`
    GHashTable *involved;     // actors on the path or at the end of a branch
    GHashTable *workers;      // names of threads
    struct spool *steps;      // of all branches
    GHashTable *walked_nodes; // an id set: running nodes in those
    GHashTable *own_waits;    // the start of a branch's own wait -> whether it is in those
    size_t place;             // the step that was last looked for
};

static const struct step *step_of(struct search *search, uint32_t actor, int64_t ts)
{
    const struct step *step = path_step_near(search->path, ts, &search->place);
    return step && step->actor == actor ? step : NULL;
}

// While one of a task's waits is on the path, it may run for others.
static const struct step *busy_step_of(struct search *search, uint32_t actor, int64_t ts)
{
    const struct step *step = step_of(search, actor, ts);
    return step && step->state == STATE_WAITING && !(step->flags & STEP_TRANSIT) ? NULL : step;
}

static void consider(struct search *search, const struct origin *origin, struct branch branch)
{
    if (!origin->serial || origin->ts <= search->path->subject.from ||
        busy_step_of(search, origin->actor, origin->ts))
        return;
    branch.actor = origin->actor;
    branch.end = origin->ts;
    if (!id_map_get(search->index, id_pair(origin->actor, branch.peer)))
        g_array_append_val(search->branches, branch);
    id_map_put_number(search->index, id_pair(origin->actor, branch.peer), true);
}

static void consider_own_wait(struct search *search, const struct message *message,
                              struct branch branch)
{
    struct step wait = own_wait_step(search->analysis->spans, message);
    const struct step *step = step_of(search, wait.actor, wait.end);
    bool on_path = step && (step->state != STATE_WAITING ? step->start <= wait.start
                            : wait.resource              ? step->resource == wait.resource
                                            : step->start == wait.start || step->end == wait.end);
    if (on_path || wait.start < search->path->subject.from ||
        (wait.resource && id_map_get(search->index, id_pair(wait.actor, wait.resource))))
        return;
    branch.actor = wait.actor;
    branch.end = wait.end;
    branch.own_wait = wait;
    if (step && step->state == STATE_WAITING)
        branch.slack = MAX(branch.slack, step->end - wait.end);
    g_array_append_val(search->branches, branch);
    id_map_put_number(search->own_waits, wait.start, false);
    if (wait.resource)
        id_map_put_number(search->index, id_pair(wait.actor, wait.resource), true);
}

static bool is_dependency(const struct span *span)
{
    return span->waker.serial && (!is_contention(span) || span->cause == CAUSE_FUTEX) &&
           !(span->flags & (SPAN_SPURIOUS | SPAN_SPAWNED | SPAN_INTERRUPTED));
}

// A thread that runs a task to its end only parks meanwhile, and whoever unparks it is a courier.
static int64_t start_of_root(const struct search *search, const struct message *message)
{
    const struct actor *joined = catalog_actor(search->analysis->names, message->sender.actor);
    const struct actor *joiner = catalog_actor(search->analysis->names, message->read.actor);
    bool is_root = message->cause == CAUSE_JOIN && message->flags & MESSAGE_AWAITED &&
                   joined->is_task && !joiner->is_task;
    return is_root ? joined->start : INT64_MAX;
}

static void note_worker(struct search *search, uint32_t id)
{
    const struct actor *actor = catalog_actor(search->analysis->names, id);
    if (id && !actor->is_task)
        g_hash_table_add(search->workers, (char *)actor->name);
}

// One of a pool that only runs or wakes the path's tasks. A name that was inherited tells nothing.
static bool is_worker(const struct search *search, uint32_t id, uint32_t parent)
{
    const struct actor *actor = catalog_actor(search->analysis->names, id);
    return !actor->is_task && g_hash_table_contains(search->workers, actor->name) &&
           !g_str_equal(actor->name, catalog_actor(search->analysis->names, parent)->name);
}

static bool ended_idle(const struct search *search, uint32_t actor, int64_t end)
{
    struct span span = {.start = end};
    for (int back = 0;
         back < MAX_BRANCH_MOVES && span_before(search->analysis->spans, actor, span.start, &span);
         back++)
        if (span.woke > span.start && span.cause != CAUSE_KERNEL && span.cause != CAUSE_PAGE_FAULT)
            return span.flags & SPAN_IDLE;
    return false;
}

// Goes back through an actor on the path. An input could have come later by as long as the actor
// went on to wait for other inputs before the path next needed it.
static void scan_inputs(struct search *search, uint32_t actor, const struct step *last)
{
    const struct path *path = search->path;
    struct db *db = search->analysis->db;
    const struct step *anchor = last;
    int64_t waited = 0;
    struct scan messages = messages_before(db, actor, last->end);
    struct message message;
    bool has_message = message_next(&messages, &message);
    struct span span = {.start = last->end};
    int64_t parked_since = INT64_MAX;
    while (span.start > path->subject.from &&
           span_before(search->analysis->spans, actor, span.start, &span)) {
        // The inputs of a loop that serves several requests at once may be for any of them.
        if (path->subject.request && span.flags & (SPAN_ANSWERED | SPAN_REQUEST))
            break;
        note_worker(search, span.flags & SPAN_TASK      ? span.partner
                            : span.start > parked_since ? span.waker.actor
                                                        : 0);
        // Whatever wakes an idle worker is only a call to run somebody else.
        if (span.flags & SPAN_IDLE)
            break;
        if (span.start > parked_since)
            continue;
        const struct step *step = busy_step_of(search, actor, span.ran + 1);
        if (step && !step->via) {
            anchor = step;
            waited = 0;
        }
        struct branch branch = {.join_step = anchor - path_step(path, 0),
                                .slack_is_least = span.flags & SPAN_ANY};
        for (; has_message && message.read.ts >= span.start;
             has_message = message_next(&messages, &message)) {
            branch.slack = waited + message.read.ts - message.arrived;
            branch.link = message.cause == CAUSE_JOIN ? LINK_JOIN : LINK_MESSAGE;
            branch.inferred = message.flags & MESSAGE_INFERRED;
            branch.peer = message.cause == CAUSE_SOCKET ? message.resource : 0;
            if (message.read.ts > span.end)
                continue;
            parked_since = MIN(parked_since, start_of_root(search, &message));
            if (message.flags & MESSAGE_OWN_WAIT)
                consider_own_wait(search, &message, branch);
            else if (!(message.flags & MESSAGE_WOKE) && message.sender.actor != actor &&
                     !(path->subject.request && message.flags & MESSAGE_REQUEST))
                consider(search, &message.sender, branch);
        }
        if (!is_dependency(&span)) {
            bool by_courier = span.context == CONTEXT_TIMER || span.context == CONTEXT_DRIVER;
            add_time(&waited, span.flags & SPAN_QUEUED && by_courier ? span.woke - span.start : 0);
            continue;
        }
        branch.slack = waited;
        branch.link = span.flags & SPAN_MESSAGE  ? LINK_MESSAGE
                      : span.cause == CAUSE_JOIN ? LINK_JOIN
                                                 : LINK_WAKE;
        branch.inferred = span.flags & SPAN_INFERRED || span.cause == CAUSE_FUTEX;
        branch.peer = span.cause == CAUSE_SOCKET ? span.resource : 0;
        consider(search, &span.waker, branch);
        add_time(&waited, span.woke - span.start);
    }
}

static void keep_steps(struct search *search, struct branch *branch, const struct path *chain)
{
    branch->first_step = search->steps->len;
    branch->step_count = chain->steps->len;
    for (size_t i = 0; i < chain->steps->len; i++)
        spool_append(search->steps, path_step(chain, i));
}

// What a child itself did last, without following its waits anywhere.
static void keep_own_steps(struct search *search, struct branch *child)
{
    struct subject subject = {child->actor, child->start, child->end, child->start, child->end, 0};
    g_autoptr(path_t) own =
        path_walk(search->analysis->db, search->analysis->spans, subject,
                  &(struct walk_limit){.stays_put = true, .max_steps = MAX_BRANCH_MOVES});
    keep_steps(search, child, own);
}

static void add_children(struct search *search, GHashTable *parents, GArray *branches)
{
    const struct path *path = search->path;
    struct db *db = search->analysis->db;
    sqlite3_stmt *row = db_query(db,
                                 "SELECT id, parent_id, start_ns, end_ns FROM " LIVES_BETWEEN
                                 " CROSS JOIN _actors ON actor_id = id WHERE start_ns > ?1",
                                 DB_INT(path->subject.from), DB_INT(path->subject.to));
    while (db_next(db, row)) {
        uint32_t child = sqlite3_column_int64(row, 0), parent = sqlite3_column_int64(row, 1);
        int64_t born = sqlite3_column_int64(row, 2), ended = sqlite3_column_int64(row, 3);
        const struct step *fork = path_step_near(path, born, &search->place);
        if (!fork || !id_set_has(parents, parent) || ended <= born ||
            id_set_has(search->involved, child) || is_worker(search, child, parent) ||
            (!catalog_actor(search->analysis->names, child)->is_task &&
             ended_idle(search, child, ended)))
            continue;
        // A parent that spawns several is on the path only up to one of them.
        for (int back = 0;
             back < MAX_BRANCH_MOVES && fork > path_step(path, 0) && fork->actor != parent; back++)
            fork--;
        struct branch branch = {.actor = child,
                                .start = born,
                                .end = MIN(ended, path->subject.to),
                                .slack = -1,
                                .join_step = -1,
                                .fork_step = fork->actor == parent ? fork - path_step(path, 0) : -1,
                                .fork_link = LINK_SPAWN};
        if (branches->len < MAX_WALKED_BRANCHES)
            keep_own_steps(search, &branch);
        g_array_append_val(branches, branch);
    }
}

static bool has_met_path(uint32_t actor, int64_t ts, const void *search)
{
    return busy_step_of((struct search *)search, actor, ts);
}

static uint32_t main_peer(const struct path *chain)
{
    g_autoptr(GHashTable) waited = id_map_new(NULL);
    uint32_t peer = 0;
    for (size_t i = 0; i < chain->steps->len; i++) {
        const struct step *step = path_step(chain, i);
        uint32_t socket = step->cause == CAUSE_SOCKET ? step->resource : 0;
        for (const struct via *via = path_via(chain, step->via); via;
             via = path_via(chain, via->outer))
            socket = via->for_reply ? via->resource : socket;
        if (!socket)
            continue;
        uint64_t sum = id_map_number(waited, socket) + (step->end - step->start);
        id_map_put_number(waited, socket, sum);
        peer = sum > id_map_number(waited, peer) ? socket : peer;
    }
    return peer;
}

static void walk_branch(struct search *search, struct branch *branch)
{
    const struct path *path = search->path;
    int64_t floor = path->subject.from;
    int64_t end = branch->own_wait.actor ? branch->own_wait.start : branch->end;
    struct subject subject = {branch->actor, floor, end, floor, end, 0};
    size_t most = MAX(SHARED_MOVES / search->branches->len, MAX_BRANCH_MOVES);
    g_autoptr(path_t) chain =
        path_walk(search->analysis->db, search->analysis->spans, subject,
                  &(struct walk_limit){.stop = has_met_path, .data = search, .max_steps = most});
    if (branch->own_wait.actor)
        spool_append(chain->steps, &branch->own_wait);
    const struct spool *steps = chain->steps;
    branch->start = steps->len ? path_step(chain, 0)->start : branch->end;
    branch->peer = branch->peer ?: main_peer(chain);
    const struct step *fork = path_step_before(path, branch->start);
    // The subject's first step may go on to start the branch after the path has left it.
    if (!fork && steps->len && path_step(chain, 0)->actor == path_step(path, 0)->actor)
        fork = path_step(path, 0);
    if (fork && steps->len < most)
        branch->fork_step = fork - path_step(path, 0);
    // Its first steps may be the forking actor's own, on the way to starting it.
    branch->fork_link = chain->first_link;
    for (size_t i = 0; !branch->fork_link && i < steps->len; i++)
        branch->fork_link = path_step(chain, i)->link;
    // Whoever merely held it up is no part of it.
    for (size_t i = 0; i < steps->len; i++) {
        const struct step *step = path_step(chain, i);
        if (step->via)
            continue;
        if (step->state != STATE_WAITING)
            id_set_add(search->walked_nodes, step->node);
        else if (g_hash_table_contains(search->own_waits, GSIZE_TO_POINTER(step->start)))
            id_map_put_number(search->own_waits, step->start, true);
    }
    keep_steps(search, branch, chain);
}

static int by_falling_end(const void *left, const void *right)
{
    const struct branch *a = left, *b = right;
    return COMPARE(b->end, a->end) ?: COMPARE(a->actor, b->actor);
}

// A moment's reply to the path says nothing about what an actor did with its life.
static bool is_mere_exchange(const struct search *search, const struct branch *branch)
{
    const struct subject *subject = &search->path->subject;
    const struct actor *actor = catalog_actor(search->analysis->names, branch->actor);
    int64_t life = MIN(actor->end, subject->to) - MAX(actor->start, subject->from);
    return !branch->own_wait.actor && branch->end - branch->start < life / 10 &&
           branch->end - branch->start < (subject->to - subject->from) / 20;
}

// Waits are known by their starts, since those of one task may share a node.
static bool was_walked(const struct search *search, const struct branch *branch)
{
    struct span last;
    if (branch->own_wait.actor)
        return id_map_get(search->own_waits, branch->own_wait.start);
    return span_before(search->analysis->spans, branch->actor, branch->end, &last) &&
           id_set_has(search->walked_nodes, node_id(last.serial, STATE_RUNNING));
}

// An input that led to a later one is part of that one's branch, and has no more slack than it.
static void walk_branches(struct search *search)
{
    size_t kept = 0;
    g_array_sort(search->branches, by_falling_end);
    for (size_t i = 0; i < search->branches->len; i++) {
        struct branch branch = g_array_index(search->branches, struct branch, i);
        if (was_walked(search, &branch)) {
            id_set_add(search->involved, branch.actor);
            continue;
        }
        branch.fork_step = -1;
        branch.start = branch.own_wait.start
                           ?: CLAMP(catalog_actor(search->analysis->names, branch.actor)->start,
                                    search->path->subject.from, branch.end);
        if (i < MAX_WALKED_BRANCHES)
            walk_branch(search, &branch);
        if (is_mere_exchange(search, &branch)) {
            search->steps->len -= branch.step_count;
            continue;
        }
        id_set_add(search->involved, branch.actor);
        g_array_index(search->branches, struct branch, kept++) = branch;
    }
    g_array_set_size(search->branches, kept);
}

GArray *branches_find(struct analysis *analysis, const struct path *path, struct spool *steps)
{
    GArray *branches = g_array_new(false, false, sizeof(struct branch));
    g_autoptr(GHashTable) index = id_map_new(NULL);
    g_autoptr(GHashTable) involved = id_map_new(NULL);
    g_autoptr(GHashTable) scanned = id_map_new(NULL);
    g_autoptr(GHashTable) workers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) walked_nodes = id_map_new(NULL);
    g_autoptr(GHashTable) own_waits = id_map_new(NULL);
    struct search search = {analysis, path,  branches,     index,     involved,
                            workers,  steps, walked_nodes, own_waits, 0};
    for (size_t i = path->steps->len; i--;) {
        const struct step *step = path_step(path, i);
        id_set_add(involved, step->actor);
        // A holder's or a server's other inputs have nothing to do with this subject.
        if (step->via || id_set_has(scanned, step->actor))
            continue;
        id_set_add(scanned, step->actor);
        scan_inputs(&search, step->actor, step);
    }
    walk_branches(&search);
    add_children(&search, scanned, branches);
    return branches;
}
