// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the Tokio probes and their adapter share.
#pragma once

#include "runtime_records.h"

// A task's first word. Everything above these bits is a reference count.
enum {
    TOKIO_RUNNING = 1,
    TOKIO_COMPLETE = 2,
    TOKIO_NOTIFIED = 4,
    TOKIO_JOIN_INTEREST = 8,
    TOKIO_JOIN_WAKER = 16,
    TOKIO_CANCELLED = 32,
    TOKIO_ONE_REFERENCE = 64,
    TOKIO_NEW = 3 * TOKIO_ONE_REFERENCE | TOKIO_JOIN_INTEREST | TOKIO_NOTIFIED,
};

// Words of a task's header, and of its vtable.
enum { TOKIO_HEADER_STATE = 0, TOKIO_HEADER_VTABLE = 2, TOKIO_HEADER_WORDS };
enum {
    TOKIO_SLOT_POLL,
    TOKIO_SLOT_SCHEDULE,
    TOKIO_SLOT_DEALLOC,
    TOKIO_SLOT_READ_OUTPUT,
    TOKIO_SLOT_DROP_JOIN_HANDLE,
    TOKIO_SLOT_TRAILER_OFFSET = 7,
    TOKIO_SLOT_SCHEDULER_OFFSET,
    TOKIO_SLOT_ID_OFFSET,
    TOKIO_SLOTS,
};

// Registers are named by the numbers of their x86-64 encoding.
enum tokio_probe {
    TOKIO_SPAWN,      // some register points to a new task
    TOKIO_TRANSITION, // after a compare-and-swap of the state at `first`, to the value `second`
    TOKIO_WAKE,       // the task is in `first`
    TOKIO_JOIN,       // a JoinHandle asks for the result of the task in `first`
    TOKIO_TIMER,      // after a compare-and-swap in the timer at `first`, to the value `second`
    TOKIO_GRANT,      // the semaphore at `first` gives permits to a waiter
    TOKIO_SET_TIMER,  // the timer at `first` goes into the wheel, for the tick `second`
    // A root is the future of block_on. Tokio gives it no task, so it has only these.
    TOKIO_ENTER,
    TOKIO_POLL_ROOT,
    TOKIO_CLONE_ROOT, // its waker, whose data is in `first`
    TOKIO_PARK,
    TOKIO_WAKE_ROOT, // likewise
    TOKIO_LEAVE,
};

// A cookie holds the probe, two registers, and which of the process's Tokio binaries it is in.
#define TOKIO_COOKIE(probe, first, second) ((probe) | (first) << 4 | (second) << 8)
#define TOKIO_PROBE(cookie) ((cookie) % 16)
#define TOKIO_FIRST(cookie) (((cookie) >> 4) % 16)
#define TOKIO_SECOND(cookie) (((cookie) >> 8) % 16)
enum {
    TOKIO_COPY_FUTURE = 1 << 12,
    TOKIO_PADDED_TIMER = 1 << 13, // older versions spread a timer over several cache lines
    TOKIO_STARTS_POLL = 1 << 14,
    TOKIO_BINARY_SHIFT = 15,
    TOKIO_MAX_BINARIES = 64,
};

// A TRANSITION that suspends is followed by the start of the task, with TOKIO_COPY_FUTURE.
struct tokio_record {
    struct runtime_record runtime;
    __u64 pc, address, vtable;
    __u64 state, new_state;
};

enum { TOKIO_WAKE_STACK_WORDS = 28, TOKIO_GRANT_STACK_WORDS = 128 };
enum { TOKIO_TIMER_WORDS = 32, TOKIO_PADDED_TIMER_WORDS = 80 };
enum { TOKIO_SMALL_FUTURE = 512, TOKIO_LARGEST_FUTURE = 4096 };

// For wakeups and grants.
struct tokio_stack_record {
    struct tokio_record probe;
    __u64 sp, fp;
    __u64 stack[];
};

struct tokio_timer_record {
    struct tokio_record timer;
    __u64 around[TOKIO_PADDED_TIMER_WORDS]; // from a padded timer on; any other is in the middle
};
