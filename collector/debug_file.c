#include "collector/debug_file.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/broker.h"

char *build_id_of(Elf *elf)
{
    const void *bytes;
    ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
    if (length < 2)
        return NULL;
    GString *text = g_string_new(NULL);
    for (ssize_t i = 0; i < MIN(length, 64); i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(text, false);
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

static uint32_t checksum_of(int file)
{
    uint8_t block[1 << 16];
    uLong sum = 0;
    for (ssize_t length; (length = read(file, block, sizeof(block))) > 0;)
        sum = crc32(sum, block, length);
    return sum;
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

Elf *open_debug_file(Elf *elf, const char *path, const char *build_id, int *file)
{
    GElf_Word checksum = 0;
    const char *link = dwelf_elf_gnu_debuglink(elf, &checksum);
    g_autofree char *name = link ? g_path_get_basename(link) : NULL;
    g_autoptr(GPtrArray) paths = candidates_for(path, build_id, name);
    for (size_t i = 0; i < paths->len; i++) {
        *file = strcmp(paths->pdata[i], path) ? open_regular(paths->pdata[i], true) : -1;
        if (*file < 0)
            continue;
        Elf *debug = elf_begin(*file, ELF_C_READ, NULL);
        g_autofree char *own_id = debug ? build_id_of(debug) : NULL;
        if (debug && (build_id ? g_strcmp0(build_id, own_id) == 0 : checksum_of(*file) == checksum))
            return debug;
        elf_end(debug);
        close(*file);
    }
    *file = -1;
    return NULL;
}
