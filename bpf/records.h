// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the kernel programs and the collector share: settings, ring records and the stack memo.
// None of this is stored in a trace, so it can change freely.
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

enum {
    MAX_SYSCALLS = 512,
    MAX_TARGETS = 64,
    MAX_CPUS = 2048,
    MAX_FRAMES = 256,
    MAX_KERNEL_FRAMES = 24,
    MAX_ARGUMENT_BYTES = 4096,
    MAX_PATH_BYTES = 1024,
    MAX_NAME_BYTES = 256,
    AUXV_WORDS = 44,
    STACK_PAGE = 4096,
    MAX_STACK_PAGES = 64,
    MEMO_ENTRIES = 1 << 19,
};

// Registers are kept in DWARF order.
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT = 17 };
#else
enum { REGISTER_FP = 29, REGISTER_LR, REGISTER_SP, REGISTER_PC, REGISTER_COUNT };
#endif

enum scope { SCOPE_LAUNCH, SCOPE_PIDS, SCOPE_CGROUP, SCOPE_ALL };

// What a system call means for a wait. The collector fills in the numbers of its architecture.
enum call_class {
    CALL_OTHER,
    CALL_READ,     // descriptor in argument 0, returns a byte count
    CALL_RECVFROM, // the same, with flags in argument 3
    CALL_RECVMSG,  // the same, with flags in argument 2
    CALL_RECVMMSG, // returns a message count
    CALL_WRITE,    // descriptor in argument 0, length in argument 2
    CALL_WRITEV,   // length known only on return
    CALL_SENDMMSG,
    CALL_SPLICE, // reads argument 0, writes argument 2
    CALL_ACCEPT,
    CALL_CONNECT,
    CALL_FILE, // any other call on the descriptor in argument 0
    CALL_PATH0,
    CALL_PATH1,
    CALL_MMAP,
    CALL_FUTEX,
    CALL_FUTEX_VECTOR,
    CALL_EPOLL,
    CALL_POLL,
    CALL_SELECT,
    CALL_URING,
    CALL_SLEEP,
    CALL_WAIT4,
    CALL_WAITID,
    CALL_SIGWAIT,
    CALL_CLONE,
    CALL_EXIT_GROUP,
};

struct settings {
    __u64 cgroup_id;
    __u64 ring_bytes;
    __u32 scope;
    __u32 namespace_inode;       // every pid here and in records is as the recorder sees it
    __u16 has_spans, has_delays; // with either, every program is held at its start
    __u32 perf_counters;
    __u32 own_pids[2];
    __u32 targets[MAX_TARGETS];
    __u8 call_classes[MAX_SYSCALLS];
};

// Per CPU. The collector acknowledges losses by raising `reported`.
struct losses {
    __u64 total, reported, first_ns, last_ns;
    __u64 stacks; // copies left out because the ring was filling up
    __u64 padding[3];
};

enum record_type {
    RECORD_THREAD,
    RECORD_FORK,
    RECORD_EXEC,
    RECORD_RENAME,
    RECORD_EXIT_GROUP,
    RECORD_EXIT,
    RECORD_SWITCH,
    RECORD_SNAPSHOT,
    RECORD_WAKE,
    RECORD_FILE,
    RECORD_MAPPING,
    RECORD_PATH_ARGUMENT,
    RECORD_SEND,
    RECORD_SENT,
    RECORD_ARRIVE,
    RECORD_HELD,
    RECORD_CONSUME,
    RECORD_POLLED,
    RECORD_REAP,
    RECORD_STACK_COPY,
    RECORD_SAMPLE,
    RECORD_KERNEL_STACK,
    RECORD_FUTEX,    // see lock_records.h
    RECORD_RUNTIME,  // see runtime_records.h
    RECORD_COUNTERS, // see counter_records.h
    RECORD_NUDGE,    // only wakes the collector
};

struct record {
    __u64 ts;
    __u64 thread; // the task's address, since exec can change a tid
    __u8 type;
    __u8 flags;
    __u16 cpu;
    __u32 stack; // a stack id from the memo, or STACK_COPIED with the ticket of an earlier copy
};

#define STACK_COPIED 0x80000000U

enum {
    THREAD_TRACED = 1,
    THREAD_KERNEL = 2,
    THREAD_RECORDER = 4,
    THREAD_SHARES_PROCESS = 8,
};

// THREAD, FORK and RENAME.
struct thread_record {
    struct record head;
    __u64 parent;
    __u64 image;
    __u32 pid, tid;
    __u32 namespace, own_tid; // its id as it knows it itself, and as its locks name it
    char name[16];
};

// Enough to tell whether a path still leads to the file that was mapped.
struct file_identity {
    __u64 inode, size, mtime_ns;
};

// Components from the leaf to the root, each ending in a NUL.
struct reversed_path {
    __u32 length;
    __u32 complete;
    char components[MAX_PATH_BYTES + MAX_NAME_BYTES];
};

struct exec_record {
    struct thread_record who;
    __u64 executable; // a file key
    __u64 auxv[AUXV_WORDS];
    __u32 argument_bytes;
    char arguments[MAX_ARGUMENT_BYTES];
};

enum {
    SWITCH_PREV_TRACED = 1,
    SWITCH_NEXT_TRACED = 2,
    SWITCH_BLOCKED = 4,
    SWITCH_DEAD = 8,
    SWITCH_ON_CPU = 16, // snapshots only
    SWITCH_THROTTLED = 32,
    SWITCH_NEXT_WAS_THROTTLED = 64, // or others of its group were, before it became ready
};

enum {
    WAIT_IO = 1,
    WAIT_UNINTERRUPTIBLE = 2,
    WAIT_STOPPED = 4,
    WAIT_AGAIN = 8, // this call has slept before
    WAIT_WRITING = 16,
    WAIT_FAULT = 32,
    WAIT_KERNEL_STACK = 64, // a KERNEL_STACK record came just before
};

struct wait_reason {
    __u64 object;    // file key, futex address, pid, or fault address
    __u32 operation; // argument 1: the futex or fcntl command
    __s16 call;      // -1 outside a system call
    __u16 flags;
};

// Switches between untraced threads are not recorded; this is all that is kept of them.
struct unseen_turns {
    __u64 busy_since;  // when the CPU last stopped being idle, or 0 if it has not been
    __u64 last_switch; // 0 if there was none
};

struct switch_record {
    struct record head;
    __u64 next; // 0 is the idle task, here and in `head.thread`
    union {
        struct wait_reason reason;  // if the thread that leaves is traced
        struct unseen_turns unseen; // if not
    };
};

struct snapshot_record {
    struct record head;
    struct wait_reason reason;
    __u64 registers[REGISTER_COUNT];
};

enum wake_context {
    WAKE_THREAD,
    WAKE_KERNEL_THREAD,
    WAKE_SOFTIRQ,
    WAKE_INTERRUPT,
    WAKE_TIMER,
};

enum {
    WAKER_SENDING = 1,
    WAKER_READING = 2,
    WAKER_EXITING = 4,
    WOKEN_WRITABLE = 8,
    WOKEN_THROTTLED = 16,
    WAKER_BROADCASTING = 32,
};

struct wake_record {
    struct record head; // `thread` is the one woken, `stack` the waker's
    __u64 waker;
    __u64 waker_channel; // the TCP channel that it is reading or writing
    __u64 due_ns;
    __u64 file; // what became ready under epoll or io_uring
    __u8 context;
    __u8 signal;
};

enum file_type {
    FILE_OTHER,
    FILE_REGULAR,
    FILE_DEVICE,
    FILE_PIPE,
    FILE_EVENTFD,
    FILE_ANONYMOUS,
    FILE_PIDFD,
    FILE_UNIX,
    FILE_TCP,
    FILE_SOCKET,
};

struct socket_addresses {
    __u8 local[16], remote[16]; // IPv4 in its mapped form
    __u16 local_port, remote_port;
    __u16 family, type, protocol;
    __u8 accepted, listening;
    __u32 peer_pid;
    __u32 peer_inode; // of a Unix socket; 0 before it is accepted and after it is closed
    char unix_name[108];
};

struct file_record {
    struct record head;
    __u64 key;
    __u64 inbound, outbound; // channel keys
    struct file_identity identity;
    __u32 type;
    union {
        struct socket_addresses socket;
        struct reversed_path path;
    };
};

enum { MAPPING_EXECUTABLE = 1 };

struct mapping_record {
    struct record head;
    __u64 file, start, length, offset;
};

struct path_argument_record {
    struct record head;
    char path[MAX_NAME_BYTES];
};

enum {
    TRANSFER_EMPTY = 1,   // before a send, or after a read, nothing was queued
    TRANSFER_OPENING = 2, // connect and accept
    TRANSFER_CLOSING = 4,
    TRANSFER_UNKNOWN_LENGTH = 8,
    TRANSFER_BY_CHANNEL = 16, // `key` is a channel key, not a file key
    TRANSFER_WRITABLE = 32,
    TRANSFER_ALSO_READY = 64, // not the first of the descriptors that a poll found ready
};

// HELD has a round trip, in microseconds, in `bytes`.
// SEND, SENT, ARRIVE, CONSUME and POLLED. REAP has a pid in `bytes`. EXIT has the status in
// `bytes`, the parent's pid in `key`, and in `position` the pid that the parent knows the process
// by.
struct transfer_record {
    struct record head;
    __u64 key;
    __u32 position; // TCP sequence number: of a send's first byte, else past the last
    __u32 bytes;
};

enum { SAMPLE_IN_KERNEL = 1 };

// STACK_COPY and SAMPLE. Whole pages follow, starting with the one that holds the stack pointer.
struct stack_record {
    struct record head;
    __u64 image;
    __u64 memo_seed;
    __u64 registers[REGISTER_COUNT];
    __u64 pages;
};

struct kernel_stack_record {
    struct record head;
    __u64 addresses[MAX_KERNEL_FRAMES];
};

static inline __u64 hash_mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

// The stack memo lets the kernel recognise a stack that the collector has unwound before. It is a
// trie over return addresses, stored as a hash table of single words so that writes cannot tear.
// The high half of a word checks the hash. The low half is either MEMO_LEAF with a stack id, or
// the distance from the stack pointer to the next return address.
#define MEMO_LEAF 0x80000000U

static inline __u64 memo_root(__u64 seed, const __u64 pc, __u64 sp, __u64 link)
{
    // Threads share entries: their stacks differ by whole pages.
    return hash_mix(hash_mix(hash_mix(seed, pc), sp % STACK_PAGE), link);
}

static inline __u32 memo_index(__u64 hash)
{
    return hash % MEMO_ENTRIES;
}
