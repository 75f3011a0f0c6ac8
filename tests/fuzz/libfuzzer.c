// libFuzzer's entry points, for the target that WHYWAIT_FUZZ names. With none, it lists them.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "tests/fuzz/sqlite_heap.h"
#include "tests/fuzz/target.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

enum { LONGEST_GROWN = 4096 };

static const struct target *target;

int LLVMFuzzerInitialize(int *count G_GNUC_UNUSED, char ***arguments G_GNUC_UNUSED)
{
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
    use_quick_sqlite_heap();
    for (size_t i = 0; targets[i]; i++)
        if (g_strcmp0(targets[i]->name, g_getenv("WHYWAIT_FUZZ")) == 0)
            target = targets[i];
    if (target)
        return 0;
    for (size_t i = 0; targets[i]; i++)
        puts(targets[i]->name);
    exit(EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run((const char *)data, size);
    return 0;
}

// The first line stays: it says what the others are done to.
static void drop_lines(GString *input, GRand *random)
{
    g_auto(GStrv) lines = g_strsplit(input->str, "\n", -1);
    g_string_truncate(input, 0);
    for (char **line = lines; *line; line++)
        if (**line && (line == lines || below(random, 3)))
            g_string_append_printf(input, "%s\n", *line);
}

static size_t mutate_in_place(uint8_t *data, size_t size, GRand *random)
{
    enum { WINDOW = 32 };
    size_t at = below(random, (int)size), length = MIN(size - at, WINDOW);
    LLVMFuzzerMutate(data + at, length, length);
    // Now and then the file is cut short.
    return below(random, 500) ? size : at + 1;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    most = target->keeps_size ? most : MAX(size, MIN(most, LONGEST_GROWN));
    bool afresh = size < 2 || !below(random, target->is_script ? 2 : 200);
    if (!afresh && target->keeps_size && below(random, 2))
        return mutate_in_place(data, size, random);
    if (!afresh && !target->is_script && !target->keeps_size && below(random, 4))
        return LLVMFuzzerMutate(data, size, most);
    g_autoptr(GString) input = g_string_new_len((char *)data, afresh ? 0 : (gssize)size);
    if (target->is_script)
        drop_lines(input, random);
    for (int pieces = 2 + below(random, 12); pieces--;)
        target->grow(input, random);
    if (input->len > most)
        return size;
    memcpy(data, input->str, input->len);
    return input->len;
}
