// The search for instructions to probe, shared by sites.c and landmarks.c.
#pragma once

#include "collector/runtimes/tokio/program.h"

// Offsets in a waker's vtable.
enum { CLONE_WAKER = 0, WAKE_BY_VALUE = 8, WAKE_BY_REFERENCE = 16 };

struct search {
    struct program *program;
    GHashTable *taken; // addresses
    unsigned transitions;
};

void add_site(struct search *search, const struct instruction *at, uint32_t cookie);
// The first emulated instruction from `index` on that `kept` reaches unchanged, or else that one.
const struct instruction *cheap_site(const struct binary *binary, const GArray *code, size_t index,
                                     uint32_t kept);
// Sends the function's first argument.
void probe_entry(struct search *search, uint64_t function, enum tokio_probe probe);

// For block_on and the setting of timers. Neither is needed to show tasks.
void probe_landmarks(struct search *search);
