// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the probes of --inject-delay are told, and what they send.
#pragma once

#include "runtime_records.h"

enum { MAX_DELAYS = 16, MAX_DELAY_TARGETS = 64, LONGEST_DELAY_NS = 10000000 };

enum delay_target_kind {
    TARGET_NONE,
    TARGET_LOCK,   // a user lock at these addresses
    TARGET_TAKER,  // a user lock that the code at these addresses has taken
    TARGET_KERNEL, // a kernel lock at these addresses
    TARGET_KNOWN,  // the thread's own kernel lock whose enum known_lock is `start`
};

struct delay_target {
    __u64 start, end;
    __u32 pid;  // 0 for the kernel's
    __u16 kind; // written last
    __u16 delay;
};

struct delay_plan {
    __u64 ns[MAX_DELAYS];
    struct delay_target targets[MAX_DELAY_TARGETS];
};

// A probe's cookie is the number of a function's delay, or one of these.
enum { DELAY_AT_LOCK = MAX_DELAYS, DELAY_AT_UNLOCK };

// Its time is when the delay began, and its cookie the delay's number.
struct delay_record {
    struct runtime_record runtime;
    __u64 spent_ns;
};
