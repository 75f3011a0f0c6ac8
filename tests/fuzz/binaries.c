#include "tests/fuzz/binaries.h"

#include <elf.h>
#include <string.h>

#include "tests/fuzz/target.h"

struct module *module_around(const char *input, size_t size)
{
    static const char names[] = "\0.go.module\0.gopclntab\0.rodata\0.eh_frame_hdr";
    enum { SECTIONS = 6 };
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr segment;
        Elf64_Shdr sections[SECTIONS];
        char names[sizeof(names)];
    } head = {.file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                       ET_EXEC,
                       EM_X86_64,
                       EV_CURRENT,
                       .e_phoff = offsetof(typeof(head), segment),
                       .e_shoff = offsetof(typeof(head), sections),
                       .e_phentsize = sizeof(Elf64_Phdr),
                       .e_phnum = 1,
                       .e_shentsize = sizeof(Elf64_Shdr),
                       .e_shnum = SECTIONS,
                       .e_shstrndx = 1}};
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

void scribble(GString *input, GRand *random)
{
    int64_t word =
        below(random, 2) ? LOADED_AT + below(random, (int)input->len) : below(random, 300) - 20;
    size_t at = below(random, (int)input->len) / 4 * 4UL;
    memcpy(input->str + at, &word, MIN(below(random, 2) ? 4 : 8, input->len - at));
}
