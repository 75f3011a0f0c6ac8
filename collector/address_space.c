#include "collector/address_space.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "collector/names.h"
#include "store/id_map.h"

// Unmapping is not recorded, so old data mappings are forgotten instead.
enum { MAX_DATA_MAPPINGS = 256 };
// A lock or condition keeps its futex word within this much of its start.
enum { SYNCHRONISER_BYTES = 48 };

void modules_init(struct modules *modules, struct broker *broker)
{
    *modules = (struct modules){
        .broker = broker,
        .by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .all = g_ptr_array_new_with_free_func((GDestroyNotify)module_free),
        .vdso = module_new_vdso(),
    };
    g_ptr_array_add(modules->all, modules->vdso);
}

void modules_clear(struct modules *modules)
{
    g_hash_table_unref(modules->by_identity);
    g_ptr_array_unref(modules->all);
}

static char *identity_key(const struct file_identity *identity)
{
    return g_strdup_printf("%llx %llx %llx", identity->inode, identity->size, identity->mtime_ns);
}

struct module *modules_open(struct modules *modules, const struct mapped_file *file)
{
    struct file_identity identity = file->identity;
    int descriptor = identity.size ? -1 : broker_open_mapped(modules->broker, file);
    if (descriptor >= 0)
        identity_of(descriptor, &identity);
    char *key = identity.size ? identity_key(&identity) : g_strdup(file->path);
    struct module *module = g_hash_table_lookup(modules->by_identity, key);
    if (module && descriptor >= 0)
        close(descriptor);
    if (!module) {
        module =
            module_new(file->path, file->identity.size ? broker_open_mapped(modules->broker, file)
                                                       : descriptor);
        g_ptr_array_add(modules->all, module);
    }
    g_hash_table_replace(modules->by_identity, key, module);
    return module;
}

struct address_space *address_space_new(uint64_t image, int pid, const struct address_space *parent)
{
    struct address_space *space = g_rc_box_new(struct address_space);
    *space = (struct address_space){
        .image = image,
        .pid = pid,
        .code = parent ? g_array_copy(parent->code) : g_array_new(0, 0, sizeof(struct mapping)),
        .data = parent ? g_array_copy(parent->data) : g_array_new(0, 0, sizeof(struct mapping)),
        .futexes = id_map_new(NULL),
        .jit_points = id_map_new(g_free),
        .perf_map = -1,
    };
    return space;
}

static void clear_space(void *data)
{
    struct address_space *space = data;
    g_array_unref(space->code);
    g_array_unref(space->data);
    g_hash_table_unref(space->futexes);
    g_hash_table_unref(space->jit_points);
    if (space->perf_map >= 0)
        close(space->perf_map);
}

void address_space_release(void *space)
{
    if (space)
        g_rc_box_release_full(space, clear_space);
}

void address_space_add_code(struct address_space *space, struct mapping mapping)
{
    for (size_t i = space->code->len; i--;) {
        const struct mapping *old = &g_array_index(space->code, struct mapping, i);
        if (old->start >= mapping.end || old->end <= mapping.start)
            continue;
        if (old->module == mapping.module && old->bias == mapping.bias) {
            mapping.start = MIN(mapping.start, old->start);
            mapping.end = MAX(mapping.end, old->end);
        }
        g_array_remove_index(space->code, i);
    }
    g_array_append_val(space->code, mapping);
}

void address_space_add_data(struct address_space *space, struct mapping mapping)
{
    if (space->data->len == MAX_DATA_MAPPINGS)
        g_array_remove_range(space->data, 0, MAX_DATA_MAPPINGS / 2);
    g_array_append_val(space->data, mapping);
}

static void add_whole(struct address_space *space, struct module *module, uint64_t bias)
{
    if (module->highest)
        address_space_add_code(space, (struct mapping){.start = bias + module->lowest,
                                                       .end = bias + module->highest,
                                                       .bias = bias,
                                                       .module = module});
}

static uint64_t auxiliary(const __u64 *auxv, uint64_t type)
{
    for (size_t i = 0; i + 1 < AUXV_WORDS && auxv[i] != AT_NULL; i += 2)
        if (auxv[i] == type)
            return auxv[i + 1];
    return 0;
}

void address_space_exec(struct address_space *space, struct modules *modules,
                        struct module *program, const __u64 *auxv)
{
    if (auxiliary(auxv, AT_SYSINFO_EHDR))
        add_whole(space, modules->vdso, auxiliary(auxv, AT_SYSINFO_EHDR) - modules->vdso->lowest);
    if (!program || !module_is_native(program))
        return;
    add_whole(space, program, auxiliary(auxv, AT_ENTRY) - program->entry);
    if (program->interpreter && !program->loader)
        program->loader = modules_open(
            modules, &(struct mapped_file){.pid = space->pid, .path = program->interpreter});
    if (program->loader && auxiliary(auxv, AT_BASE))
        add_whole(space, program->loader, auxiliary(auxv, AT_BASE));
}

GString *read_and_close(int file)
{
    if (file < 0)
        return NULL;
    GString *text = g_string_new(NULL);
    char block[1 << 14];
    for (ssize_t length; (length = read(file, block, sizeof(block))) > 0;)
        g_string_append_len(text, block, length);
    close(file);
    return text;
}

// "start-end perms offset device inode   path"
static void add_maps_line(struct address_space *space, struct modules *modules, const char *line)
{
    enum { RANGE, PERMISSIONS, OFFSET, DEVICE, INODE, PATH, FIELDS };
    g_auto(GStrv) fields = g_strsplit(line, " ", FIELDS);
    if (g_strv_length(fields) != FIELDS || !strchr(fields[PERMISSIONS], 'x'))
        return;
    char *dash, *path = g_strchug(fields[PATH]);
    struct mapped_file file = {.pid = space->pid, .path = path};
    file.start = g_ascii_strtoull(fields[RANGE], &dash, 16);
    file.end = g_ascii_strtoull(dash + 1, NULL, 16);
    file.identity.inode = g_ascii_strtoull(fields[INODE], NULL, 10);
    if (strcmp(path, "[vdso]") == 0)
        add_whole(space, modules->vdso, file.start - modules->vdso->lowest);
    if (!file.identity.inode)
        return;
    if (g_str_has_suffix(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    struct module *module = modules_open(modules, &file);
    uint64_t bias = module_bias(module, file.start, g_ascii_strtoull(fields[OFFSET], NULL, 16));
    address_space_add_code(space, (struct mapping){file.start, file.end, bias, module, 0});
}

void address_space_read(struct address_space *space, struct modules *modules)
{
    g_autoptr(GString) maps =
        read_and_close(broker_open_process(modules->broker, space->pid, PROCESS_MAPS));
    g_auto(GStrv) lines = g_strsplit(maps ? maps->str : "", "\n", 0);
    for (char **line = lines; *line; line++)
        add_maps_line(space, modules, *line);
}

static const struct mapping *newest_at(const GArray *mappings, uint64_t address)
{
    for (size_t i = mappings->len; i--;) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    }
    return NULL;
}

const struct mapping *address_space_code_at(const struct address_space *space, uint64_t address)
{
    return newest_at(space->code, address);
}

const struct mapping *address_space_data_at(const struct address_space *space, uint64_t address)
{
    return newest_at(space->data, address);
}

char *address_space_variable_at(const struct address_space *space, uint64_t address)
{
    for (size_t i = space->code->len; i--;) {
        const struct mapping *mapping = &g_array_index(space->code, struct mapping, i);
        uint64_t own = address - mapping->bias;
        if (own < mapping->module->lowest || own >= mapping->module->highest)
            continue;
        const struct symbol *symbol = module_symbol(mapping->module, own);
        if (!symbol)
            return NULL;
        g_autofree char *name = readable_name(symbol->name);
        uint64_t offset = own - symbol->address;
        return offset < SYNCHRONISER_BYTES && symbol->size <= SYNCHRONISER_BYTES + sizeof(uint64_t)
                   ? g_steal_pointer(&name)
                   : g_strdup_printf("%s+0x%" PRIx64, name, offset);
    }
    return NULL;
}
