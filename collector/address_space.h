// What each traced process has mapped. Files of code are opened as soon as they are mapped, so
// their names survive the process and the file's own path.
#pragma once

#include "collector/broker.h"
#include "collector/module.h"

struct mapping {
    uint64_t start, end;
    uint64_t bias;
    struct module *module; // code only
    uint32_t resource;     // data only: the file
};

// Reference-counted: threads share one, and a JIT's frames keep theirs until they are named.
struct address_space {
    uint64_t image; // the kernel side's name for it
    int pid;
    GArray *code, *data; // struct mapping, oldest first
    GHashTable *futexes; // address -> resource
    GHashTable *jit_points;
    int perf_map; // a descriptor, or -1
    int64_t born_wall_ns;
};

// Every module of the capture, each opened once.
struct modules {
    struct broker *broker;
    GHashTable *by_identity;
    GPtrArray *all;
    struct module *vdso;
};

void modules_init(struct modules *modules, struct broker *broker);
void modules_clear(struct modules *modules);
// Never NULL: a file that cannot be opened still gives its path to its frames.
struct module *modules_open(struct modules *modules, const struct mapped_file *file);

// With a `parent`, starts as a copy of it.
struct address_space *address_space_new(uint64_t image, int pid,
                                        const struct address_space *parent);
void address_space_release(void *space);

// What the kernel mapped at exec, which no mmap call shows.
void address_space_exec(struct address_space *space, struct modules *modules,
                        struct module *program, const __u64 *auxv);
// For a process that was already running.
void address_space_read(struct address_space *space, struct modules *modules);
void address_space_add_code(struct address_space *space, struct mapping mapping);
void address_space_add_data(struct address_space *space, struct mapping mapping);

const struct mapping *address_space_code_at(const struct address_space *space, uint64_t address);
const struct mapping *address_space_data_at(const struct address_space *space, uint64_t address);
// The global variable at an address, for g_free(); or NULL.
char *address_space_variable_at(const struct address_space *space, uint64_t address);

// All of a small file, whose descriptor this closes. NULL for -1.
GString *read_and_close(int file);
