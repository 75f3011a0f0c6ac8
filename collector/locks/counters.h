// The shared memory in which the preloaded library counts acquisitions for `--locks all`.
//
// It is a System V segment that is already marked for removal: it needs no descriptor in the
// program, keeps its counts when that is killed, and goes away with its last user.
#pragma once

#include <stdint.h>

// The segment's id, a colon, and its token.
#define COUNTERS_VARIABLE "WHYWAIT_LOCK_COUNTERS"

enum { MAX_COUNTERS = 1 << 20, COUNTER_SLOT_BITS = 21, MAX_COUNTED_PROCESSES = 1 << 20 };

struct counted_process {
    uint64_t since_ns; // CLOCK_MONOTONIC
    uint64_t pid;      // as it knows it itself
};

// A cache line. Except for readers' counts, the lock itself protects it.
struct counter {
    uint64_t address;
    uint64_t caller; // where it was first taken
    uint64_t acquisitions;
    uint64_t held, longest_hold, since; // in ticks
    uint32_t process;                   // an index, from 1
    uint32_t holder, depth;
    uint32_t is_rwlock;
};

struct counters {
    uint64_t token; // an id may be reused once the recorder is gone
    uint32_t process_count, counter_count;
    uint32_t overflowed;
    _Alignas(64) struct counter counters[MAX_COUNTERS]; // from 1
    uint32_t slots[1 << COUNTER_SLOT_BITS];             // a hash table of indices
    struct counted_process processes[MAX_COUNTED_PROCESSES];
};

static inline uint64_t read_ticks(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}
