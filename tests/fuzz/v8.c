// V8's heap, from which JavaScript frames get their names. The input is the process's memory.
#include <string.h>

#include "collector/runtimes/node/frames.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/target.h"

struct string {
    uint64_t map;
    uint32_t hash, length;
    union {
        char text[16];
        uint64_t parts[2];
    };
};

enum { FLAT, JOINED, SHARED, SCOPE, SCRIPT, TYPES };

struct heap {
    struct listed_frame frames[2];
    int constants[V8_CONSTANT_COUNT];
    uint64_t maps[TYPES], shared[3], scope[8], script[3];
    struct string name, file, source;
};

// As V8 refers to an object.
#define AT(part) (offsetof(struct heap, part) + 1)

static uint32_t read_stack(const char *input, size_t size)
{
    struct node_program program = {0};
    for (int i = 0; i < V8_CONSTANT_COUNT; i++)
        program.constants[i] = offsetof(struct heap, constants) + i * sizeof(int);
    set_process_memory(input, size);
    g_autoptr(unrecorded_t) process = unrecorded_new();
    struct js_frames *frames =
        js_frames_new(NULL, &(struct traced_process){.tasks = process->tasks}, &program, 0);
    if (!frames)
        return 0;
    struct listed_frame listed[2];
    uint32_t stack = js_frames_stack(frames, memcpy(listed, input, sizeof(listed)), 2);
    js_frames_free(frames);
    return stack;
}

static void run(const char *input, size_t size)
{
    read_stack(input, size);
}

static void begin(GString *input)
{
    const struct heap heap = {.frames = {{AT(shared)}, {AT(shared)}},
                              .constants = {[V8_FUNCTION_SHARED] = V8_FIRST_CANDIDATE,
                                            [V8_SHARED_TYPE] = 200,
                                            [V8_SHARED_SCOPE] = 8,
                                            [V8_SHARED_SCRIPT] = 16,
                                            [V8_SCOPE_TYPE] = 201,
                                            [V8_SCOPE_LOCAL_COUNT] = 1,
                                            [V8_SCOPE_LOCALS] = 2,
                                            [V8_SCRIPT_TYPE] = 202,
                                            [V8_SCRIPT_NAME] = 8,
                                            [V8_SCRIPT_SOURCE] = 16},
                              .maps = {8, 1, 200, 201, 202},
                              .shared = {AT(maps[SHARED]), AT(scope), AT(script)},
                              .scope = {AT(maps[SCOPE]), [3] = AT(name), [6] = UINT64_C(5) << 32},
                              .script = {AT(maps[SCRIPT]), AT(file), AT(source)},
                              .name = {AT(maps[FLAT]), .length = 4, .text = "a\nb\n"},
                              .file = {AT(maps[FLAT]), .length = 12, .text = "file:///a.js"},
                              .source = {AT(maps[JOINED]), .parts = {AT(name), AT(file)}}};
    g_string_append_len(input, (const char *)&heap, sizeof(heap));
    g_assert(read_stack(input->str, input->len));
}

static void grow(GString *input, GRand *random)
{
    if (input->len < sizeof(struct heap))
        begin(g_string_truncate(input, 0));
    const uint64_t words[] = {AT(maps) + 8UL * below(random, sizeof(struct heap) / 8),
                              (uint64_t)below(random, 100) << 32, below(random, 16)};
    uint64_t word = PICK(random, words);
    if (!below(random, 3))
        memcpy(input->str + 8L * below(random, sizeof(struct heap) / 8), &word, sizeof(word));
}

const struct target v8_target = {"v8", run, grow, .keeps_size = true};
