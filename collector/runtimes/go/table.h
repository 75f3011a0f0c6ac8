// The table of functions that Go's runtime needs for its own tracebacks, and that stripping
// therefore leaves: names, lines, inlined calls and frame sizes. It is read as Go 1.18 and later
// write it. Every offset in it is checked, since the file may hold anything.
#pragma once

#include "collector/runtimes/go/image.h"
#include "store/writer.h"

struct go_table;

struct go_function {
    uint64_t start, end;
    const char *name;
    bool is_wrapper;   // written by the compiler, such as around the call in a `go` statement
    bool is_outermost; // it begins a stack, or switches to another
    const uint8_t *record;
};

enum { GO_MAX_INLINED = 16 };

// Read on first use and kept by the module. NULL if it has no such table.
struct go_table *go_table_of(struct module *module);
void go_table_free(struct go_table *table);
const struct go_image *go_table_image(const struct go_table *table);

size_t go_function_count(const struct go_table *table);
// In the order of their addresses.
bool go_function_numbered(const struct go_table *table, size_t index, struct go_function *function);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
// Of a function and the wrapper that shares its name, the function.
bool go_function_named(const struct go_table *table, const char *name,
                       struct go_function *function);
// The start of the function that a wrapper calls, or 0 if the compiler did not know it.
uint64_t go_wrapped(const struct go_table *table, const struct go_function *wrapper);

// How far the stack pointer is below the return address there, or -1.
int go_frame_size(const struct go_table *table, const struct go_function *function,
                  uint64_t address);
// Innermost first; returns how many. Their text lives as long as the table.
size_t go_frames(const struct go_table *table, uint64_t address,
                 struct frame frames[GO_MAX_INLINED]);
