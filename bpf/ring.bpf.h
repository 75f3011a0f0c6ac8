// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The ring that carries every record, and the count of what did not fit.
// Records are built in the ring itself: an interrupt could clobber per-CPU scratch space.
#pragma once

#include "reads.bpf.h"
#include "records.h"

const volatile struct settings settings;

#define SHARED_ARRAY(name, value_type, entries) \
    struct {                                    \
        __uint(type, BPF_MAP_TYPE_ARRAY);       \
        __uint(map_flags, BPF_F_MMAPABLE);      \
        __uint(max_entries, entries);           \
        __type(key, __u32);                     \
        __type(value, value_type);              \
    } name SEC(".maps")

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

SHARED_ARRAY(losses, struct losses, MAX_CPUS);

static __always_inline void *element(void *array, __u32 index)
{
    return bpf_map_lookup_elem(array, &index);
}

static __always_inline void count_loss(__u64 ts)
{
    struct losses *lost = element(&losses, bpf_get_smp_processor_id());
    if (!lost)
        return;
    if (lost->total == lost->reported)
        lost->first_ns = ts;
    lost->last_ns = ts;
    __sync_fetch_and_add(&lost->total, 1);
}

static __always_inline void fill_head(struct record *head, enum record_type type, __u64 ts,
                                      __u64 thread)
{
    *head = (struct record){
        .ts = ts, .thread = thread, .type = type, .cpu = bpf_get_smp_processor_id()};
}

static __always_inline void *reserve(__u64 size, enum record_type type, __u64 ts, __u64 thread)
{
    struct record *head = bpf_ringbuf_reserve(&ring, size, 0);
    if (head)
        fill_head(head, type, ts, thread);
    else
        count_loss(ts);
    return head;
}

static __always_inline __u64 ring_backlog(void)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
}

// The collector drains on a timer, since waking it would cost more than the record.
static __always_inline void submit(void *record)
{
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

static __always_inline void submit_urgently(void *record)
{
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void emit_transfer(enum record_type type, __u64 ts, __u64 thread, __u64 key,
                                          __u32 position, __u32 bytes, __u8 flags)
{
    struct transfer_record *record = reserve(sizeof(*record), type, ts, thread);
    if (!record)
        return;
    record->head.flags = flags;
    record->key = key;
    record->position = position;
    record->bytes = bytes;
    submit(record);
}
