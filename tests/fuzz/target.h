// What can be fuzzed. libfuzzer.c searches for inputs that break a target, and replay.c runs those
// that once did, from kept/.
#pragma once

#include "store/db.h"

struct target {
    const char *name;
    // A fault is a crash, a hang, a leak, a sanitizer's report or a failed g_assert.
    void (*run)(const char *input, size_t size);
    // Adds a likely piece to an input, or begins an empty one.
    void (*grow)(GString *input, GRand *random);
    bool is_script;  // its lines are dropped and added whole, since they are run as SQL
    bool keeps_size; // its parts are found by their offsets, so bytes are only overwritten
};

extern const struct target events_target, rows_target, pages_target, typed_target, perf_map_target,
    symbol_target, elf_target, dwarf_target, unwind_target, records_target, marks_target, v8_target,
    go_target, tokio_target, probes_go_target, probes_tokio_target;
// Ends with NULL.
extern const struct target *const targets[];

// The bytes must outlive it.
struct db *database_holding(const void *bytes, size_t size);

#define PICK(random, choices) ((choices)[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))])

static inline int below(GRand *random, int limit)
{
    return g_rand_int_range(random, 0, limit);
}

static inline uint64_t small_or_wild(GRand *random, int limit)
{
    return below(random, 20) ? (uint64_t)below(random, limit) : UINT64_MAX << below(random, 64);
}
