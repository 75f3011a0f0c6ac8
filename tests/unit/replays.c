// What holds for the replay of any trace.
#include <inttypes.h>

#include "causal/whatif/replay.h"
#include "store/trace.h"
#include "tests/unit/fixture.h"

static void require_as_recorded(const struct plan *plan)
{
    g_autoptr(replay_t) replay = replay_run(plan, NULL);
    uint32_t first_wrong = 0;
    for (uint32_t i = 1; i < plan->operations->len; i++)
        if (replay->done[i] != operation(plan, i)->end &&
            (!first_wrong || operation(plan, i)->end < operation(plan, first_wrong)->end))
            first_wrong = i;
    const struct operation *op = operation(plan, first_wrong);
    require(!first_wrong,
            "operation %u of kind %d, actor %u's, ends at %" PRId64 " and not %" PRId64,
            first_wrong, op->kind, op->actor, replay->done[first_wrong], op->end);
}

static void require_in_order(const struct plan *plan, GRand *random)
{
    g_autofree float *saved = g_new0(float, plan->operations->len);
    for (uint32_t i = 1; i < plan->operations->len; i++)
        if (operation(plan, i)->kind <= OP_DELAY && g_rand_boolean(random))
            saved[i] = (float)g_rand_double_range(random, -1, 1);
    g_autoptr(replay_t) replay = replay_run(plan, saved);
    for (uint32_t i = 1; i < plan->operations->len; i++) {
        const struct operation *op = operation(plan, i);
        require(replay->done[i] >= replay->done[op->after] &&
                    (op->guard || replay->done[i] >= replay->done[op->input]),
                "operation %u ends at %" PRId64 ", before what it depends on", i, replay->done[i]);
    }
}

void check_replays(struct analysis *analysis, GRand *random)
{
    int64_t duration = trace_int(analysis->db, "duration_ns", 0);
    int64_t from = (int64_t)(g_rand_double(random) * (double)duration);
    const int64_t stretches[][2] = {{0, duration}, {from, from + (duration - from) / 2}};
    for (size_t i = 0; i < G_N_ELEMENTS(stretches); i++) {
        g_autoptr(plan_t) plan = plan_new(analysis, stretches[i][0], stretches[i][1], NULL);
        require(plan, "no plan");
        require_as_recorded(plan);
        require_in_order(plan, random);
    }
}
