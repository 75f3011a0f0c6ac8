// Reads the goroutines of a program that was running before its probes went on. One that is parked
// may never be heard from, and in a hang those are the ones that matter.
#include <string.h>

#include "collector/probes.h"
#include "collector/runtimes/go/process.h"

// Reading more would keep the collector from its ring for too long.
enum { MOST_GOROUTINES = 50000 };
enum { WORD = sizeof(uint64_t), STACK_BYTES = 32 << 10, BEING_SCANNED = 0x1000 };

struct parked {
    uint64_t addresses[GO_MAX_FRAMES];
    size_t depth;
    uint64_t semaphore;
};

static uint64_t word_in(const uint8_t *bytes, uint64_t size, uint64_t offset)
{
    uint64_t word = 0;
    if (size >= WORD && offset <= size - WORD)
        memcpy(&word, bytes + offset, WORD);
    return word;
}

static uint64_t word_at(const struct go_process *process, uint64_t address)
{
    uint64_t word;
    return host_read(process->host, process->traced, address, &word, WORD) ? word : 0;
}

static uint64_t field(const uint8_t *g, unsigned offset)
{
    return word_in(g, GO_FARTHEST_FIELD, offset);
}

static bool is_in(const struct go_process *process, uint64_t address, const char *name)
{
    struct go_function function;
    return go_function_at(process->program->table, address, &function) &&
           strcmp(function.name, name) == 0;
}

static void walk(const struct go_process *process, const uint8_t *g, struct parked *parked)
{
    uint8_t bytes[STACK_BYTES];
    uint64_t sp = field(g, GO_G_SP), size = MIN(field(g, GO_G_STACK_TOP) - sp, sizeof(bytes));
    uint64_t pc = field(g, GO_G_PC), frame = field(g, process->program->layout.g_sched_bp);
    if (!host_read(process->host, process->traced, sp, bytes, size))
        return;
    while (pc && parked->depth < GO_MAX_FRAMES) {
        parked->addresses[parked->depth++] = pc - process->bias;
        // An argument that is needed after a call is kept just above the return address.
        if (is_in(process, pc - process->bias, "runtime.semacquire1"))
            parked->semaphore = word_in(bytes, size, frame - sp + 2UL * WORD);
        pc = word_in(bytes, size, frame - sp + WORD);
        frame = word_in(bytes, size, frame - sp);
    }
}

static struct go_origin origin_of(const struct go_process *process, const uint8_t *g,
                                  const struct parked *parked)
{
    const struct go_program *program = process->program;
    return (struct go_origin){.function = field(g, program->layout.g_startpc) - process->bias,
                              .spawned_at = field(g, program->layout.g_gopc) - process->bias,
                              .called = go_called_first(program, parked->addresses, parked->depth)};
}

static struct go_channel channel_of(const struct go_process *process, const uint8_t *g)
{
    const struct go_layout *layout = &process->program->layout;
    uint64_t waiting = field(g, layout->g_waiting);
    struct go_channel channel = {.address =
                                     waiting ? word_at(process, waiting + layout->sudog_c) : 0};
    if (channel.address)
        host_read(process->host, process->traced, channel.address + GO_CHANNEL_HEAD, &channel.head,
                  sizeof(channel.head));
    return channel;
}

static void read_goroutine(struct go_process *process, uint64_t address)
{
    const struct go_layout *layout = &process->program->layout;
    // Before the reading, so that whatever changes it afterwards comes later in the trace too.
    int64_t ts = tasks_time(process->tasks, monotonic_ns());
    uint8_t g[GO_FARTHEST_FIELD] = {0};
    if (!host_read(process->host, process->traced, address, g, layout->g_size))
        return;
    uint32_t status = (uint32_t)field(g, layout->g_status) & ~BEING_SCANNED;
    if (status == GO_IDLE || status == GO_DEAD || status == GO_DEAD_EXTRA)
        return;
    struct parked parked = {0};
    if (status == GO_WAITING)
        walk(process, g, &parked);
    struct goroutine *goroutine = goroutine_at(process, address);
    goroutine->phase = GO_PHASE_UNSEEN;
    goroutine->goid = field(g, layout->g_goid);
    goroutine->origin = origin_of(process, g, &parked);
    goroutine->name = go_goroutine_name(process->program, &goroutine->origin);
    goroutine->is_coroutine = go_is_coroutine(process->program, goroutine->origin.function);
    // It may have moved on while its stack was being read.
    if (!parked.depth || !is_in(process, parked.addresses[0], "runtime.gopark") ||
        word_at(process, address + GO_G_SP) != field(g, GO_G_SP) ||
        ((uint32_t)word_at(process, address + layout->g_status) & ~BEING_SCANNED) != GO_WAITING)
        return;
    const struct go_stack *stack =
        go_stack_of(process->program, process->tasks, parked.addresses, parked.depth);
    goroutine->semaphore = parked.semaphore;
    goroutine->phase = GO_PHASE_WAITING;
    goroutine->wait_traits = stack->traits;
    goroutine->actor = task_discover(process->tasks, address, goroutine->name);
    struct go_channel channel = channel_of(process, g);
    task_found_waiting(process->tasks, ts, goroutine->actor,
                       go_awaited(process, goroutine, stack, &channel), stack->id);
}

void go_snapshot(struct go_process *process)
{
    uint64_t allgs = process->program->layout.allgs;
    struct {
        uint64_t first, count;
    } all;
    if (!allgs ||
        !host_read(process->host, process->traced, allgs + process->bias, &all, sizeof(all)))
        return;
    size_t count = MIN(all.count, MOST_GOROUTINES);
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    if (!count || !host_read(process->host, process->traced, all.first, addresses, count * WORD))
        return;
    for (size_t i = 0; i < count; i++)
        read_goroutine(process, addresses[i]);
    if (count < all.count)
        host_warn(process->host, "%s has over %d goroutines; the rest appear when they next run",
                  process->program->module->path, MOST_GOROUTINES);
}
