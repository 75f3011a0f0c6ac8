// Addresses to files, lines and inlined functions.
//
// libdw's own look-ups need .debug_aranges, which clang omits, and do not descend into namespaces
// or nested inlines. So this indexes the units itself, and each unit's functions on first use.
#pragma once

#include "collector/module.h"

struct source_lines;

struct source_frame {
    const char *function; // mangled if the file has that; may be NULL
    const char *file;     // may be NULL
    const char *folder;   // where the compiler ran; may be NULL
    int line;
};

// The module must have a module_dwarf().
struct source_lines *source_lines_new(struct module *module);
void source_lines_free(struct source_lines *lines);

// struct source_frame elements, innermost first; empty if the address is not covered.
// The text lives as long as the module does.
GArray *source_lines_at(struct source_lines *lines, uint64_t address);
