// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a probe of whywait.h sends.
#pragma once

#include "runtime_records.h"

// The numbers are compiled into users' programs by whywait.h.
enum header_probe {
    HEADER_READY,
    HEADER_SPAWN,
    HEADER_RUN,
    HEADER_SUSPEND,
    HEADER_WAKE,
    HEADER_WAKE_TIMER,
    HEADER_WAKE_IO,
    HEADER_END,
    HEADER_JOIN,
    HEADER_REQUEST_BEGIN,
    HEADER_REQUEST_END,
    HEADER_PROBE_COUNT,
};

struct header_record {
    struct runtime_record runtime;
    __u64 id, first, second;
    char name[64];
};
