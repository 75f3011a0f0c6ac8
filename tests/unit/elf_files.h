// Small x86-64 ELF files, made in memory.
#pragma once

#include <elf.h>

#include "collector/module.h"

enum { LOADED_AT = 0x10000 };

// For close().
int file_holding(const void *bytes, size_t size);

// With no segments or sections yet.
Elf64_Ehdr elf_header(void);

// One segment, and each section that Go's and Tokio's readers look for, is the input.
struct module *module_around(const char *input, size_t size);

struct section {
    const char *name, *bytes;
    size_t size;
};

// It loads nothing, and has these sections.
struct module *module_of_sections(const struct section *sections, size_t count);
