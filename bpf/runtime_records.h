// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the kernel side and the runtime adapters share.
#pragma once

#include "records.h"

// In-process modules know their number, so these never change.
enum adapter_id {
    ADAPTER_HEADER = 1,
    ADAPTER_TOKIO,
    ADAPTER_ASYNCIO,
    ADAPTER_GO,
    ADAPTER_SPAN,
    ADAPTER_NODE,
    ADAPTER_DELAY,
    ADAPTER_ERLANG,
    ADAPTER_LIMIT
};

// A probe's attach cookie is its adapter above the adapter's own 24 bits.
enum { COOKIE_BITS = 24, COOKIE_MARKS = (1 << COOKIE_BITS) - 1 };

// The start of every RUNTIME record.
struct runtime_record {
    struct record head;
    __u32 adapter : 8, cookie : COOKIE_BITS; // COOKIE_MARKS if the rest is marks
    __u32 size;                              // of the whole record
};

struct probe_record {
    struct runtime_record runtime;
    __u64 arguments[4];
    __u64 result, sp;
};

// Marks are bytes that a module inside the process appends to a buffer of its thread's own, with no
// system call. The kernel side collects them when the thread sleeps, is sampled or exits.
//
// The module registers the buffer, and has it emptied, with write(MARKS_DESCRIPTOR + adapter,
// buffer, length), which fails harmlessly with EBADF. Then it may set `base` to `total`. A length
// of 0 says that the buffer is new.
enum { MARKS_DESCRIPTOR = 0x77687900, MARKS_CAPACITY = 16384 };
#define MARKS_MAGIC 0x746961776879ULL

// How to follow an interpreter's frames from the innermost. All but `root` are offsets.
// Node's module sets only `root`, to whether JavaScript is running.
struct frame_layout {
    __u64 root;  // the address of a pointer to the frame, or 0
    __s64 first; // unless negative, that pointer is to something else, which has the frame's here
    __u64 code, caller, position; // in a frame
    __u64 identity; // in its code: a word that tells it from later code at its address
};

struct marks_buffer {
    __u64 magic; // cleared before the buffer is freed
    __u64 total; // bytes ever written; raised after each whole mark
    __u64 base;  // what `total` was when the data began; up to MARKS_CAPACITY bytes follow
    struct frame_layout frames;
};

// Bare records from a thread that writes marks: it begins to read or write, or to poll after that.
enum {
    COOKIE_READS = COOKIE_MARKS - 1,
    COOKIE_POLLS = COOKIE_MARKS - 2,
    COOKIE_WRITES = COOKIE_MARKS - 4
};

// Comes just before the record of a sample or a sleep. Its size tells how many frames are used.
enum { COOKIE_FRAMES = COOKIE_MARKS - 3, MAX_LISTED_FRAMES = 32 };

struct listed_frame {
    __u64 code, position, identity;
};

// For V8, `code` and `position` are the two words of the frame's function from this offset. Which
// of them identifies its code depends on the version.
enum { V8_FIRST_CANDIDATE = 24 };

struct frames_record {
    struct runtime_record runtime;
    struct listed_frame frames[MAX_LISTED_FRAMES];
};

// The collector writes an image here once its probes are on, and a file's key if it needs none.
// Probes that wait for a module's first marks are announced by the image's complement.
enum { RELEASE_SLOTS = 4096 };

// How far a held program has got. Its slot is its tid modulo HOLD_SLOTS.
enum { HOLD_SLOTS = 256 };

struct hold_start {
    __u64 image, ts;
    __u64 spins_until; // on `cpu`; 0 for a real-time thread, which nothing would interrupt
    __u32 cpu, calls;
    __u32 is_in_runtime; // and no longer in the loader
    __u32 is_late;       // its own code may have begun
};
