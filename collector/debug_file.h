// Opens ELF files that may hold anything, and finds their separate debug files where gdb looks.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

// NULL also if what would be read of it is absurdly large.
Elf *open_elf(int file);
Dwarf *open_dwarf(Elf *elf, int file);

// In hexadecimal, for g_free(); or NULL.
char *build_id_of(Elf *elf);
// `name` is without its dot, and also matches the compressed form.
bool has_section(Elf *elf, const char *name);
bool has_debug_information(Elf *elf);

// Only a file whose build id or checksum matches is used. Sets *file to its descriptor.
Elf *open_debug_file(Elf *elf, const char *path, const char *build_id, int *file);

// Left to itself, libdw opens whatever path debug information names, even a device or a FIFO.

// Whether dwz has moved a part of it to a file that several programs share.
bool needs_shared_file(Dwarf *dwarf);
// Only one whose build id matches. Sets *file to its descriptor.
Elf *open_shared_file(Dwarf *dwarf, int own_file, int *file);
// Whether libdw may look for a unit's .dwo file.
bool may_open_split_file(Dwarf_Die *skeleton, int own_file);
