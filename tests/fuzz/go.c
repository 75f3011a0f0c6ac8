// Go's table of functions, and the code and types that it leads to.
#include <string.h>

#include "collector/runtimes/go/program.h"
#include "tests/fuzz/binaries.h"
#include "tests/fuzz/target.h"

// Returns how many functions it found.
static size_t read_program(const char *input, size_t size)
{
    struct module *module = module_around(input, size);
    const char *reason;
    go_program_free(go_program_new(module, &reason));
    const struct go_table *table = go_table_of(module);
    size_t found = 0;
    for (size_t i = 0; table && i < go_function_count(table); i++) {
        struct go_function function;
        struct frame frames[GO_MAX_INLINED];
        if (!go_function_numbered(table, i, &function))
            continue;
        found++;
        go_wrapped(table, &function);
        go_frame_size(table, &function, function.end - 1);
        for (size_t depth = go_frames(table, function.start, frames); depth--;)
            g_assert(strlen(frames[depth].function) + strlen(frames[depth].file ?: "") <= 2 * size);
    }
    module_free(module);
    return found;
}

static void run(const char *input, size_t size)
{
    read_program(input, size);
}

static const char *const names[GO_SEED_FUNCTIONS] = {
    "runtime.main",           "runtime.malg",
    "runtime.gopark",         "runtime.goexit",
    "runtime.corostart",      "runtime.semacquire1",
    "runtime.gcAssistAlloc",  "runtime.gcStart",
    "runtime.netpollblock",   "runtime.chansend",
    "runtime.selectgo",       "runtime.runOneTimer",
    "sync.(*Mutex).lockSlow", "sync.(*RWMutex).Lock",
    "sync.(*WaitGroup).Wait", "sync.(*WaitGroup).Go.func1"};

uint64_t append_go_seed(GString *input)
{
    enum { FUNCTIONS = GO_SEED_FUNCTIONS, RECORD_WORDS = 22, NAME_BYTES = 28 };
    struct {
        uint64_t module[48], header[9];
        char names[4 + FUNCTIONS * NAME_BYTES];
        uint32_t units[2];
        char files[24];
        uint8_t values[8];
        uint32_t index[2 * FUNCTIONS + 2], records[FUNCTIONS][RECORD_WORDS];
        uint32_t data[8];
        uint8_t code[FUNCTIONS * GO_SEED_FUNCTION_BYTES];
    } image = {.files = "/src/runtime/proc.go",
               .values = {0, 2, 16},
               .data = {16, 14, 8},
               // ret; and lea rax, [rip - 256]; ret
               .code = {0xc3, [16] = 0x48, 0x8d, 0x05, 0, 0xff, 0xff, 0xff, 0xc3}};
    uint64_t start = ADDRESS_OF(image, header);
    const uint64_t parts[] = {ADDRESS_OF(image, names), ADDRESS_OF(image, units),
                              ADDRESS_OF(image, files), ADDRESS_OF(image, values),
                              ADDRESS_OF(image, index)};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        image.module[1 + 3 * i] = parts[i];
        image.header[4 + i] = parts[i] - start;
    }
    image.module[0] = start;
    image.module[14] = sizeof(image.index) + sizeof(image.records);
    image.module[17] = FUNCTIONS + 1;
    image.module[22] = ADDRESS_OF(image, code);
    image.module[40] = ADDRESS_OF(image, data);
    image.header[0] = 0x08010000fffffff1;
    image.header[1] = FUNCTIONS;
    for (uint32_t i = 0; i <= FUNCTIONS; i++) {
        image.index[2 * i] = GO_SEED_FUNCTION_BYTES * i;
        image.index[2 * i + 1] = sizeof(image.index) + i * sizeof(image.records[0]);
    }
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        // Its name, its lists of sizes, files and lines, three more lists, and eight pieces of
        // data.
        const uint32_t record[RECORD_WORDS] = {
            [1] = 1 + NAME_BYTES * i, [4] = 1, 1, 1, 3, [10] = 8 << 24 | (i == 1), [13] = 1};
        memcpy(image.records[i], record, sizeof(record));
        g_strlcpy(image.names + record[1], names[i], NAME_BYTES);
    }
    g_string_append_len(input, (char *)&image, sizeof(image));
    g_assert(read_program(input->str, input->len) == FUNCTIONS);
    return ADDRESS_OF(image, code);
}

static void grow(GString *input, GRand *random)
{
    if (input->len)
        scribble(input, random);
    else
        append_go_seed(input);
}

const struct target go_target = {"go", run, grow, .keeps_size = true};
