// The timeline against the `nodes` view and the path, summed in the plainest way.
#include "causal/json.h"
#include "causal/timeline.h"
#include "causal/waypoints.h"
#include "store/eras.h"
#include "store/trace.h"
#include "tests/unit/fixture.h"

enum { COLUMNS = STATE_COUNT + 1, BUSY_THREADS = 4, BRIEF_THREADS = 150, WINDOWS = 12 };

struct scene {
    GRand *random;
    struct writer *writer;
    int64_t now;
};

static int64_t between(GRand *random, int64_t low, int64_t high)
{
    return low + (int64_t)(g_rand_double(random) * (double)(high - low + 1));
}

static void happen(struct scene *scene, struct event event)
{
    event.ts = scene->now += between(scene->random, 2, 1 << between(scene->random, 2, 16));
    writer_event(scene->writer, &event);
}

static uint32_t spawn_thread(struct scene *scene, uint32_t parent, uint32_t pid)
{
    uint32_t actor = writer_actor(
        scene->writer, &(struct actor_description){.name = "thread", .pid = pid, .parent = parent});
    happen(scene, (struct event){.kind = EVENT_SPAWN, .actor = actor, .other = parent});
    happen(scene, (struct event){.kind = EVENT_RUN, .actor = actor});
    return actor;
}

static void hand_over(struct scene *scene, uint32_t from, uint32_t to)
{
    enum cause cause = between(scene->random, 0, 9) ? CAUSE_CONDITION : CAUSE_LOCK;
    happen(scene, (struct event){
                      .kind = EVENT_WAKE, .actor = to, .other = from, .context = CONTEXT_THREAD});
    happen(scene, (struct event){.kind = EVENT_SUSPEND, .actor = from, .cause = cause});
    happen(scene, (struct event){.kind = EVENT_RUN, .actor = to});
}

// A few threads pass a turn around, for long enough to fill blocks, and spawn brief ones.
static struct fixture *record(GRand *random)
{
    struct fixture *fixture = fixture_new();
    struct scene scene = {random, fixture->writer, 0};
    for (uint32_t i = 0; i < BUSY_THREADS; i++) {
        uint32_t actor = spawn_thread(&scene, i ? 1 : 0, 1 + i % 2);
        if (i)
            happen(&scene,
                   (struct event){.kind = EVENT_SUSPEND, .actor = actor, .cause = CAUSE_CONDITION});
    }
    int64_t turns = between(random, 0, 1) ? between(random, 1, 200) : 4000;
    int64_t spawn_rarity = between(random, 0, 1) ? turns : turns / BRIEF_THREADS;
    for (uint32_t holder = 1; turns--;) {
        uint32_t next = 1 + (holder + between(random, 0, BUSY_THREADS - 2)) % BUSY_THREADS;
        hand_over(&scene, holder, next);
        holder = next;
        if (!between(random, 0, spawn_rarity)) {
            uint32_t brief = spawn_thread(&scene, holder, between(random, 1, 5));
            happen(&scene, (struct event){.kind = EVENT_EXIT, .actor = brief});
        }
        if (!between(random, 0, 3000))
            happen(&scene, (struct event){.kind = EVENT_GAP, .value = scene.now + 99, .bytes = 1});
    }
    trace_set(writer_db(fixture->writer), "launched_actor_id", DB_INT(1));
    fixture_finish(fixture);
    return fixture;
}

static int64_t number(const cJSON *object, const char *key)
{
    const cJSON *item = cJSON_GetObjectItem(object, key);
    require(cJSON_IsNumber(item), "%s is no number", key);
    return (int64_t)item->valuedouble;
}

struct oracle {
    int64_t start, end, cell_ns, count;
    int64_t ns[TIMELINE_MAX_CELLS][COLUMNS];
};

static struct oracle *oracle_for(const cJSON *document)
{
    struct oracle *oracle = g_new0(struct oracle, 1);
    oracle->start = number(document, "start_ns");
    oracle->end = number(document, "end_ns");
    oracle->cell_ns = number(document, "cell_ns");
    oracle->count = (oracle->end - oracle->start + oracle->cell_ns - 1) / oracle->cell_ns;
    return oracle;
}

static void expect(struct oracle *oracle, int64_t start, int64_t end, int column)
{
    for (int64_t i = 0; i < oracle->count; i++) {
        int64_t left = oracle->start + i * oracle->cell_ns;
        int64_t right = MIN(left + oracle->cell_ns, oracle->end);
        oracle->ns[i][column] += MAX(MIN(end, right) - MAX(start, left), 0);
    }
}

static void compare(const struct oracle *oracle, const cJSON *lane)
{
    int64_t index = 0;
    for (const cJSON *item = cJSON_GetObjectItem(lane, "cells")->child; item;) {
        int64_t end = index + item->valueint;
        require(end <= oracle->count, "there are too many cells");
        item = item->next;
        for (int column = 0; column < COLUMNS; column++, item = item->next)
            for (int64_t i = index; i < end; i++)
                assert_int_equal(item->valuedouble, oracle->ns[i][column]);
        index = end;
    }
    assert_int_equal(index, oracle->count);
}

static void check_waits(struct db *db, const cJSON *document, const cJSON *lane, int64_t actor)
{
    const cJSON *waits = cJSON_GetObjectItem(lane, "waits"), *wait;
    cJSON_ArrayForEach(wait, waits)
    {
        g_autofree char *cause = db_text(
            db, "SELECT cause FROM waits WHERE actor_id = ? AND start_ns = ? AND dur_ns = ?",
            DB_INT(actor), DB_INT(number(wait, "start_ns")),
            DB_INT(number(wait, "end_ns") - number(wait, "start_ns")));
        assert_string_equal(cause ?: "no such wait",
                            cJSON_GetObjectItem(wait, "cause")->valuestring);
    }
    int64_t wide =
        db_int(db, 0,
               "SELECT count(*) FROM waits WHERE actor_id = ?"
               " AND min(start_ns + dur_ns, ?) - max(start_ns, ?) >= 3 * ?",
               DB_INT(actor), DB_INT(number(document, "end_ns")),
               DB_INT(number(document, "start_ns")), DB_INT(number(document, "cell_ns")));
    require(cJSON_GetArraySize(waits) >= wide, "a wide wait is not listed");
}

static void check_lane(struct db *db, const struct path *path, const cJSON *document,
                       const cJSON *lane)
{
    g_autofree struct oracle *oracle = oracle_for(document);
    const cJSON *actor = cJSON_GetObjectItem(lane, "actor");
    bool is_process = cJSON_HasObjectItem(lane, "threads"), on_path = false;
    for (sqlite3_stmt *row = db_query(
             db,
             "SELECT n.start_ns, n.end_ns, CASE state WHEN 'running' THEN 0 WHEN 'ready' THEN 1"
             " WHEN 'waiting' THEN 2 ELSE 3 END FROM _nodes n"
             " WHERE actor_id IN (SELECT id FROM _actors WHERE id = ? OR pid = ?)",
             DB_INT(number(actor, "id")), DB_ID(is_process ? number(actor, "pid") : 0));
         db_next(db, row);)
        expect(oracle, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
               sqlite3_column_int(row, 2));
    int64_t id = is_process ? 0 : number(actor, "id");
    for (size_t i = 0; i < path->steps->len; i++) {
        if (path_step(path, i)->actor == id) {
            expect(oracle, path_step(path, i)->start, path_step(path, i)->end, STATE_COUNT);
            on_path = true;
        }
    }
    compare(oracle, lane);
    assert_int_equal(cJSON_IsTrue(cJSON_GetObjectItem(lane, "critical")), on_path);
    if (!is_process)
        check_waits(db, document, lane, id);
}

static void check_path_lane(const struct path *path, const cJSON *document)
{
    g_autofree struct oracle *oracle = oracle_for(document);
    const cJSON *lane = cJSON_GetObjectItem(document, "path"), *stay;
    for (size_t i = 0; i < path->steps->len; i++)
        expect(oracle, path_step(path, i)->start, path_step(path, i)->end,
               path_step(path, i)->state);
    compare(oracle, lane);
    cJSON_ArrayForEach(stay, cJSON_GetObjectItem(lane, "stays"))
    {
        assert_int_equal(path_step_before(path, number(stay, "start_ns") + 1)->actor,
                         number(stay, "actor_id"));
        assert_int_equal(path_step_before(path, number(stay, "end_ns"))->actor,
                         number(stay, "actor_id"));
    }
}

static void check_wakes(struct db *db, const cJSON *document)
{
    const cJSON *wakes = cJSON_GetObjectItem(document, "wakes"), *lane;
    int64_t count = 0;
    cJSON_ArrayForEach(lane, cJSON_GetObjectItem(document, "lanes"))
    {
        if (!cJSON_HasObjectItem(lane, "threads"))
            count +=
                db_int(db, 0,
                       "SELECT count(*) FROM _spans WHERE actor_id = ? AND waker_serial NOT"
                       " NULL AND start_ns + wait_ns BETWEEN ? AND ? - 1",
                       DB_INT(number(cJSON_GetObjectItem(lane, "actor"), "id")),
                       DB_INT(number(document, "start_ns")), DB_INT(number(document, "end_ns")));
    }
    if (cJSON_IsNull(wakes))
        require(count > 100, "%" G_GINT64_FORMAT " wakeups are too few to leave out", count);
    else
        assert_int_equal(cJSON_GetArraySize(wakes), count);
}

static struct subject part_of(struct subject subject, GRand *random)
{
    subject.from = between(random, subject.start, subject.end - 1);
    subject.to = between(random, subject.from + 1, subject.end);
    return subject;
}

static struct subject default_subject(struct analysis *analysis)
{
    struct subject subject;
    assert_true(subject_choose(analysis, (struct subject_choice){0}, &subject, NULL));
    return subject;
}

static void check_window(struct analysis *analysis, struct subject subject, GRand *random)
{
    int64_t trace_ns = trace_int(analysis->db, "duration_ns", 0);
    int64_t length = MAX(trace_ns >> between(random, 0, 12), 1);
    struct timeline_window window = {.start = between(random, 0, trace_ns - length / 2),
                                     .cells = between(random, 1, 40),
                                     .first_lane = between(random, 0, 1) * between(random, 0, 70),
                                     .lanes = between(random, 1, 6)};
    window.end = window.start + length;
    g_autoptr(path_t) path = path_walk(analysis->db, analysis->spans, subject, NULL);
    g_autoptr(roster_t) roster = roster_new(analysis);
    g_autoptr(timeline_t) timeline = timeline_new(analysis, roster, subject);
    g_autofree char *text = timeline_document(analysis, timeline, window);
    g_autoptr(cJSON) document = cJSON_Parse(text);
    const cJSON *lanes = cJSON_GetObjectItem(document, "lanes"), *lane;
    assert_int_equal(cJSON_GetArraySize(lanes), MIN(window.lanes, number(document, "lane_count")));
    check_path_lane(path, document);
    check_wakes(analysis->db, document);
    cJSON_ArrayForEach(lane, lanes) check_lane(analysis->db, path, document, lane);
}

static void compare_with_oracle(GRand *random)
{
    g_autoptr(fixture_t) fixture = record(random);
    struct analysis *analysis = fixture->analysis;
    for (int i = 0; i < WINDOWS; i++) {
        struct subject subject =
            i % 3 ? default_subject(analysis) : whole_life(analysis, between(random, 1, 4));
        check_window(analysis, i % 2 ? subject : part_of(subject, random), random);
    }
    assert_true(db_check(analysis->db, NULL));
}

static void page_through_lanes(GRand *random)
{
    g_autoptr(fixture_t) fixture = record(random);
    struct analysis *analysis = fixture->analysis;
    g_autoptr(roster_t) roster = roster_new(analysis);
    g_autoptr(timeline_t) timeline = timeline_new(analysis, roster, default_subject(analysis));
    struct timeline_window window = {
        .end = trace_int(analysis->db, "duration_ns", 0), .cells = 1, .lanes = 3};
    int64_t actors = db_int(analysis->db, 0, "SELECT count(*) FROM actors");
    for (window.shown_actor = 1; window.shown_actor <= actors; window.shown_actor++) {
        window.first_lane = between(random, 0, actors);
        g_autofree char *text = timeline_document(analysis, timeline, window);
        g_autoptr(cJSON) document = cJSON_Parse(text);
        const cJSON *lane;
        int found = 0;
        cJSON_ArrayForEach(lane, cJSON_GetObjectItem(document, "lanes"))
        {
            found += !cJSON_HasObjectItem(lane, "threads") &&
                     number(cJSON_GetObjectItem(lane, "actor"), "id") == window.shown_actor;
        }
        assert_int_equal(found, 1);
    }
}

static void look_up_lives(GRand *random)
{
    g_autoptr(fixture_t) fixture = record(random);
    struct db *db = fixture->analysis->db;
    for (int round = 0; round < WINDOWS; round++) {
        struct subject part = part_of(default_subject(fixture->analysis), random);
        part.to = part.from + 1 + ((part.to - part.from) >> round);
        g_autofree char *found = db_text(db, "SELECT group_concat(actor_id) FROM " LIVES_BETWEEN,
                                         DB_INT(part.from), DB_INT(part.to));
        g_autofree char *scanned = db_text(
            db, "SELECT group_concat(actor_id) FROM _lives WHERE end_ns > ? AND start_ns < ?",
            DB_INT(part.from), DB_INT(part.to));
        assert_string_equal(found, scanned);
    }
}

static size_t waypoints_seen;

static void take_up_walks(GRand *random)
{
    g_autoptr(fixture_t) fixture = record(random);
    struct analysis *analysis = fixture->analysis;
    waypoints_seen += db_int(analysis->db, 0, "SELECT count(*) FROM _waypoints");
    for (int round = 0; round < WINDOWS; round++) {
        struct subject part = part_of(default_subject(analysis), random);
        g_autoptr(path_t) whole = path_walk(analysis->db, analysis->spans, part, NULL);
        g_autoptr(path_t) resumed = walk_from_waypoint(analysis, part);
        assert_int_equal(resumed->steps->len, whole->steps->len);
        assert_int_equal(resumed->first_link, whole->first_link);
        for (size_t i = 0; i < whole->steps->len; i++) {
            const struct step *a = path_step(whole, i), *b = path_step(resumed, i);
            require(a->start == b->start && a->node == b->node && a->actor == b->actor &&
                        a->flags == b->flags && a->link == b->link && !a->via == !b->via,
                    "step %zu differs", i);
        }
    }
}

static void cells_hold_the_exact_time_in_each_state(void **state)
{
    (void)state;
    for_each_seed(8, compare_with_oracle);
}

static void every_actor_has_one_lane_that_can_be_shown(void **state)
{
    (void)state;
    for_each_seed(4, page_through_lanes);
}

static void eras_hide_no_life(void **state)
{
    (void)state;
    for_each_seed(4, look_up_lives);
}

static void a_walk_from_a_waypoint_is_the_same_walk(void **state)
{
    (void)state;
    for_each_seed(5, take_up_walks);
    require(waypoints_seen > 0 || g_getenv("WHYWAIT_SEED"), "no trace had a waypoint");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_hold_the_exact_time_in_each_state),
        cmocka_unit_test(every_actor_has_one_lane_that_can_be_shown),
        cmocka_unit_test(eras_hide_no_life),
        cmocka_unit_test(a_walk_from_a_waypoint_is_the_same_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
