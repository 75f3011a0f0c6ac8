// SPDX-License-Identifier: MIT OR GPL-2.0-only
#pragma once

#include "records.h"

// Page faults, and then the perf counters.
enum { COUNTER_SLOTS = 4 };

// Its flags are 1 if a perf counter could not be read.
struct counters_record {
    struct record head;
    __u64 since_ns;
    __u64 counts[COUNTER_SLOTS];
};
