// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What poll and select found ready. Several descriptors may be, by the time that the thread runs;
// the collector picks the one that its waker used, or else the first.
#pragma once

#include "files.bpf.h"

enum { MAX_POLLED = 256, SELECT_WORDS = 16, MAX_ALSO_READY = 4 };

__noinline int emit_polled(__u32 descriptor, int flags)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 key = file_key(file_at(task, descriptor));
    if (key)
        emit_transfer(RECORD_POLLED, bpf_ktime_get_ns(), (__u64)task, key, 0, 0, flags);
    return 0;
}

static __always_inline __u64 user_word(__u64 array, __u64 index)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (void *)(array + index * sizeof(word)));
    return word;
}

// The index of the next pollfd with any result, or -1.
__noinline int next_polled(__u64 array, __u32 count, __u32 from)
{
    for (__u32 i = 0; i < MAX_POLLED && from + i < count; i++)
        if (user_word(array, from + i) >> 48)
            return (int)(from + i);
    return -1;
}

static __always_inline void emit_pollfd(__u64 entry, int flags)
{
    bool writable = (entry >> 48 & (POLLIN | POLLOUT)) == POLLOUT;
    emit_polled(entry, flags | (writable ? TRANSFER_WRITABLE : 0));
}

static __always_inline void after_poll(struct pt_regs *regs, long ready)
{
    __u64 array = CALL_ARG0(regs);
    __u32 count = CALL_ARG1(regs);
    int first = next_polled(array, count, 0), index = first;
    if (first < 0)
        return;
    for (int i = 1; i <= MAX_ALSO_READY && i < ready; i++) {
        index = next_polled(array, count, index + 1);
        if (index < 0)
            break;
        emit_pollfd(user_word(array, index), TRANSFER_ALSO_READY);
    }
    emit_pollfd(user_word(array, first), 0);
}

// The next descriptor in an fd_set, or -1.
__noinline int next_selected(__u64 set, __u32 count, __u32 from)
{
    __u64 mask = ~0ULL << from % 64;
    for (__u32 i = 0, index = from / 64; set && i < SELECT_WORDS && index * 64 < count;
         i++, index++) {
        __u64 word = user_word(set, index) & mask;
        if (word)
            return (int)(index * 64) + __builtin_popcountll((word & -word) - 1);
        mask = ~0ULL;
    }
    return -1;
}

static __always_inline void after_select(struct pt_regs *regs, long ready)
{
    __u64 readable = CALL_ARG1(regs);
    __u32 count = CALL_ARG0(regs);
    int first = next_selected(readable, count, 0), descriptor = first;
    for (int i = 1; first >= 0 && i <= MAX_ALSO_READY && i < ready; i++) {
        descriptor = next_selected(readable, count, descriptor + 1);
        if (descriptor < 0)
            break;
        emit_polled(descriptor, TRANSFER_ALSO_READY);
    }
    descriptor = first >= 0 ? first : next_selected(CALL_ARG2(regs), count, 0);
    if (descriptor >= 0)
        emit_polled(descriptor, first >= 0 ? 0 : TRANSFER_WRITABLE);
}
