// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the Go probes and their adapter share.
#pragma once

#include "runtime_records.h"

// The first fields of a goroutine. The adapter checks them, and passes the others in cookies.
enum { GO_G_STACK_TOP = 8, GO_G_M = 48, GO_G_SP = 56, GO_G_PC = 64, GO_G_CLOSURE = 80 };

// What says whether a channel is used as a semaphore, from its second word on.
enum { GO_CHANNEL_HEAD = 8 };
struct go_channel_head {
    __u64 capacity, buffer;
    __u16 element_size;
};

// What a probe copies, given three offsets A, B and C. The subject is the first argument.
enum go_copy {
    GO_COPY_ARGUMENTS,   // values: the second argument
    GO_COPY_FIELDS,      // values: the subject's fields A, B and C
    GO_COPY_SECOND,      // the same, where the subject is the second argument
    GO_COPY_IF_NEGATIVE, // there is no record unless the second argument is
    GO_COPY_FILE,        // values: the key of the file whose descriptor is the subject's field A
    GO_COPY_PARK,   // its saved stack, with frame pointer A; values: the channel at B, C; its head
    GO_COPY_CALLER, // this stack, and A of this thread as `current`; the same values
    GO_COPY_SPAWN,  // the same stack and `current`; values: its B and C, and what its closure may
                    // call
};

// An offset is a whole number of words, in seven bits.
enum { GO_FARTHEST_FIELD = 1 << 10 };
#define GO_COOKIE(copy, a, b, c) ((copy) | (a) / 8 << 3 | (b) / 8 << 10 | (c) / 8 << 17)
#define GO_COPY(cookie) ((cookie) % 8)
#define GO_OFFSET(cookie, index) (((cookie) >> (3 + 7 * (index))) % 128 * 8UL)

enum { GO_MAX_FRAMES = 64 };

// Its size tells how many frames are used.
struct go_record {
    struct runtime_record runtime;
    __u64 pc, subject;
    __u64 current; // the goroutine that hit the probe
    __u64 values[4];
    __s32 frames[GO_MAX_FRAMES]; // return addresses, as distances from `pc`
};
