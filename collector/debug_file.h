// Finds an ELF file's separate debug file, in the places where gdb looks.
#pragma once

#include <libelf.h>
#include <stdbool.h>

// In hexadecimal, for g_free(); or NULL.
char *build_id_of(Elf *elf);
// `name` is without its dot, and also matches the compressed form.
bool has_section(Elf *elf, const char *name);
bool has_debug_information(Elf *elf);

// Only a file whose build id or checksum matches is used. Sets *file to its descriptor.
Elf *open_debug_file(Elf *elf, const char *path, const char *build_id, int *file);
