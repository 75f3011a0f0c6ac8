// Properties of the reconstructor and the walk, on programs whose true paths are known.
#include <inttypes.h>

#include "store/id_map.h"
#include "store/trace.h"
#include "tests/unit/fixture.h"
#include "tests/unit/simulator.h"

static struct fixture *fixture_for(struct simulator *sim)
{
    static const char *const names[] = {"thread", "server", "worker", "task"};
    struct fixture *fixture = fixture_new();
    foreach (actor, sim) {
        writer_actor(fixture->writer,
                     &(struct actor_description){.name = names[actor->job],
                                                 .runtime = actor->job == JOB_TASK ? "test" : NULL,
                                                 .pid = actor->id,
                                                 .parent = actor->parent ? actor->parent->id : 0});
    }
    trace_set(writer_db(fixture->writer), "launched_actor_id", DB_INT(1));
    trace_set(writer_db(fixture->writer), "duration_ns", DB_INT(sim->now));
    return fixture;
}

static const struct event *event_of(const struct simulator *sim, size_t index)
{
    return &g_array_index(sim->events, struct event, index);
}

static struct fixture *record_in_order(struct simulator *sim)
{
    struct fixture *fixture = fixture_for(sim);
    for (size_t i = 0; i < sim->events->len; i++)
        writer_event(fixture->writer, event_of(sim, i));
    fixture_finish(fixture);
    return fixture;
}

static int64_t middle_of(int tick)
{
    return (int64_t)tick * TICK_NS + TICK_NS / 2;
}

// The simulator does not model a server's own path, nor a task's that may still be queued.
static bool has_known_path(const struct sim_actor *actor)
{
    return actor->job != JOB_SERVER && (actor->job != JOB_TASK || actor->died != NEVER);
}

// From the start of the trace, so that the walk goes on through whoever spawned the actor.
static struct path *path_from_start(struct analysis *analysis, uint32_t actor)
{
    struct subject subject = whole_life(analysis, actor);
    subject.start = subject.from = 0;
    return analysis_path(analysis, subject);
}

static void require_blame(const struct sim_actor *actor, int tick, const struct step *step)
{
    struct blame truth = actor->chain[tick];
    require(step->actor == truth.actor && step->state == truth.state,
            "tick %d of actor %u's path is %u %s, but should be %u %s", tick, actor->id,
            step->actor, state_word(step->state), truth.actor, state_word(truth.state));
}

static void check_edges_are_true(struct simulator *sim, struct analysis *analysis)
{
    sqlite3_stmt *row = db_query(
        analysis->db,
        "WITH n AS MATERIALIZED (SELECT * FROM nodes) SELECT a.actor_id, b.actor_id, ts_ns, kind"
        " FROM edges JOIN n a ON a.id = from_id JOIN n b ON b.id = to_id"
        " WHERE kind NOT IN ('sequence', 'queued_behind')");
    while (db_next(analysis->db, row)) {
        uint32_t from = sqlite3_column_int(row, 0), to = sqlite3_column_int(row, 1);
        int64_t tick = sqlite3_column_int64(row, 2) / TICK_NS;
        require(id_map_get(sim->true_edges, edge_key(from, to, tick)),
                "a false %s edge from %u to %u at tick %" PRId64, sqlite3_column_text(row, 3), from,
                to, tick);
    }
    assert_true(db_check(analysis->db, NULL));
}

// The path of a lock wait that never ends goes on into its holder, if that is known. The simulator
// has no chain for that, so this checks the holder, and returns how many ticks come before.
static int check_last_wait(struct analysis *analysis, const struct sim_actor *actor)
{
    int64_t owner =
        db_int(analysis->db, 0, "SELECT owner_id FROM hangs WHERE actor_id = ?", DB_INT(actor->id));
    if (!owner)
        return MAX_TICKS;
    const struct sim_actor *truth =
        actor->cause == CAUSE_LOCK ? actor->sim->owners[actor->resource - FIRST_LOCK] : NULL;
    require(truth && truth->id == owner, "actor %u does not wait for %" PRId64, actor->id, owner);
    return actor->since;
}

static void compare_with_truth(GRand *random)
{
    g_autoptr(simulator_t) sim = simulate(random);
    g_autoptr(fixture_t) fixture = record_in_order(sim);
    struct analysis *analysis = fixture->analysis;
    foreach (actor, sim) {
        g_autoptr(path_t) path = path_from_start(analysis, actor->id);
        int ticks = has_known_path(actor) ? check_last_wait(analysis, actor) : 0;
        for (int tick = 0; tick < ticks && middle_of(tick) < path->subject.to; tick++)
            require_blame(actor, tick, path_step_before(path, middle_of(tick)));
    }
    check_edges_are_true(sim, analysis);
    check_graph(analysis);
    check_every_path(analysis, random);
}

// Each CPU's events stay in order, but some CPUs are drained long after others.
static struct fixture *record_interleaved(struct simulator *sim, GRand *random)
{
    struct fixture *fixture = fixture_for(sim);
    size_t next[MAX_CPUS] = {0};
    for (size_t left = sim->events->len; left;) {
        int cpu = g_rand_int_range(random, 0, sim->cpu_count);
        int burst = 1 << g_rand_int_range(random, 0, 8);
        for (; burst && next[cpu] < sim->events->len; next[cpu]++) {
            if (event_of(sim, next[cpu])->cpu != cpu)
                continue;
            writer_event(fixture->writer, event_of(sim, next[cpu]));
            burst--;
            left--;
        }
        if (g_rand_int_range(random, 0, 4) == 0)
            assert_true(writer_commit(fixture->writer, NULL));
    }
    fixture_finish(fixture);
    return fixture;
}

static void compare_interleavings(GRand *random)
{
    static const char *const queries[] = {"SELECT * FROM _spans",    "SELECT * FROM _messages",
                                          "SELECT * FROM _releases", "SELECT * FROM _lives",
                                          "SELECT * FROM _path",     "SELECT * FROM _summaries"};
    g_autoptr(simulator_t) sim = simulate(random);
    g_autoptr(fixture_t) ordered = record_in_order(sim);
    g_autoptr(fixture_t) interleaved = record_interleaved(sim, random);
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autofree char *expected = rows_as_text(ordered->analysis->db, queries[i]);
        g_autofree char *actual = rows_as_text(interleaved->analysis->db, queries[i]);
        require(g_str_equal(expected, actual), "%s differs", queries[i]);
    }
}

static struct fixture *record_with_loss(struct simulator *sim, GRand *random, struct event *gap)
{
    struct fixture *fixture = fixture_for(sim);
    int first = g_rand_int_range(random, 0, (int)sim->events->len);
    int last = first + g_rand_int_range(random, 0, 60);
    last = MIN(last, (int)sim->events->len - 1);
    *gap = (struct event){
        .kind = EVENT_GAP, .ts = event_of(sim, first)->ts, .value = event_of(sim, last)->ts};
    for (int i = 0; i < (int)sim->events->len; i++) {
        if (i == first || i == last || (i > first && i < last && g_rand_boolean(random)))
            gap->bytes++;
        else
            writer_event(fixture->writer, event_of(sim, i));
    }
    writer_event(fixture->writer, gap);
    fixture_finish(fixture);
    return fixture;
}

static void lose_events(GRand *random)
{
    g_autoptr(simulator_t) sim = simulate(random);
    struct event gap;
    g_autoptr(fixture_t) fixture = record_with_loss(sim, random, &gap);
    struct analysis *analysis = fixture->analysis;
    assert_int_equal(trace_int(analysis->db, "lost_events", 0), gap.bytes);
    require(!db_int(analysis->db, 1,
                    "SELECT count(*) FROM nodes WHERE state != 'unknown' AND end_ns > ? + 2"
                    " AND start_ns < ?",
                    DB_INT(gap.ts), DB_INT(gap.value)),
            "a node in the gap has a state");
    foreach (actor, sim) {
        g_autoptr(path_t) path = path_from_start(analysis, actor->id);
        for (size_t i = 0; i < path->steps->len; i++) {
            const struct step *step = path_step(path, i);
            require(step->state == STATE_UNKNOWN || step->start >= gap.value ||
                        (step->end <= gap.ts + 2 &&
                         (step->flags & STEP_INFERRED || path->subject.to <= gap.ts)),
                    "actor %u's path claims to know %" PRId64, actor->id, step->start);
        }
    }
    check_edges_are_true(sim, analysis);
    check_graph(analysis);
    check_every_path(analysis, random);
}

static void the_path_is_the_true_one(void **state)
{
    (void)state;
    for_each_seed(25, compare_with_truth);
}

static void the_order_of_collection_changes_nothing(void **state)
{
    (void)state;
    for_each_seed(5, compare_interleavings);
}

static void lost_events_give_unknown_time_and_no_false_edge(void **state)
{
    (void)state;
    for_each_seed(15, lose_events);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_path_is_the_true_one),
        cmocka_unit_test(the_order_of_collection_changes_nothing),
        cmocka_unit_test(lost_events_give_unknown_time_and_no_false_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
