// What Tokio's probes copy out of a process, in any order. An input is a list of struct hit.
#include <string.h>

#include "collector/runtimes/tokio/events.h"
#include "store/id_map.h"
#include "tests/fuzz/binaries.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/target.h"

enum { WORDS = 4, TASKS = 4, NS_PER_BYTE = 1000 };

struct hit {
    uint64_t words[WORDS]; // repeated, they are what lies on the stack or around a timer
    uint8_t probe, thread, address, place, state, new_state, is_task, is_padded;
};

// The seed has too little code to be probed, so here that is overlooked.
static bool is_lenient;
typeof(program_find_sites) __real_program_find_sites, __wrap_program_find_sites;

const char *__wrap_program_find_sites(struct program *program)
{
    const char *reason = __real_program_find_sites(program);
    return is_lenient ? NULL : reason;
}

static struct tokio_seed seed(const GString **bytes)
{
    static GString *image;
    static struct tokio_seed places;
    if (!image)
        places = append_tokio_seed(image = g_string_new(NULL));
    *bytes = image;
    return places;
}

static size_t words_after(enum tokio_probe probe)
{
    return probe == TOKIO_TIMER                              ? TOKIO_PADDED_TIMER_WORDS
           : probe == TOKIO_GRANT                            ? 2 + TOKIO_GRANT_STACK_WORDS
           : probe == TOKIO_WAKE || probe == TOKIO_WAKE_ROOT ? 2 + TOKIO_WAKE_STACK_WORDS
                                                             : 0;
}

static void send_hit(struct events *events, const struct mapped_program *mapped, struct hit hit,
                     int64_t ts)
{
    const GString *image;
    struct tokio_seed places = seed(&image);
    enum tokio_probe probe = hit.probe % (TOKIO_LEAVE + 1);
    size_t size = sizeof(struct tokio_record) + words_after(probe) * sizeof(uint64_t);
    g_autofree struct tokio_record *record = g_malloc(size);
    *record = (struct tokio_record){
        {{.ts = ts}, ADAPTER_TOKIO, probe | (hit.is_padded % 2 ? TOKIO_PADDED_TIMER : 0), size},
        places.code + hit.place % places.code_size,
        hit.address % (TASKS + 1),
        hit.is_task && probe < TOKIO_SET_TIMER ? places.task_vtable : 0,
        hit.state,
        hit.new_state};
    for (size_t i = 0; i < words_after(probe); i++)
        ((uint64_t *)(record + 1))[i] = hit.words[i % WORDS];
    if (probe == TOKIO_SPAWN)
        id_map_put_number(mapped->program->spawns, id_pair(record->pc, places.task_vtable), true);
    events_add(events, mapped, (struct moment){ts, 1 + hit.thread % THREADS, 0, 0}, record, size);
}

static void run(const char *input, size_t size)
{
    const GString *image;
    seed(&image);
    struct module *module = module_around(image->str, image->len);
    const char *reason;
    is_lenient = true;
    struct mapped_program mapped = {.program = program_new(module, &reason)};
    is_lenient = false;
    g_assert(g_hash_table_size(mapped.program->types));
    g_autoptr(unrecorded_t) traced = unrecorded_new();
    struct events *events = events_new(traced->tasks);
    struct hit hit;
    for (size_t at = 0; at + sizeof(hit) <= size; at += sizeof(hit)) {
        memcpy(&hit, input + at, sizeof(hit));
        send_hit(events, &mapped, hit, (int64_t)(at + 1) * NS_PER_BYTE);
    }
    events_free(events);
    program_free(mapped.program);
    module_free(module);
}

static void grow(GString *input, GRand *random)
{
    const GString *image;
    struct tokio_seed places = seed(&image);
    for (int count = 4; count--;) {
        struct hit hit = {.probe =
                              below(random, 3) ? below(random, TOKIO_LEAVE + 1) : TOKIO_TRANSITION};
        uint8_t *bytes[] = {&hit.thread,    &hit.address, &hit.place,    &hit.state,
                            &hit.new_state, &hit.is_task, &hit.is_padded};
        for (size_t i = 0; i < G_N_ELEMENTS(bytes); i++)
            *bytes[i] = below(random, 256);
        for (size_t i = 0; i < WORDS; i++) {
            const uint64_t words[] = {places.waker_vtable, small_or_wild(random, TASKS),
                                      places.code + below(random, (int)places.code_size), 0};
            hit.words[i] = PICK(random, words);
        }
        g_string_append_len(input, (char *)&hit, sizeof(hit));
    }
}

const struct target probes_tokio_target = {"probes_tokio", run, .grow = grow};
