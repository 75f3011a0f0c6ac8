#include "collector/runtimes/go/image.h"

#include <string.h>
#include <unistd.h>

#include "store/id_map.h"

enum { WORD = sizeof(uint64_t), LARGEST_PART = 1 << 30 };

GElf_Shdr go_section(const struct module *module, const char *name)
{
    size_t names = 0;
    elf_getshdrstrndx(module->elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(module->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) &&
            g_strcmp0(elf_strptr(module->elf, names, header.sh_name), name) == 0)
            return header;
    }
    return (GElf_Shdr){0};
}

bool go_built(const struct module *module)
{
    return module_is_native(module) && (go_section(module, ".go.buildinfo").sh_size ||
                                        go_section(module, ".gopclntab").sh_size);
}

static bool is_relative(const Elf64_Rela *relocation)
{
    unsigned type = ELF64_R_TYPE(relocation->r_info);
    return type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE;
}

// Most linkers also write a pointer's value in its place. lld leaves a zero there.
void go_image_init(struct go_image *image, struct module *module)
{
    *image = (struct go_image){module, NULL};
    GElf_Shdr section = go_section(module, ".rela.dyn");
    Elf64_Rela first;
    if (section.sh_size < sizeof(first) ||
        !go_image_read(image, section.sh_addr, &first, sizeof(first)) || !is_relative(&first) ||
        go_image_word(image, first.r_offset))
        return;
    g_autofree Elf64_Rela *all = go_image_load(image, section.sh_addr, section.sh_size);
    image->pointers = id_map_new(NULL);
    for (size_t i = 0; all && i < section.sh_size / sizeof(*all); i++)
        if (is_relative(&all[i]))
            id_map_put_number(image->pointers, all[i].r_offset, all[i].r_addend);
}

void go_image_clear(struct go_image *image)
{
    g_clear_pointer(&image->pointers, g_hash_table_unref);
}

static void relocate(const struct go_image *image, uint64_t address, uint8_t *bytes, size_t size)
{
    for (size_t at = -address % WORD; at + WORD <= size; at += WORD) {
        uint64_t word;
        memcpy(&word, bytes + at, WORD);
        word = word ?: id_map_number(image->pointers, address + at);
        memcpy(bytes + at, &word, WORD);
    }
}

bool go_image_read(const struct go_image *image, uint64_t address, void *bytes, size_t size)
{
    const struct module *module = image->module;
    for (size_t i = 0; i < module->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(module->segments, GElf_Phdr, i);
        uint64_t offset = address - segment->p_vaddr;
        if (offset >= segment->p_filesz || size > segment->p_filesz - offset)
            continue;
        if (pread(module->file, bytes, size, (off_t)(segment->p_offset + offset)) != (ssize_t)size)
            return false;
        if (image->pointers && segment->p_flags & PF_W)
            relocate(image, address, bytes, size);
        return true;
    }
    return false;
}

void *go_image_load(const struct go_image *image, uint64_t address, uint64_t size)
{
    if (!size || size > MIN(LARGEST_PART, image->module->identity.size))
        return NULL;
    g_autofree char *bytes = g_try_malloc(size + 1);
    if (!bytes || !go_image_read(image, address, bytes, size))
        return NULL;
    bytes[size] = '\0';
    return g_steal_pointer(&bytes);
}

uint64_t go_image_word(const struct go_image *image, uint64_t address)
{
    uint64_t word;
    return go_image_read(image, address, &word, WORD) ? word : 0;
}
