// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the kernel side and the collector share about locks.
#pragma once

#include "records.h"

// parking_lot sleeps on a word of the thread's own, this far after the address of the lock.
enum { PARKING_KEY_DISTANCE = 32, FUTEX_WORDS = 8 };

// The memory around a futex, which may say what it is and who holds it. It is never stored.
struct futex_view {
    __u64 parking_key;
    __u32 words[FUTEX_WORDS]; // from the futex on
    __u32 expected;           // what the sleeper took the first to be
    __u32 is_retry;           // it has made no other call since it last slept on a futex
};

// Comes just before the switch.
struct futex_record {
    struct record head;
    struct futex_view view;
};

// The kernel's own LCB_F_ flags.
enum {
    CONTENTION_SPIN = 1,
    CONTENTION_READ = 2,
    CONTENTION_WRITE = 4,
    CONTENTION_RT = 8,
    CONTENTION_PERCPU = 16,
    CONTENTION_MUTEX = 32,
};

enum known_lock { KNOWN_NONE, KNOWN_MMAP_LOCK, KNOWN_SIGLOCK };
enum { QUEUED_CONTENTIONS = 8192, SLEEPER_SLOTS = 2048 };

struct contention {
    __u64 lock; // 0 in a free slot
    __u64 thread, owner;
    __u64 start_ns, end_ns;
    __u16 flags, known;
    __s32 result;
    __u64 stack[MAX_KERNEL_FRAMES];
};

struct queued_contention {
    __u64 ticket; // its place in the queue plus 1, written last
    struct contention contention;
};

struct contention_queue {
    __u64 head, lost;
    __u64 padding[6];
    __u64 tail; // the collector's
};
