// Finds functions by the names that people give them.
#pragma once

#include "collector/module.h"

struct function {
    uint64_t start, size;
    char *name; // readable, and without template arguments
    bool is_go;
};

// The struct functions that are called `typed`, or failing that, whose names end in it. Parameters,
// template arguments and the kind of separator make no difference.
GArray *functions_named(struct module *module, const char *typed);

// The names in these struct modules that are most like `typed`, with commas between. Or NULL.
char *nearest_names(GPtrArray *modules, const char *typed);
