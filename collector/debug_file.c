#include "collector/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/broker.h"

// libelf reads and unpacks each section whole.
#define MOST_TABLE_BYTES (UINT64_C(1) << 30)
#define MOST_DEBUG_BYTES (UINT64_C(4) << 30)

static uint64_t unpacked_size(Elf *elf, int file, const GElf_Shdr *section)
{
    Elf64_Chdr packed = {0};
    bool is_packed = section->sh_flags & SHF_COMPRESSED && gelf_getclass(elf) == ELFCLASS64 &&
                     pread(file, &packed, sizeof(packed), (off_t)section->sh_offset) > 0;
    return is_packed ? MAX(section->sh_size, packed.ch_size) : section->sh_size;
}

enum purpose { FOR_NAMES, FOR_LINES };

static uint64_t bytes_to_read(Elf *elf, int file, enum purpose purpose)
{
    uint64_t sum = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        unsigned type = header.sh_type;
        bool is_table =
            type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_STRTAB || type == SHT_NOTE;
        if (purpose == FOR_NAMES ? is_table : !is_table && !(header.sh_flags & SHF_ALLOC))
            sum += MIN(unpacked_size(elf, file, &header), MOST_DEBUG_BYTES + 1);
    }
    return sum;
}

// No program needs the form that counts over 65,279 sections, which libelf allocates at once.
// Segments are searched one by one, and a linker makes about a dozen.
static bool has_plain_header(int file)
{
    enum { MOST_SEGMENTS = 1024 };
    union {
        Elf32_Ehdr narrow;
        Elf64_Ehdr wide;
    } header;
    if (pread(file, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    return header.wide.e_ident[EI_CLASS] == ELFCLASS32
               ? (header.narrow.e_shnum || !header.narrow.e_shoff) &&
                     header.narrow.e_phnum <= MOST_SEGMENTS
               : (header.wide.e_shnum || !header.wide.e_shoff) &&
                     header.wide.e_phnum <= MOST_SEGMENTS;
}

// Such a file can be of any size at no cost to its maker.
static bool is_huge_and_hollow(int file)
{
    enum { BLOCK = 512, BEST_COMPRESSION = 32 };
    struct stat status;
    return fstat(file, &status) < 0 ||
           ((uint64_t)status.st_size > MOST_TABLE_BYTES &&
            status.st_size / BEST_COMPRESSION / BLOCK > status.st_blocks);
}

Elf *open_elf(int file)
{
    Elf *elf = has_plain_header(file) && !is_huge_and_hollow(file)
                   ? elf_begin(file, ELF_C_READ, NULL)
                   : NULL;
    if (!elf || bytes_to_read(elf, file, FOR_NAMES) <= MOST_TABLE_BYTES)
        return elf;
    elf_end(elf);
    return NULL;
}

// libdw checks where a string begins, but not that it ends. It has unpacked the sections it uses.
static bool has_endless_string(Elf *elf)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!name || !strstr(name, "debug_") || header.sh_flags & SHF_COMPRESSED ||
            !(g_str_has_suffix(name, "_str") || g_str_has_suffix(name, "_str.dwo")))
            continue;
        const Elf_Data *data = elf_getdata(section, NULL);
        if (data && data->d_buf && data->d_size && ((const char *)data->d_buf)[data->d_size - 1])
            return true;
    }
    return false;
}

Dwarf *open_dwarf(Elf *elf, int file)
{
    Dwarf *dwarf = bytes_to_read(elf, file, FOR_LINES) <= MOST_DEBUG_BYTES
                       ? dwarf_begin_elf(elf, DWARF_C_READ, NULL)
                       : NULL;
    if (dwarf && has_endless_string(elf))
        dwarf_end(g_steal_pointer(&dwarf));
    return dwarf;
}

static char *hexadecimal(const void *bytes, ssize_t length)
{
    if (length < 2)
        return NULL;
    GString *text = g_string_new(NULL);
    for (ssize_t i = 0; i < MIN(length, 64); i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(text, false);
}

char *build_id_of(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
    return hexadecimal(bytes, length);
}

bool has_section(Elf *elf, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *own =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (own && *own == '.' && header.sh_type != SHT_NOBITS &&
            strcmp(own + (own[1] == 'z' ? 2 : 1), name) == 0)
            return true;
    }
    return false;
}

bool has_debug_information(Elf *elf)
{
    return has_section(elf, "debug_info");
}

static bool has_checksum(int file, uint32_t wanted)
{
    uint8_t block[1 << 16];
    uLong sum = 0;
    struct stat status;
    if (fstat(file, &status) < 0 || (uint64_t)status.st_size > MOST_DEBUG_BYTES)
        return false;
    for (ssize_t length, left = status.st_size;
         left > 0 && (length = read(file, block, sizeof(block))) > 0; left -= length)
        sum = crc32(sum, block, length);
    return sum == wanted;
}

static GPtrArray *candidates_for(const char *path, const char *build_id, const char *link)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *search =
        g_strconcat(g_getenv("WHYWAIT_DEBUG_PATH") ?: "", ":/usr/lib/debug", NULL);
    g_auto(GStrv) roots = g_strsplit(search, ":", 0);
    if (link) {
        g_ptr_array_add(paths, g_build_filename(folder, link, NULL));
        g_ptr_array_add(paths, g_build_filename(folder, ".debug", link, NULL));
    }
    for (char **root = roots; *root; root++) {
        if (**root && build_id)
            g_ptr_array_add(paths, g_strdup_printf("%s/.build-id/%.2s/%s.debug", *root, build_id,
                                                   build_id + 2));
        if (**root && link)
            g_ptr_array_add(paths, g_build_filename(*root, folder, link, NULL));
    }
    if (build_id)
        g_ptr_array_add(paths, g_strconcat(path, ".debug", NULL));
    return paths;
}

static Elf *first_match(const GPtrArray *paths, const char *own_path, const char *build_id,
                        uint32_t checksum, int *file)
{
    for (size_t i = 0; i < paths->len; i++) {
        *file = strcmp(paths->pdata[i], own_path) ? open_regular(paths->pdata[i], true) : -1;
        if (*file < 0)
            continue;
        Elf *debug = open_elf(*file);
        g_autofree char *own_id = debug ? build_id_of(debug) : NULL;
        if (debug && (build_id ? g_strcmp0(build_id, own_id) == 0 : has_checksum(*file, checksum)))
            return debug;
        elf_end(debug);
        close(*file);
    }
    *file = -1;
    return NULL;
}

Elf *open_debug_file(Elf *elf, const char *path, const char *build_id, int *file)
{
    GElf_Word checksum = 0;
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
    g_autofree char *name = link ? g_path_get_basename(link) : NULL;
    g_autoptr(GPtrArray) paths = candidates_for(path, build_id, name);
    return first_match(paths, path, build_id, checksum, file);
}

static char *path_of(int file)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file);
    return g_file_read_link(link, NULL) ?: g_strdup("");
}

static char *path_from(const char *folder, const char *name)
{
    return g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
}

bool needs_shared_file(Dwarf *dwarf)
{
    const char *name;
    const void *build_id;
    return dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &build_id) > 0;
}

Elf *open_shared_file(Dwarf *dwarf, int own_file, int *file)
{
    const char *name = NULL;
    const void *bytes = NULL;
    ssize_t length = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &bytes);
    g_autofree char *build_id = hexadecimal(bytes, length);
    if (!build_id)
        return NULL;
    g_autofree char *path = path_of(own_file), *folder = g_path_get_dirname(path);
    g_autoptr(GPtrArray) paths = candidates_for(path, build_id, NULL);
    g_ptr_array_insert(paths, 0, path_from(folder, name));
    return first_match(paths, path, build_id, 0, file);
}

static bool is_absent_or_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) < 0 || S_ISREG(status.st_mode);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

bool may_open_split_file(Dwarf_Die *skeleton, int own_file)
{
    struct stat own;
    const char *name = text_of(skeleton, DW_AT_dwo_name) ?: text_of(skeleton, DW_AT_GNU_dwo_name);
    // Another user could swap the file between this look and libdw's open().
    if (!name || fstat(own_file, &own) < 0 || (own.st_uid && own.st_uid != geteuid()))
        return false;
    g_autofree char *path = path_of(own_file), *folder = g_path_get_dirname(path);
    g_autofree char *built_in = path_from(folder, text_of(skeleton, DW_AT_comp_dir) ?: "");
    g_autofree char *beside = path_from(folder, name), *as_built = path_from(built_in, name);
    g_autofree char *package = g_strconcat(path, ".dwp", NULL);
    return is_absent_or_regular(beside) && is_absent_or_regular(as_built) &&
           is_absent_or_regular(package);
}
