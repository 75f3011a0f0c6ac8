// What Go's probes copy out of a process, in any order, and the goroutines in its memory.
//
// An input is a list of struct hit. It is also that memory, which begins with the list of them all.
#include <string.h>

#include "collector/runtimes/go/process.h"
#include "store/id_map.h"
#include "tests/fuzz/binaries.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/target.h"

enum { EVENTS = GO_EVENT_GROUP_WAIT + 1, FRAMES = 4, GOROUTINES = 4, BIAS = 1 << 20 };

struct hit {
    uint64_t values[4];
    uint8_t event, thread, subject, current;
    uint8_t frames[FRAMES]; // functions' numbers; the stack ends at one that there is not
};

// The layout makes a goroutine of any three hits.
static struct go_program *program_of(struct module *module)
{
    struct go_program program = {module,
                                 go_table_of(module),
                                 {.g_size = 3 * sizeof(struct hit),
                                  .g_status = 0,
                                  .g_goid = 16,
                                  .g_gopc = 24,
                                  .g_startpc = 40,
                                  .g_waiting = 48,
                                  .g_sched_bp = 88,
                                  .allgs = -(uint64_t)BIAS},
                                 g_array_new(false, false, sizeof(struct probe_site)),
                                 id_map_new(NULL),
                                 id_map_new(g_free),
                                 id_map_new(g_free)};
    for (int event = 1; event < EVENTS; event++)
        id_map_put_number(program.events, event, event);
    return g_memdup2(&program, sizeof(program));
}

// The address of the seed's first function.
static uint64_t seed(const GString **bytes)
{
    static GString *image;
    static uint64_t code;
    code = code ?: append_go_seed(image = g_string_new(NULL));
    *bytes = image;
    return code;
}

static void send_hit(struct go_process *process, struct hit hit, int64_t ts, uint64_t code)
{
    struct go_record record = {.pc = BIAS + hit.event % EVENTS,
                               .subject = hit.subject % (GOROUTINES + 1),
                               .current = hit.current % (GOROUTINES + 1)};
    memcpy(record.values, hit.values, sizeof(hit.values));
    size_t depth = 0;
    for (; depth < FRAMES && hit.frames[depth] <= GO_SEED_FUNCTIONS; depth++)
        record.frames[depth] =
            (int32_t)(BIAS + code + hit.frames[depth] * GO_SEED_FUNCTION_BYTES + 1 - record.pc);
    go_on_record(process, (struct moment){ts, 1 + hit.thread % THREADS, 0, 0}, &record,
                 offsetof(struct go_record, frames) + depth * sizeof(*record.frames));
}

static void run(const char *input, size_t size)
{
    const GString *image;
    uint64_t code = seed(&image);
    struct module *module = module_around(image->str, image->len);
    g_autoptr(unrecorded_t) traced = unrecorded_new();
    g_autoptr(GHashTable) goroutines = id_map_new(g_free), threads = id_map_new(g_free),
                          groups = id_map_new(g_free);
    g_autoptr(GPtrArray) stopped = g_ptr_array_new();
    struct go_process process = {.program = program_of(module),
                                 .bias = BIAS,
                                 .host = traced->host,
                                 .tasks = traced->tasks,
                                 .goroutines = goroutines,
                                 .threads = threads,
                                 .groups = groups,
                                 .stopped = stopped};
    set_process_memory(input, size);
    go_snapshot(&process);
    struct hit hit;
    for (size_t at = 0; at + sizeof(hit) <= size; at += sizeof(hit)) {
        memcpy(&hit, input + at, sizeof(hit));
        send_hit(&process, hit, (int64_t)at + 1, code);
    }
    go_program_free(process.program);
    module_free(module);
}

static uint64_t any_word(GRand *random, size_t size)
{
    const GString *image;
    uint64_t function = BIAS + seed(&image) + below(random, GO_SEED_FUNCTIONS) * 16UL;
    int kind = below(random, 3);
    return kind == 0   ? function
           : kind == 1 ? below(random, (int)(size / sizeof(struct hit)) + 1) * sizeof(struct hit)
                       : small_or_wild(random, GO_WAITING + 1);
}

static void grow(GString *input, GRand *random)
{
    for (int count = 4; count--;) {
        struct hit hit = {.event = below(random, EVENTS)};
        hit.thread = below(random, THREADS);
        hit.subject = 1 + below(random, GOROUTINES);
        hit.current = below(random, GOROUTINES + 1);
        for (size_t i = 0; i < FRAMES; i++) {
            hit.frames[i] = below(random, GO_SEED_FUNCTIONS + 6);
            hit.values[i] = any_word(random, input->len + 8 * sizeof(hit));
        }
        g_string_append_len(input, (char *)&hit, sizeof(hit));
    }
}

const struct target probes_go_target = {"probes_go", run, .grow = grow};
