// One executable or library: its layout, symbols, unwind tables and debug information.
//
// Each part is read when first needed, with read() rather than mmap(), so a file that is cut short
// under us is an error and not a crash. A file that has changed since it was mapped is not read.
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

#include "bpf/records.h"

struct symbol {
    uint64_t address, size;
    const char *name;
    int rank; // among aliases, the lowest is shown
    bool is_function;
};

struct module {
    char *path;
    char *build_id;    // or NULL
    char *interpreter; // or NULL
    uint64_t entry, lowest, highest;

    // For the collector's use.
    uint32_t id;
    GHashTable *points;
    struct module *loader;
    struct go_table *go_table;
    bool go_table_tried;

    // Private.
    int file, debug_file, shared_file;
    struct file_identity identity;
    char *contents; // the whole file, if it was small enough to keep
    Elf *elf, *debug_elf, *shared_elf;
    GArray *segments, *symbols;
    Dwarf_CFI *eh_frame;
    Dwarf *dwarf, *shared_dwarf;
    bool prepared, dwarf_tried, has_symbol_table, has_absurd_frames;
};

// Takes over `file`, which may be -1: the module then has a path and nothing else.
struct module *module_new(const char *path, int file);
// The vDSO, which is the same in every process.
struct module *module_new_vdso(void);
void module_free(struct module *module);

bool module_is_native(const struct module *module);
// The C library is the last that a program itself asks for.
bool module_is_libc(const struct module *module);
// What to add to the module's addresses, given that file offset `offset` of its code is at `start`.
uint64_t module_bias(const struct module *module, uint64_t start, uint64_t offset);
// Where in the file an address of its code lies.
bool module_file_offset(const struct module *module, uint64_t address, uint64_t *offset);

bool module_has_symbol_table(struct module *module);
// Its struct symbols, by address.
const GArray *module_symbols(struct module *module);
const struct symbol *module_symbol(struct module *module, uint64_t address);
// The unwind rules at an address, for free(); or NULL.
Dwarf_Frame *module_frame(struct module *module, uint64_t address);
// From the file itself or from its separate debug file; or NULL.
Dwarf *module_dwarf(struct module *module);
// The rest of a unit that -gsplit-dwarf left in a file of its own.
bool module_split_unit(const struct module *module, Dwarf_Die *unit, Dwarf_Die *split);
