// A Go binary as it lies in memory, read from its file a piece at a time.
#pragma once

#include <gelf.h>

#include "collector/module.h"

struct go_image {
    struct module *module;
    GHashTable *pointers; // address -> value, if the linker left those to the loader
};

// All zero if there is no such section.
GElf_Shdr go_section(const struct module *module, const char *name);
bool go_built(const struct module *module);

void go_image_init(struct go_image *image, struct module *module);
void go_image_clear(struct go_image *image);

// These fail, or give NULL or 0, unless all of the range is in the file.
bool go_image_read(const struct go_image *image, uint64_t address, void *bytes, size_t size);
// For g_free(). A NUL follows the bytes.
void *go_image_load(const struct go_image *image, uint64_t address, uint64_t size);
uint64_t go_image_word(const struct go_image *image, uint64_t address);
