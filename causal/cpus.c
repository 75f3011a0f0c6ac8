// Who has held each CPU lately, to say whom a ready thread was behind.
#include "causal/live.h"

enum { REMEMBERED_TURNS = 64 };

struct turn {
    int64_t start;
    uint32_t actor; // 0 while idle
};

struct cpu {
    struct turn turns[REMEMBERED_TURNS];
    uint64_t count;
    int64_t throttled; // when a thread last left it for lack of quota
};

static struct turn *turn_before(struct cpu *cpu, uint64_t back)
{
    return &cpu->turns[(cpu->count - 1 - back) % REMEMBERED_TURNS];
}

static void add_turn(struct cpu *cpu, int64_t start, uint32_t actor)
{
    cpu->turns[cpu->count++ % REMEMBERED_TURNS] = (struct turn){start, actor};
}

static struct cpu *cpu_numbered(struct live *live, unsigned number)
{
    struct cpu *cpu = id_map_get(live->cpus, number);
    if (!cpu) {
        cpu = g_new0(struct cpu, 1);
        add_turn(cpu, 0, 0);
        id_map_put(live->cpus, number, cpu);
    }
    return cpu;
}

void on_turn(struct live *live, const struct event *event)
{
    struct cpu *cpu = cpu_numbered(live, event->cpu);
    add_turn(cpu, CLAMP(event->value, turn_before(cpu, 0)->start, live->now), event->other);
}

void cpu_switched(struct live *live, unsigned number, uint32_t from, uint32_t to)
{
    struct cpu *cpu = cpu_numbered(live, number);
    const struct turn *last = turn_before(cpu, 0);
    if (to && last->actor == to)
        return; // both sides of one switch report it
    // The capture began, or came out of a gap, during this turn.
    if (last->actor != from)
        add_turn(cpu, last->start + 1, from);
    add_turn(cpu, live->now, to);
}

void cpu_throttled(struct live *live, unsigned number)
{
    cpu_numbered(live, number)->throttled = live->now;
}

bool cpu_throttled_since(struct live *live, unsigned number, int64_t ts)
{
    return cpu_numbered(live, number)->throttled > ts;
}

void cpu_rivals(struct live *live, struct span *span)
{
    struct cpu *cpu = id_map_get(live->cpus, span->cpu);
    struct {
        uint32_t actor;
        int64_t held;
    } rivals[REMEMBERED_TURNS];
    bool met[8 * REMEMBERED_TURNS] = {0};
    int count = 0;
    int64_t end = span->ran;
    for (uint64_t back = 0; cpu && back < MIN(cpu->count, REMEMBERED_TURNS) && end > span->woke;
         back++) {
        const struct turn *turn = turn_before(cpu, back);
        int64_t held = end - MAX(turn->start, span->woke);
        end = MIN(end, turn->start);
        if (!turn->actor || turn->actor == span->actor || turn->actor == span->partner || held <= 0)
            continue;
        // With thousands of threads nearly every turn is a new rival's, and needs no search.
        bool *maybe_met = &met[turn->actor % G_N_ELEMENTS(met)];
        int i = *maybe_met ? 0 : count;
        *maybe_met = true;
        while (i < count && rivals[i].actor != turn->actor)
            i++;
        if (i == count)
            rivals[count++] = (typeof(*rivals)){turn->actor, 0};
        rivals[i].held += held;
    }
    for (int place = 0; place < MIN(count, MAX_BEHIND); place++) {
        int longest = 0;
        for (int i = 1; i < count; i++)
            longest = rivals[i].held > rivals[longest].held ? i : longest;
        span->behind[place] = rivals[longest].actor;
        rivals[longest].held = 0;
    }
}
