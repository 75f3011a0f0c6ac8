// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a thread did while it had a CPU: page faults, and whatever perf counters there are.
#pragma once

#include "counter_records.h"
#include "ring.bpf.h"

struct counter_baseline {
    __u64 ts;
    __u64 values[COUNTER_SLOTS];
    __u32 tid, unread;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct counter_baseline);
} counter_baselines SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} perf_counters SEC(".maps");

// Reports what `before` has counted since this CPU's last reading, and starts to count for `after`.
// Either may be NULL.
static __always_inline void read_counters(struct task_struct *before, struct task_struct *after,
                                          __u64 ts)
{
    struct counter_baseline *baseline = element(&counter_baselines, 0);
    if (!baseline)
        return;
    struct counter_baseline now = {.ts = ts};
    for (int slot = 1; slot < COUNTER_SLOTS && slot <= settings.perf_counters; slot++) {
        __u32 index = bpf_get_smp_processor_id() * COUNTER_SLOTS + slot;
        // Debian's 6.12 does not offer bpf_perf_event_read_value() to the sampler.
        __s64 count_or_error = bpf_perf_event_read(&perf_counters, index);
        now.unread |= count_or_error < 0;
        now.values[slot] = count_or_error < 0 ? 0 : count_or_error;
    }
    now.values[0] = before ? before->min_flt + before->maj_flt : 0;
    if (before && baseline->tid == before->pid &&
        (settings.perf_counters || now.values[0] != baseline->values[0])) {
        struct counters_record *record =
            reserve(sizeof(*record), RECORD_COUNTERS, ts, (__u64)before);
        if (record) {
            record->head.flags = now.unread | baseline->unread;
            record->since_ns = baseline->ts;
            for (int slot = 0; slot < COUNTER_SLOTS; slot++)
                record->counts[slot] = now.values[slot] - baseline->values[slot];
            submit(record);
        }
    }
    if (after) {
        now.tid = after->pid;
        now.values[0] = after->min_flt + after->maj_flt;
    }
    *baseline = now;
}
