// Text files of addresses and names: /proc/kallsyms, and the perf maps that JIT compilers write.
// Both can be huge and few of their names are wanted, so they are streamed past the wanted ones.
#pragma once

#include <glib.h>
#include <stdint.h>

struct wanted_name {
    uint64_t address;
    uint32_t id;
    char *name;     // set if found; for g_free()
    uint64_t start; // of that symbol
};

// Both sort `wanted`, an array of struct wanted_name, and take over `file`.
void find_kernel_names(int file, GArray *wanted);
void find_perf_map_names(int file, GArray *wanted);
