#include "causal/path.h"

#include "causal/walk.h"
#include "store/id_map.h"
#include "store/progress.h"

enum { STEPS_BETWEEN_WAYPOINTS = 2048, PATIENCE_AFTER_A_CYCLE = 16 };

const char *link_word(enum link link)
{
    static const char *const words[] = {"sequence", "spawn", "wake",         "message",
                                        "join",     "lock",  "queued_behind"};
    return words[link];
}

enum link wake_link(const struct span *span)
{
    return span->flags & SPAN_SPAWNED   ? LINK_SPAWN
           : span->cause == CAUSE_JOIN  ? LINK_JOIN
           : span->cause == CAUSE_LOCK  ? LINK_LOCK
           : span->flags & SPAN_MESSAGE ? LINK_MESSAGE
                                        : LINK_WAKE;
}

// A thread's time inside a poll belongs to the task.
static bool enter_polled_task(struct walk *walk, const struct span *span)
{
    struct span inner;
    if (span->flags & SPAN_TASK || !span->partner || walk->exits->len >= MAX_NESTING ||
        !span_before(walk->spans, span->partner, walk->now, &inner) || inner.end < walk->now ||
        inner.partner != span->actor)
        return false;
    int64_t floor = MAX(span->start, inner.flags & SPAN_QUEUED ? inner.ran : inner.start);
    if (floor >= walk->now)
        return false;
    // The walk comes back to a thread that is the subject, or that only held something up.
    // Otherwise its task's history is the cause, and the thread's own parks are not.
    if (walk->at.via || walk->at.reader == span->actor || span->actor == walk->path->subject.actor)
        walk_bound(walk, floor, (struct exit){.action = RETURN});
    walk_move_to(walk, span->partner, walk->link, walk->at.inferred);
    return true;
}

// So does a task's time inside another's poll, unless that is as brief as any call.
static bool enter_borrower(struct walk *walk, const struct span *span)
{
    enum { BRIEF_NS = 1000000 };
    if (!(span->flags & SPAN_LENT) || !span->partner || span->end - span->start < BRIEF_NS ||
        walk->exits->len >= MAX_NESTING)
        return false;
    walk_bound(walk, span->start, (struct exit){.action = RETURN});
    walk_move_to(walk, span->partner, walk->link, walk->at.inferred);
    return true;
}

static void take_exit(struct walk *walk)
{
    struct exit exit = g_array_index(walk->exits, struct exit, walk->exits->len - 1);
    g_array_set_size(walk->exits, walk->exits->len - 1);
    uint32_t inner_actor = walk->at.actor;
    walk->at = exit.outer;
    switch (exit.action) {
    case RETURN:
        walk->link = LINK_QUEUE;
        break;
    case RETURN_TO_TASK:
        walk->link = LINK_QUEUE;
        if (walk->now == exit.span.start)
            walk_leave_span(walk, &exit.span);
        break;
    case LEAVE_BY_WAKER:
        walk_enter_waker(walk, &exit.span);
        break;
    case NEXT_HOLDER:
        walk->link = LINK_LOCK;
        walk_enter_holder(walk, exit.lock, exit.release.actor);
        break;
    case LEAVE_BY_REQUEST:
        walk->at.actor = inner_actor;
        walk_leave_by_request(walk, &exit.message);
        break;
    case LEAVE_BY_SENDER:
        walk_leave_by_sender(walk, &exit.message);
        break;
    case LEAVE_BY_CALL:
        walk_leave_by_call(walk, &exit.message);
        break;
    case LEAVE_BY_OWN_WAIT:
        walk_emit(walk, exit.message.sender.request.ts, own_wait_step(walk->spans, &exit.message));
        break;
    }
}

static void advance(struct walk *walk)
{
    struct span span;
    if (!span_before(walk->spans, walk->at.actor, walk->now, &span)) {
        // A task that was first seen at a poll has no history but its thread's.
        if (span_before(walk->spans, walk->at.actor, walk->now + 1, &span) &&
            span.flags & SPAN_TASK && span.partner && !walk->stays_put)
            walk_move_to(walk, span.partner, LINK_SEQUENCE, true);
        else
            walk_emit_unknown(walk, walk->at.floor, 0);
        return;
    }
    uint32_t actor = walk->at.actor;
    if (walk->stays_put) {
        span.waker.serial = span.partner = 0;
        span.flags &= ~(SPAN_INPUT | SPAN_ANSWERED);
    }
    if (span.end < walk->now)
        walk_emit_unknown(walk, span.end, 0);
    else if (enter_polled_task(walk, &span) || enter_borrower(walk, &span))
        return;
    else if (walk->now > span.ran)
        walk_emit(
            walk, span.ran,
            (struct step){.state = STATE_RUNNING, .node = node_id(span.serial, STATE_RUNNING)});
    else if (walk->now > span.woke)
        walk_ready(walk, &span);
    else
        walk_wait(walk, &span);
    if (walk->now == span.start && span.woke == span.start && walk->at.actor == actor)
        walk_leave_span(walk, &span);
}

static void leave_waypoint(struct walk *walk)
{
    const struct place *at = &walk->at;
    size_t steps = walk->path->steps->len;
    if (steps < walk->steps_at_waypoint + STEPS_BETWEEN_WAYPOINTS || walk->exits->len || at->via ||
        at->reader || at->serving || at->queued_task)
        return;
    struct waypoint point = {walk->now, at->actor, at->inferred, at->in_doubt, walk->link};
    g_array_append_val(walk->path->waypoints, point);
    walk->steps_at_waypoint = steps;
}

static void resume(struct walk *walk, const struct waypoint *point)
{
    walk->now = point->ts;
    walk->at.actor = point->actor;
    walk->at.inferred = point->inferred;
    walk->at.in_doubt = point->in_doubt;
    walk->link = point->link;
}

struct path *path_walk(struct db *trace, struct span_cursor *spans, struct subject subject,
                       const struct walk_limit *limit)
{
    struct path *path = g_new(struct path, 1);
    *path = (struct path){.subject = subject,
                          .steps = spool_new(sizeof(struct step)),
                          .vias = g_array_new(false, true, sizeof(struct via)),
                          .waypoints = g_array_new(false, false, sizeof(struct waypoint)),
                          .samples = g_array_new(false, false, sizeof(struct path_sample))};
    g_array_set_size(path->vias, 1);
    struct walk walk = {.db = trace,
                        .spans = spans,
                        .path = path,
                        .exits = g_array_new(false, false, sizeof(struct exit)),
                        .via_ids = id_map_new(NULL),
                        .deaths = id_map_new(NULL),
                        .at = {.actor = subject.actor, .floor = subject.start},
                        .now = subject.end,
                        .stays_put = limit && limit->stays_put};
    if (limit && limit->resume)
        resume(&walk, limit->resume);
    if (subject.request)
        walk_enter_request(&walk, subject.request);
    int64_t latest = walk.now;
    for (int idle_moves = 0, patience = MAX_NESTING; walk.now > subject.from;) {
        leave_waypoint(&walk);
        if (limit && limit->shows_progress)
            progress_at(latest - walk.now, latest - subject.from);
        int64_t before = walk.now;
        if (limit && (path->steps->len >= limit->max_steps ||
                      (limit->stop && !walk.exits->len &&
                       limit->stop(walk.at.actor, walk.now, limit->data))))
            break;
        if (walk.now <= walk.at.floor) {
            take_exit(&walk);
        } else if (++idle_moves > patience) {
            // Only a damaged trace has a cycle, and it may have one at every step.
            walk_emit_unknown(&walk, walk.at.floor, 0);
            patience = PATIENCE_AFTER_A_CYCLE;
        } else {
            advance(&walk);
        }
        idle_moves = walk.now < before ? 0 : idle_moves;
    }
    spool_reverse(path->steps);
    path->first_link = walk.link;
    g_array_unref(walk.exits);
    g_hash_table_unref(walk.via_ids);
    g_hash_table_unref(walk.deaths);
    return path;
}

void path_free(struct path *path)
{
    if (!path)
        return;
    spool_free(path->steps);
    g_array_unref(path->vias);
    g_array_unref(path->samples);
    g_array_unref(path->waypoints);
    g_free(path);
}

// The first step from `low` on that ends at `ts` or later; `high` if none before that does.
static size_t first_reaching(const struct path *path, int64_t ts, size_t low, size_t high)
{
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (path_step(path, middle)->end < ts)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct step *if_begun(const struct path *path, size_t index, int64_t ts)
{
    return index < path->steps->len && path_step(path, index)->start < ts ? path_step(path, index)
                                                                          : NULL;
}

const struct step *path_step_before(const struct path *path, int64_t ts)
{
    return if_begun(path, first_reaching(path, ts, 0, path->steps->len), ts);
}

const struct step *path_step_near(const struct path *path, int64_t ts, size_t *place)
{
    size_t count = path->steps->len, low = MIN(*place, count), high = low;
    for (size_t reach = 2; low && path_step(path, low - 1)->end >= ts; reach *= 2)
        low -= MIN(low, reach);
    for (size_t reach = 2; high < count && path_step(path, high)->end < ts; reach *= 2)
        high = MIN(count, high + reach);
    *place = first_reaching(path, ts, low, high);
    return if_begun(path, *place, ts);
}
