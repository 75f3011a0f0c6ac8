#include "collector/module.h"

#include <dwarf.h>
#include <gelf.h>
#include <malloc.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "collector/broker.h"
#include "collector/debug_file.h"
#include "collector/runtimes/go/table.h"

// A program under development may be overwritten in place before its lines are looked up.
enum { LARGEST_KEPT_FILE = 32 << 20, KEPT_FILES_BUDGET = 192 << 20 };

static void read_layout(struct module *module)
{
    GElf_Ehdr header;
    size_t count;
    if (!module->elf || !gelf_getehdr(module->elf, &header) || elf_getphdrnum(module->elf, &count))
        return;
    module->entry = header.e_entry;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr segment;
        char path[MAX_NAME_BYTES] = "";
        if (!gelf_getphdr(module->elf, (int)i, &segment))
            break;
        if (segment.p_type == PT_LOAD) {
            module->lowest =
                module->segments->len ? MIN(module->lowest, segment.p_vaddr) : segment.p_vaddr;
            module->highest = MAX(module->highest, segment.p_vaddr + segment.p_memsz);
            g_array_append_val(module->segments, segment);
        } else if (segment.p_type == PT_INTERP && !module->interpreter &&
                   pread(module->file, path, sizeof(path) - 1, (off_t)segment.p_offset) > 0) {
            module->interpreter = g_strdup(path);
        }
    }
    module->build_id = build_id_of(module->elf);
}

static struct module *allocate(const char *path, int file)
{
    elf_version(EV_CURRENT);
    struct module *module = g_new0(struct module, 1);
    module->path = g_strdup(path);
    module->file = file;
    module->debug_file = module->shared_file = -1;
    module->segments = g_array_new(false, false, sizeof(GElf_Phdr));
    module->symbols = g_array_new(false, false, sizeof(struct symbol));
    return module;
}

struct module *module_new(const char *path, int file)
{
    struct module *module = allocate(path, file);
    if (file >= 0 && identity_of(file, &module->identity))
        module->elf = open_elf(file);
    read_layout(module);
    return module;
}

struct module *module_new_vdso(void)
{
    struct module *module = allocate("[vdso]", -1);
    const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));
    if (header) {
        size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
        module->contents = g_memdup2(header, size);
        module->elf = elf_memory(module->contents, size);
    }
    read_layout(module);
    return module;
}

void module_free(struct module *module)
{
    if (!module)
        return;
    g_clear_pointer(&module->points, g_hash_table_unref);
    go_table_free(module->go_table);
    dwarf_end(module->dwarf);
    dwarf_end(module->shared_dwarf);
    elf_end(module->shared_elf);
    dwarf_cfi_end(module->eh_frame);
    elf_end(module->debug_elf);
    elf_end(module->elf);
    if (module->file >= 0)
        close(module->file);
    if (module->debug_file >= 0)
        close(module->debug_file);
    if (module->shared_file >= 0)
        close(module->shared_file);
    g_array_unref(module->segments);
    g_array_unref(module->symbols);
    g_free(module->contents);
    g_free(module->path);
    g_free(module->build_id);
    g_free(module->interpreter);
    g_free(module);
}

bool module_is_libc(const struct module *module)
{
    return strstr(module->path, "/libc.so") || strstr(module->path, "/libc-");
}

bool module_is_native(const struct module *module)
{
    return module->elf && gelf_getclass(module->elf) == ELFCLASS64;
}

uint64_t module_bias(const struct module *module, uint64_t start, uint64_t offset)
{
    uint64_t page = sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < module->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(module->segments, GElf_Phdr, i);
        // Segments can share a page of the file, so it has to be the executable one.
        if (segment->p_flags & PF_X && offset >= segment->p_offset / page * page &&
            offset < segment->p_offset + segment->p_filesz)
            return start - (segment->p_vaddr - segment->p_offset + offset);
    }
    return start - offset;
}

bool module_file_offset(const struct module *module, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < module->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(module->segments, GElf_Phdr, i);
        *offset = address - segment->p_vaddr + segment->p_offset;
        if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_filesz)
            return true;
    }
    return false;
}

static bool is_unchanged(const struct module *module)
{
    struct file_identity now;
    return module->contents ||
           (identity_of(module->file, &now) && memcmp(&now, &module->identity, sizeof(now)) == 0);
}

static void keep_contents(struct module *module)
{
    static size_t kept;
    size_t size = module->identity.size;
    if (module->contents || size > LARGEST_KEPT_FILE || kept + size > KEPT_FILES_BUDGET)
        return;
    g_autofree char *contents = g_malloc(size);
    Elf *elf = pread(module->file, contents, size, 0) == (ssize_t)size && is_unchanged(module)
                   ? elf_memory(contents, size)
                   : NULL;
    if (!elf)
        return;
    elf_end(module->elf);
    module->elf = elf;
    module->contents = g_steal_pointer(&contents);
    kept += size;
}

// Prefers `read` to `__read` and `__GI___libc_read`.
static int rank_of(const GElf_Sym *symbol, const char *name)
{
    return (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) << 16 |
           (int)MIN(strspn(name, "_"), 9) << 12 | (int)MIN(strlen(name), 999);
}

static bool add_symbols(struct module *module, Elf *elf, unsigned table_type)
{
    bool found = false;
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym entry;
        if (!gelf_getshdr(section, &header) || header.sh_type != table_type)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
            int type = GELF_ST_TYPE(entry.st_info);
            const char *name = elf_strptr(elf, header.sh_link, entry.st_name);
            if (!name || !*name || !entry.st_size || entry.st_shndx == SHN_UNDEF ||
                (type != STT_FUNC && type != STT_OBJECT && type != STT_GNU_IFUNC))
                continue;
            struct symbol symbol = {entry.st_value, entry.st_size, name, rank_of(&entry, name),
                                    type == STT_FUNC};
            g_array_append_val(module->symbols, symbol);
            found = true;
        }
    }
    return found;
}

static int by_address_best_last(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return a->address != b->address ? (a->address > b->address ? 1 : -1) : b->rank - a->rank;
}

static void prepare(struct module *module)
{
    if (module->prepared)
        return;
    module->prepared = true;
    if (!module->elf || !is_unchanged(module)) {
        module->dwarf_tried = true;
        return;
    }
    if (has_debug_information(module->elf))
        keep_contents(module);
    else
        module->debug_elf =
            open_debug_file(module->elf, module->path, module->build_id, &module->debug_file);
    module->eh_frame = dwarf_getcfi_elf(module->elf);
    module->has_symbol_table = add_symbols(module, module->elf, SHT_SYMTAB) ||
                               add_symbols(module, module->debug_elf, SHT_SYMTAB);
    if (!module->has_symbol_table)
        add_symbols(module, module->elf, SHT_DYNSYM);
    g_array_sort(module->symbols, by_address_best_last);
}

bool module_has_symbol_table(struct module *module)
{
    prepare(module);
    return module->has_symbol_table;
}

const GArray *module_symbols(struct module *module)
{
    prepare(module);
    return module->symbols;
}

const struct symbol *module_symbol(struct module *module, uint64_t address)
{
    prepare(module);
    const struct symbol *symbols = (struct symbol *)module->symbols->data;
    size_t low = 0, high = module->symbols->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (symbols[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    // The nearest symbol of a stripped file is usually some other function.
    return low && address - symbols[low - 1].address < symbols[low - 1].size ? &symbols[low - 1]
                                                                             : NULL;
}

static int file_of_dwarf(const struct module *module)
{
    return module->debug_elf ? module->debug_file : module->file;
}

static bool add_shared_dwarf(struct module *module)
{
    module->shared_elf =
        open_shared_file(module->dwarf, file_of_dwarf(module), &module->shared_file);
    if (module->shared_elf)
        module->shared_dwarf = open_dwarf(module->shared_elf, module->shared_file);
    if (!module->shared_dwarf || needs_shared_file(module->shared_dwarf))
        return false;
    dwarf_setalt(module->dwarf, module->shared_dwarf);
    return true;
}

Dwarf *module_dwarf(struct module *module)
{
    prepare(module);
    if (module->dwarf_tried)
        return module->dwarf;
    module->dwarf_tried = true;
    if (module->debug_elf || is_unchanged(module))
        module->dwarf = open_dwarf(module->debug_elf ?: module->elf, file_of_dwarf(module));
    if (module->dwarf && needs_shared_file(module->dwarf) && !add_shared_dwarf(module))
        dwarf_end(g_steal_pointer(&module->dwarf));
    return module->dwarf;
}

bool module_split_unit(const struct module *module, Dwarf_Die *unit, Dwarf_Die *split)
{
    uint8_t type;
    return dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) == 0 &&
           type == DW_UT_skeleton && may_open_split_file(unit, file_of_dwarf(module)) &&
           dwarf_cu_info(unit->cu, NULL, NULL, NULL, split, NULL, NULL, NULL) == 0 && split->cu;
}

static Dwarf_Frame *find_frame(struct module *module, uint64_t address)
{
    Dwarf_Frame *frame = NULL;
    if (module->eh_frame && dwarf_cfi_addrframe(module->eh_frame, address, &frame) == 0)
        return frame;
    // Opening DWARF is slow, so only where it can help.
    Elf *debug = module->debug_elf ?: module->elf;
    Dwarf *dwarf = debug && has_section(debug, "debug_frame") ? module_dwarf(module) : NULL;
    Dwarf_CFI *debug_frame = dwarf ? dwarf_getcfi(dwarf) : NULL;
    return debug_frame && dwarf_cfi_addrframe(debug_frame, address, &frame) == 0 ? frame : NULL;
}

// libdw keeps a rule for every register up to the highest that is named, which can take 2 GB.
Dwarf_Frame *module_frame(struct module *module, uint64_t address)
{
    enum { LARGEST_FRAME = 16 << 10 };
    prepare(module);
    Dwarf_Frame *frame = module->has_absurd_frames ? NULL : find_frame(module, address);
    if (malloc_usable_size(frame) > LARGEST_FRAME) {
        module->has_absurd_frames = true;
        g_clear_pointer(&frame, free);
    }
    return frame;
}
