// The search of a Rust binary's constants and code for Tokio's tasks.
#include <string.h>

#include "collector/runtimes/tokio/program.h"
#include "tests/fuzz/binaries.h"
#include "tests/fuzz/target.h"

// Returns why it is refused, or NULL.
static const char *examine(const char *input, size_t size)
{
    struct module *module = module_around(input, size);
    const char *reason = NULL;
    program_free(program_new(module, &reason));
    module_free(module);
    return reason;
}

static void run(const char *input, size_t size)
{
    examine(input, size);
}

struct tokio_seed append_tokio_seed(GString *input)
{
    enum { FUNCTIONS = 3, FUNCTION_BYTES = 64 };
    struct {
        uint32_t encoding, unused, count, table[FUNCTIONS][2], entries[FUNCTIONS][4];
        uint8_t code[FUNCTIONS][FUNCTION_BYTES];
        char file[40], timer_panic[24], runtime_panic[48];
        uint64_t location[2], waker[4], task[TOKIO_SLOTS];
    } image = {.encoding = 0x3b031b01,
               .count = FUNCTIONS,
               .file = "tokio/src/runtime/task/state.rs",
               .timer_panic = "Timer already fired",
               .runtime_panic = "Cannot start a runtime from within a runtime",
               .task = {[TOKIO_SLOT_TRAILER_OFFSET] = 128, 32, 40}};
    // mov eax, 64; lock xadd [rdi], rax
    static const char clone[] = "\xb8\x40\0\0\0\xf0\x48\x0f\xc1\x07";
    // mov rax, [rdi]; mov rcx, rax; or rcx, 1; lock cmpxchg [rdi], rcx; jne back; call next
    static const char swap[] = "\x48\x8b\x07\x48\x89\xc1\x48\x83\xc9\x01\xf0\x48\x0f\xb1\x0f"
                               "\x75\xf2\xe8\x2a\0\0\0";
    const uint64_t loaded[FUNCTIONS][2] = {
        {ADDRESS_OF(image, waker), ADDRESS_OF(image, runtime_panic)},
        {ADDRESS_OF(image, location), ADDRESS_OF(image, task)},
        {ADDRESS_OF(image, timer_panic), ADDRESS_OF(image, runtime_panic)}};
    memset(image.code, 0x90, sizeof(image.code));
    for (size_t i = 0; i < FUNCTIONS; i++) {
        uint32_t code = offsetof(typeof(image), code) + i * FUNCTION_BYTES;
        uint32_t entry = offsetof(typeof(image), entries) + i * sizeof(image.entries[0]);
        image.table[i][0] = code;
        image.table[i][1] = entry;
        image.entries[i][2] = code - entry - 8;
        image.entries[i][3] = FUNCTION_BYTES;
        memcpy(image.code[i], i ? swap : clone, (i ? sizeof(swap) : sizeof(clone)) - 1);
        for (size_t j = 0, at = 24; j < 2; j++, at += 7) {
            uint32_t distance = loaded[i][j] - (LOADED_AT + code + at + 7);
            memcpy(image.code[i] + at, (uint8_t[]){0x48, 0x8d, 0x05}, 3); // lea rax, [rip + ...]
            memcpy(image.code[i] + at + 3, &distance, sizeof(distance));
        }
        image.code[i][FUNCTION_BYTES - 1] = 0xc3;
    }
    image.location[0] = ADDRESS_OF(image, file);
    image.location[1] = strlen(image.file);
    for (size_t i = 0; i < TOKIO_SLOT_TRAILER_OFFSET; i++)
        image.task[i] = image.waker[i % 4] = ADDRESS_OF(image, code) + i % 2 * FUNCTION_BYTES;
    g_string_append_len(input, (char *)&image, sizeof(image));
    g_assert_cmpstr(examine(input->str, input->len), ==,
                    "its tasks change state in an unknown way");
    return (struct tokio_seed){ADDRESS_OF(image, code), sizeof(image.code), ADDRESS_OF(image, task),
                               ADDRESS_OF(image, waker)};
}

static void grow(GString *input, GRand *random)
{
    if (input->len)
        scribble(input, random);
    else
        append_tokio_seed(input);
}

const struct target tokio_target = {"tokio", run, grow, .keeps_size = true};
