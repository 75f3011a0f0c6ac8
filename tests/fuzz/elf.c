// A whole ELF file: its headers, notes, symbols, unwind tables, debug information and code.
#include <elf.h>
#include <string.h>

#include "collector/runtimes/node/program.h"
#include "collector/runtimes/span/exits.h"
#include "collector/runtimes/tokio/binary.h"
#include "collector/source_lines.h"
#include "tests/fuzz/binaries.h"
#include "tests/fuzz/specimen_file.h"
#include "tests/fuzz/target.h"

extern const struct adapter header_adapter;

// Where a file's sections have no names, libdw has libelf read it whole, which then forgets the
// few that it had read before.
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:libelf.so\n";
}

enum { MOST_SYMBOLS = 12, PLACES_PER_SYMBOL = 4 };

static void find_exits(struct module *module)
{
    g_autoptr(GArray) found = functions_named(module, "uv__fs_work");
    for (size_t i = 0; i < MIN(found->len, MOST_SYMBOLS); i++) {
        const struct function *function = &g_array_index(found, struct function, i);
        g_auto(exits_t) exits;
        if (exits_find(module, function, &exits))
            g_assert(exits.entry - function->start < function->size);
        follows_a_call(module, function->start + function->size);
    }
    g_autoptr(GPtrArray) modules = g_ptr_array_new();
    g_ptr_array_add(modules, module);
    g_free(nearest_names(modules, "specimen::<T>::other(int)"));
}

// Returns how many frames have a file.
static size_t look_up(struct module *module, struct source_lines *lines, uint64_t address)
{
    const struct symbol *symbol = module_symbol(module, address);
    g_assert(!symbol || (*symbol->name && address - symbol->address < symbol->size));
    check_unwinding(module, address, embedded_specimen_so, embedded_specimen_so_size);
    g_autoptr(GArray) frames = lines ? source_lines_at(lines, address) : NULL;
    size_t placed = 0;
    for (size_t i = 0; frames && i < frames->len; i++) {
        const struct source_frame *frame = &g_array_index(frames, struct source_frame, i);
        g_free(g_strconcat(frame->function ?: "", frame->folder ?: "", frame->file, NULL));
        placed += frame->file != NULL;
    }
    return placed;
}

static size_t read_file(const char *input, size_t size)
{
    struct module *module = module_new("tests/fuzz/kept/program", file_holding(input, size));
    const GArray *symbols = module_symbols(module);
    struct source_lines *lines = module_dwarf(module) ? source_lines_new(module) : NULL;
    size_t placed = 0;
    for (size_t i = 0; i < MIN(symbols->len, MOST_SYMBOLS); i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        for (uint64_t part = 0; part < PLACES_PER_SYMBOL; part++)
            placed +=
                look_up(module, lines, symbol->address + symbol->size / PLACES_PER_SYMBOL * part);
    }
    source_lines_free(lines);
    if (module_is_native(module)) {
        find_exits(module);
        node_program_free(node_program_new(module));
        header_adapter.code_mapped(NULL, &(struct traced_process){0}, NULL, module, 0);
        rust_file_mentions(module, "src/runtime/task/state.rs");
    }
    module_free(module);
    return placed;
}

static void run(const char *input, size_t size)
{
    read_file(input, size);
}

// Where the specimen has it.
static const Elf64_Shdr *any_section(GRand *random)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)embedded_specimen_so;
    return (const Elf64_Shdr *)(embedded_specimen_so + header->e_shoff) +
           below(random, header->e_shnum);
}

static void shorten_name(GString *input, const char *name)
{
    g_autoptr(GString) wanted = g_string_new(name);
    char *found = memmem(input->str, input->len, wanted->str, wanted->len + 1);
    if (found)
        found[wanted->len - 1] = '\0';
}

// Most of a file is padding, and the libraries that read it do not guide the search.
static void grow(GString *input, GRand *random)
{
    static const char *const switches[] = {".debug_info", ".gnu_debuglink_", ".gnu_debugaltlink_"};
    if (input->len != embedded_specimen_so_size) {
        g_string_append_len(g_string_truncate(input, 0), embedded_specimen_so,
                            (gssize)embedded_specimen_so_size);
        g_assert(read_file(input->str, input->len));
    }
    if (!below(random, 100))
        shorten_name(input, PICK(random, switches));
    if (below(random, 3))
        return;
    const Elf64_Shdr *section = any_section(random);
    size_t at = below(random, 4) ? section->sh_offset + below(random, (int)section->sh_size + 1)
                                 : (const char *)section - embedded_specimen_so +
                                       below(random, sizeof(*section) / 4) * 4UL;
    int64_t number = below(random, 2) ? below(random, 24) - 2 : (int64_t)g_rand_int(random);
    if (at < input->len)
        memcpy(input->str + at, &number, MIN(1UL << below(random, 4), input->len - at));
}

const struct target elf_target = {"elf", run, grow, .keeps_size = true};
