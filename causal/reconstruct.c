#include "causal/reconstruct.h"

#include "causal/live.h"
#include "causal/turns.h"
#include "store/chunk.h"
#include "store/trace.h"

static int by_actor(const void *left, const void *right)
{
    const struct life *a = left, *b = right;
    return (a->actor > b->actor) - (a->actor < b->actor);
}

static GList *lives_in_order(struct live *live)
{
    return g_list_sort(g_hash_table_get_values(live->lives), by_actor);
}

// Anything may have happened in a gap, so every state and every link that spans it is forgotten.
static void on_gap(struct live *live, const struct event *event)
{
    int64_t start = live->now, end = MAX(event->value, live->now);
    // Probes were late. Threads were seen all along, and a task is unknown until it is first seen.
    if (event->flags & EVENT_TASK) {
        db_run(live->db, "INSERT INTO gaps VALUES (?, ?, NULL)", DB_INT(start), DB_INT(end));
        return;
    }
    db_run(live->db, "INSERT INTO gaps VALUES (?, ?, ?)", DB_INT(start), DB_INT(end),
           DB_INT(event->bytes));
    live->gap_end = MAX(live->gap_end, end);
    g_autoptr(GList) lives = lives_in_order(live);
    locks_at_gap(live, lives);
    for (GList *link = lives; link; link = link->next) {
        struct life *life = link->data;
        life->task = life->carrier = 0;
        life->has_early_wake = false;
        life->last_poll.partner = 0;
        life->any = (struct any_wait){0};
        life->due = 0;
        life->span.flags |= life->state == STATE_WAITING ? SPAN_MET_GAP : 0;
        release_sends(life);
        if (life->state != STATE_UNKNOWN)
            begin_span(live, life, STATE_UNKNOWN);
    }
    turns_interrupt(live->turns);
    g_hash_table_remove_all(live->channels);
    g_hash_table_remove_all(live->holders);
    g_hash_table_remove_all(live->cpus);
}

static void on_polled(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (!life)
        return;
    // A timer that ended the wait may have been a descriptor's, not the call's own timeout.
    if (life->span.cause == CAUSE_TIMER && event->cause == CAUSE_TIMER)
        life->span.resource = event->resource;
    if (life->span.cause != CAUSE_POLL)
        return;
    life->span.cause = event->cause;
    life->span.resource = event->resource;
    life->span.flags |= event->flags & EVENT_FOR_ROOM ? SPAN_FOR_ROOM : 0;
    life->any.resource = event->resource;
    link_wake_to_message(live, life);
}

static void on_due(struct live *live, const struct event *event)
{
    struct life *life = life_of(live, event->actor);
    if (life)
        life->due = event->value;
}

static void on_sample(struct live *live, const struct event *event)
{
    struct life *life = acting_life(live, event->actor);
    if (life && life->state == STATE_UNKNOWN)
        become_running(live, life);
    if (life && event->stack)
        db_batch_add(live->samples, (int64_t[]){live->now, life->actor, event->stack});
}

static void handle(const struct event *event, void *data)
{
    static void (*const handlers[EVENT_KIND_COUNT])(struct live *, const struct event *) = {
        [EVENT_SPAWN] = on_spawn,
        [EVENT_RUN] = on_run,
        [EVENT_SUSPEND] = on_suspend,
        [EVENT_WAKE] = on_wake,
        [EVENT_DUE] = on_due,
        [EVENT_SEND] = on_send,
        [EVENT_SENT] = on_sent,
        [EVENT_ARRIVE] = on_arrive,
        [EVENT_CONSUME] = on_consume,
        [EVENT_POLLED] = on_polled,
        [EVENT_ACQUIRE] = on_lock,
        [EVENT_RELEASE] = on_lock,
        [EVENT_EXIT] = on_exit_event,
        [EVENT_SAMPLE] = on_sample,
        [EVENT_GAP] = on_gap,
        [EVENT_TURN] = on_turn,
        [EVENT_HELD] = on_held,
        [EVENT_HELD_BY] = on_held_by,
        [EVENT_CONTENDED] = on_contended,
        [EVENT_COUNTED] = on_counted,
    };
    struct live *live = data;
    live->now = MAX(live->now + 1, event->ts);
    // Births and deaths are true whatever else was lost.
    if (event->ts > live->gap_end || event->kind == EVENT_SPAWN || event->kind == EVENT_EXIT ||
        event->kind == EVENT_GAP)
        handlers[event->kind](live, event);
}

bool reconstruct(struct db *raw, struct db *trace, GHashTable *stacks, GError **error)
{
    struct live live = {
        .db = trace,
        .rows = row_writer_new(trace),
        .ended_lives = db_batch_new(trace, "_lives", 11),
        .stacks = stacks,
        .releases = db_batch_new(trace, "_releases", 4),
        .samples = db_batch_new(trace, "_samples", 3),
        .counts = db_batch_new(trace, "_counts", 3 + COUNTS_PER_EVENT),
        .turns = turns_new(trace),
        .now = -1,
        .gap_end = -1,
        .lives = id_map_new(life_free),
        .ends = id_map_new(g_free),
        .outsiders = id_map_new(NULL),
        .channels = id_map_new(channel_free),
        .holders = id_map_new(g_free),
        .cpus = id_map_new(g_free),
        .locks = lock_tracker_new(trace),
    };
    for (sqlite3_stmt *row = db_query(trace, "SELECT id FROM _actors WHERE role != 0");
         db_next(trace, row);)
        id_map_put_number(live.outsiders, sqlite3_column_int64(row, 0), true);

    bool replayed = chunks_replay(raw, handle, &live, error);

    int64_t recorded = trace_int(trace, "duration_ns", 0);
    live.now = MAX(live.now + 1, recorded);
    trace_set(trace, "duration_ns", DB_INT(live.now));
    g_autoptr(GList) survivors = lives_in_order(&live);
    locks_at_capture_end(&live, survivors);
    for (GList *link = survivors; link; link = link->next) {
        abandon_task(&live, link->data);
        end_life(&live, link->data, false);
    }

    turns_finish(live.turns);
    lock_tracker_finish(live.locks);
    struct db_batch *batches[] = {live.ended_lives, live.releases, live.samples, live.counts};
    for (size_t i = 0; i < G_N_ELEMENTS(batches); i++)
        db_batch_finish(batches[i]);
    GHashTable *maps[] = {live.lives,    live.ends,    live.outsiders,
                          live.channels, live.holders, live.cpus};
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++)
        g_hash_table_unref(maps[i]);
    row_writer_finish(live.rows);
    return replayed && db_check(trace, error);
}
