#include "tests/unit/elf_files.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int file_holding(const void *bytes, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    ssize_t written = pwrite(file, bytes, size, 0);
    g_assert(written == (ssize_t)size);
    return file;
}

Elf64_Ehdr elf_header(void)
{
    return (Elf64_Ehdr){{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                        ET_EXEC,
                        EM_X86_64,
                        EV_CURRENT,
                        .e_phentsize = sizeof(Elf64_Phdr),
                        .e_shentsize = sizeof(Elf64_Shdr),
                        .e_shstrndx = 1};
}

struct module *module_around(const char *input, size_t size)
{
    static const char names[] = "\0.go.module\0.gopclntab\0.rodata\0.eh_frame_hdr";
    enum { SECTIONS = 6 };
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr segment;
        Elf64_Shdr sections[SECTIONS];
        char names[sizeof(names)];
    } head = {.file = elf_header()};
    head.file.e_phoff = offsetof(typeof(head), segment);
    head.file.e_shoff = offsetof(typeof(head), sections);
    head.file.e_phnum = 1;
    head.file.e_shnum = SECTIONS;
    head.segment = (Elf64_Phdr){PT_LOAD,   PF_R | PF_W | PF_X, sizeof(head),
                                LOADED_AT, .p_filesz = size,   .p_memsz = size};
    head.sections[1] = (Elf64_Shdr){0, SHT_STRTAB, .sh_offset = offsetof(typeof(head), names),
                                    .sh_size = sizeof(names)};
    memcpy(head.names, names, sizeof(names));
    for (size_t i = 2, name = 1; i < SECTIONS; i++, name += strlen(names + name) + 1)
        head.sections[i] =
            (Elf64_Shdr){name, SHT_PROGBITS, SHF_ALLOC, LOADED_AT, sizeof(head), .sh_size = size};
    g_autoptr(GString) file = g_string_new_len((char *)&head, sizeof(head));
    g_string_append_len(file, input, (gssize)size);
    return module_new("program", file_holding(file->str, file->len));
}

struct module *module_of_sections(const struct section *sections, size_t count)
{
    enum { FIRST = 2, MOST = 4 };
    struct {
        Elf64_Ehdr file;
        Elf64_Shdr sections[FIRST + MOST];
        char names[MOST * 32];
    } head = {.file = elf_header()};
    head.file.e_shoff = offsetof(typeof(head), sections);
    head.file.e_shnum = FIRST + count;
    head.sections[1] = (Elf64_Shdr){0, SHT_STRTAB, .sh_offset = offsetof(typeof(head), names),
                                    .sh_size = sizeof(head.names)};
    g_autoptr(GString) file = g_string_set_size(g_string_new(NULL), sizeof(head));
    for (size_t i = 0, name = 1; i < count; i++) {
        head.sections[FIRST + i] =
            (Elf64_Shdr){name, SHT_PROGBITS, .sh_offset = file->len, .sh_size = sections[i].size};
        name += g_strlcpy(head.names + name, sections[i].name, sizeof(head.names) - name) + 1;
        g_string_append_len(file, sections[i].bytes, (gssize)sections[i].size);
    }
    memcpy(file->str, &head, sizeof(head));
    return module_new("program", file_holding(file->str, file->len));
}
