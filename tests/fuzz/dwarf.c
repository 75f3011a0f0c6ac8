// The tree of debug information, as dwarf_text.h spells it: Tokio's futures, and inlined functions.
#include <string.h>

#include "collector/runtimes/tokio/async_stacks.h"
#include "collector/source_lines.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/target.h"
#include "tests/unit/dwarf_text.h"

// Returns how many of the tasks tried have a stack.
static int read_tree(const char *text)
{
    enum { STATES = 5 };
    struct module *module = module_described(text);
    struct async_stacks *stacks = async_stacks_new(module);
    g_autoptr(unrecorded_t) process = unrecorded_new();
    int found = 0;
    for (size_t size = 1; size <= 64; size *= 4) {
        g_autofree uint8_t *task = g_malloc(size);
        for (int state = 0; state < STATES; state++)
            found +=
                !!async_stack(stacks, process->tasks, LOADED_AT, memset(task, state, size), size);
    }
    g_free(g_strdup(async_future_name(stacks, LOADED_AT)));
    async_stacks_free(stacks);
    struct source_lines *lines = source_lines_new(module);
    g_array_unref(source_lines_at(lines, LOADED_AT + 1));
    source_lines_free(lines);
    module_free(module);
    return found;
}

static void run(const char *input, size_t size)
{
    g_autofree char *text = g_strndup(input, size);
    read_tree(text ?: "");
}

static void grow(GString *input, GRand *random)
{
    static const char *const words[] = {" id=%d",     " type=%d",  " sibling=%d",
                                        " origin=%d", " discr=%d", " at=%d",
                                        " at=-%d",    " size=%d",  " value=%d"};
    if (!input->len) {
        g_string_append(input, SUSPENDED_TASK("size=1", "at=8"));
        g_assert(read_tree(input->str));
    }
    size_t end = below(random, (int)input->len);
    end += strcspn(input->str + end, "\n");
    size_t start = below(random, (int)input->len);
    start += strcspn(input->str + start, "\n");
    // Either a word at the end of a line, or a copy of some lines after it.
    g_autofree char *piece = below(random, 2)
                                 ? g_strndup(input->str + start, below(random, 150))
                                 : g_strdup_printf(PICK(random, words), below(random, 14));
    g_string_insert(input, (gssize)end, piece);
}

const struct target dwarf_target = {"dwarf", run, .grow = grow};
