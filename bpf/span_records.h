// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the probes of --span send.
#pragma once

#include "runtime_records.h"

// A probe's cookie is the number of its function, with these above it.
enum {
    SPAN_FUNCTION_MASK = 0xffff,
    SPAN_AT_RETURN = 1 << 16,  // on a return instruction; with neither of these, on the entry
    SPAN_AFTER_CALL = 1 << 17, // on the instruction that a call returns to
    SPAN_IN_GO = 1 << 18,
};

// Only the outermost call of a function sends these.
struct span_record {
    struct runtime_record runtime;
    __u64 call; // the same at its entry and its end
    __u64 return_address;
};
