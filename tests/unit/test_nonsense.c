// Events that contradict each other must still give a well-formed trace: a failure to finish one
// would lose the whole capture.
#include "store/trace.h"
#include "tests/unit/fixture.h"

enum { THREADS = 4, TASKS = 3, ACTORS = THREADS + TASKS + 1, RESOURCES = 3, EVENTS = 600 };

static uint32_t up_to(GRand *random, int most)
{
    return g_rand_int_range(random, 0, most + 1);
}

static bool one_in(GRand *random, int count)
{
    return g_rand_int_range(random, 0, count) == 0;
}

static struct event random_event(GRand *random, int64_t ts, int flag_rarity)
{
    static const enum cause likely[] = {CAUSE_NONE, CAUSE_LOCK,   CAUSE_JOIN,  CAUSE_CPU,
                                        CAUSE_POLL, CAUSE_SOCKET, CAUSE_TIMER, CAUSE_FUTEX};
    static const enum event_kind common[] = {EVENT_RUN, EVENT_SUSPEND, EVENT_WAKE};
    struct event event = {.ts = ts};
    // Each of these silences much of what follows it.
    do
        event.kind = one_in(random, 2) ? common[up_to(random, 2)] : up_to(random, EVENT_GAP);
    while ((event.kind == EVENT_EXIT || event.kind == EVENT_GAP) && !one_in(random, 6));
    event.actor = up_to(random, ACTORS);
    event.other = event.kind == EVENT_CONSUME && !one_in(random, 4) ? 0 : up_to(random, ACTORS);
    event.value = event.kind == EVENT_GAP || one_in(random, 2) ? ts + up_to(random, 60) - 30
                                                               : up_to(random, 12);
    event.resource = up_to(random, RESOURCES);
    event.reverse = up_to(random, RESOURCES);
    event.stack = up_to(random, 1);
    event.bytes = one_in(random, 50) ? UINT32_MAX : up_to(random, 4);
    event.cpu = up_to(random, 1);
    event.cause = one_in(random, 4) ? up_to(random, CAUSE_UNKNOWN) : likely[up_to(random, 7)];
    event.context = one_in(random, 2) ? CONTEXT_THREAD : up_to(random, CONTEXT_COUNT - 1);
    for (uint32_t flag = 1; flag <= EVENT_IDLE; flag <<= 1)
        event.flags |= one_in(random, flag_rarity) ? flag : 0;
    // Mostly keep threads and tasks apart, or soon nothing would be a thread.
    if (!one_in(random, 100))
        event.flags = (event.flags & ~EVENT_TASK) | (event.actor > THREADS ? EVENT_TASK : 0);
    return event;
}

static void survive(GRand *random)
{
    g_autoptr(fixture_t) fixture = fixture_new();
    for (int i = 0; i < ACTORS; i++)
        writer_actor(fixture->writer, &(struct actor_description){
                                          .name = "actor",
                                          .pid = 1,
                                          .parent = up_to(random, ACTORS),
                                          .role = i == ACTORS - 1 ? ROLE_OUTSIDER : ROLE_TRACED});
    trace_set(writer_db(fixture->writer), "launched_actor_id", DB_INT(up_to(random, ACTORS)));
    int pace = one_in(random, 2) ? 2 : 30, flag_rarity = one_in(random, 2) ? 4 : 12;
    int64_t ts = 0;
    for (uint32_t left = up_to(random, EVENTS); left; left--) {
        ts += up_to(random, pace);
        struct event event = random_event(random, ts, flag_rarity);
        writer_event(fixture->writer, &event);
    }
    struct analysis *analysis = fixture_finish(fixture);
    check_graph(analysis);
    check_every_path(analysis, random);
}

static void any_events_give_a_well_formed_trace(void **state)
{
    (void)state;
    for_each_seed(60, survive);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_events_give_a_well_formed_trace)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
