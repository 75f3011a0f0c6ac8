#include <string.h>

#include "store/chunk.h"
#include "tests/unit/fixture.h"

static const struct event fullest = {
    .ts = (INT64_C(1) << 58) - 1,
    .value = (INT64_C(1) << 58) - 2,
    .actor = UINT32_MAX,
    .other = UINT32_MAX - 1,
    .resource = UINT32_MAX - 2,
    .reverse = UINT32_MAX - 3,
    .stack = UINT32_MAX - 4,
    .call = UINT32_MAX - 5,
    .bytes = UINT32_MAX - 6,
    .flags = UINT32_MAX - 7,
    .cpu = UINT16_MAX,
    .kind = EVENT_KIND_COUNT - 1,
    .cause = CAUSE_COUNT - 1,
    .context = CONTEXT_COUNT - 1,
};

static void keep(const struct event *event, void *events)
{
    g_array_append_vals(events, event, 1);
}

// NULL if they are damaged.
static GArray *replay(struct db *db)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct event));
    if (chunks_replay(db, keep, events, &error))
        return g_steal_pointer(&events);
    assert_non_null(strstr(error->message, "damaged"));
    return NULL;
}

static GArray *replay_bytes(const GByteArray *chunk, size_t length)
{
    g_autoptr(fixture_t) fixture = fixture_new();
    struct db *db = writer_db(fixture->writer);
    db_run(db, "INSERT INTO _chunks VALUES (1, 0, ?)", DB_BLOB(chunk->data, length));
    return replay(db);
}

static GArray *round_trip(struct event event)
{
    g_autoptr(GByteArray) chunk = g_byte_array_new();
    chunk_append(chunk, &event);
    return replay_bytes(chunk, chunk->len);
}

static void every_field_survives(void **state)
{
    static const struct event emptiest;
    const struct event *examples[] = {&emptiest, &fullest};
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
        g_autoptr(GArray) events = round_trip(*examples[i]);
        assert_int_equal(events->len, 1);
        assert_memory_equal(events->data, examples[i], offsetof(struct event, context) + 1);
    }
}

static void a_timer_set_for_never_is_not_damage(void **state)
{
    (void)state;
    g_autoptr(GArray) events = round_trip((struct event){.kind = EVENT_DUE, .value = INT64_MAX});
    assert_non_null(events);
    assert_int_equal(g_array_index(events, struct event, 0).value, fullest.ts);
}

static void damage_is_reported(void **state)
{
    (void)state;
    g_autoptr(GByteArray) chunk = g_byte_array_new();
    chunk_append(chunk, &fullest);
    for (size_t length = 1; length < chunk->len; length++)
        assert_null(replay_bytes(chunk, length));
    memset(chunk->data, 0xff, chunk->len);
    assert_null(replay_bytes(chunk, chunk->len));
    assert_null(round_trip((struct event){.kind = EVENT_KIND_COUNT}));
    assert_null(round_trip((struct event){.cause = CAUSE_COUNT}));
    assert_null(round_trip((struct event){.context = CONTEXT_COUNT}));
}

static void replay_shuffled(GRand *random)
{
    enum { COUNT = 2000 };
    g_autoptr(fixture_t) fixture = fixture_new();
    int disorder = 1 << g_rand_int_range(random, 0, 12);
    for (int i = 0; i < COUNT; i++) {
        struct event event = {.ts = i / 4 + g_rand_int_range(random, 0, disorder), .actor = i};
        event.cpu = g_rand_int_range(random, 0, 2);
        writer_event(fixture->writer, &event);
        if (i == COUNT - 1 || g_rand_int_range(random, 0, 400) == 0)
            assert_true(writer_commit(fixture->writer, NULL));
    }
    g_autoptr(GArray) events = replay(writer_db(fixture->writer));
    assert_int_equal(events->len, COUNT);
    for (int i = 1; i < COUNT; i++) {
        const struct event *b = &g_array_index(events, struct event, i), *a = b - 1;
        require(a->ts != b->ts     ? a->ts < b->ts
                : a->cpu != b->cpu ? a->cpu < b->cpu
                                   : a->actor < b->actor,
                "event %d is out of order", i);
    }
}

static void replay_is_by_time_then_cpu_then_collection(void **state)
{
    (void)state;
    for_each_seed(20, replay_shuffled);
}

static void late_events_are_replayed_at_their_time(void **state)
{
    enum { COUNT = 100, EVERY = 10 };
    (void)state;
    g_autoptr(fixture_t) fixture = fixture_new();
    for (int64_t i = 1; i <= COUNT; i++) {
        writer_event(fixture->writer, &(struct event){.ts = i * LATE_NS});
        if (i % EVERY == 0) {
            writer_event(fixture->writer, &(struct event){.ts = i * LATE_NS / EVERY + 1});
            assert_true(writer_commit(fixture->writer, NULL));
        }
    }
    struct db *db = writer_db(fixture->writer);
    assert_int_equal(db_int(db, 0, "SELECT count(*) FROM _chunks"), 2 * COUNT / EVERY);
    g_autoptr(GArray) events = replay(db);
    assert_int_equal(events->len, COUNT + COUNT / EVERY);
    for (const struct event *event = (struct event *)events->data + 1;
         event < (struct event *)events->data + events->len; event++)
        assert_true(event[-1].ts < event->ts);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_survives),
        cmocka_unit_test(a_timer_set_for_never_is_not_damage),
        cmocka_unit_test(damage_is_reported),
        cmocka_unit_test(replay_is_by_time_then_cpu_then_collection),
        cmocka_unit_test(late_events_are_replayed_at_their_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
