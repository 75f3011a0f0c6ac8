// SPDX-License-Identifier: MIT OR GPL-2.0-only
// --inject-delay. A delay is a spin inside a probe, so it cannot outlive the recorder.
#pragma once

#include "delay_records.h"
#include "locks.bpf.h"
#include "runtimes.bpf.h"

SHARED_ARRAY(delay_plan, struct delay_plan, 1);

// The locks that a chosen function has taken, and their delays.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, __u32);
} delayed_locks SEC(".maps");

__noinline int spend_delay(__u32 delay)
{
    enum { SPINS_PER_DELAY = 8 };
    const __u64 never_released = ~0ULL;
    struct delay_plan *plan = element(&delay_plan, 0);
    if (!plan || delay >= MAX_DELAYS)
        return 0;
    __u64 start = bpf_ktime_get_ns(), ns = plan->ns[delay % MAX_DELAYS];
    for (int i = 0; ns && ns <= LONGEST_DELAY_NS && i < SPINS_PER_DELAY; i++)
        if (spin(never_released, start + ns))
            break;
    struct delay_record *record =
        reserve(sizeof(*record), RECORD_RUNTIME, start, bpf_get_current_task());
    if (!record)
        return 0;
    record->runtime.adapter = ADAPTER_DELAY;
    record->runtime.cookie = delay;
    record->runtime.size = sizeof(*record);
    record->spent_ns = bpf_ktime_get_ns() - start;
    submit(record);
    return 0;
}

// MAX_DELAYS if there is none.
__noinline __u32 delay_for(__u32 kind, __u32 pid, __u64 address)
{
    struct delay_plan *plan = element(&delay_plan, 0);
    for (int i = 0; plan && i < MAX_DELAY_TARGETS; i++) {
        const struct delay_target *target = &plan->targets[i];
        if (target->kind == kind && target->pid == pid && address >= target->start &&
            address < target->end)
            return target->delay;
    }
    return MAX_DELAYS;
}

SEC("uprobe")
int on_delay_probe(struct pt_regs *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!mark_if_traced(task->pid))
        return 0;
    __u32 delay = bpf_get_attach_cookie(ctx) & COOKIE_MARKS;
    __u64 lock = PROBE_ARG0(ctx), key = hash_mix(image_of(task), lock);
    if (delay == DELAY_AT_LOCK) {
#ifdef __TARGET_ARCH_x86
        delay = delay_for(TARGET_TAKER, process_id(task), word_at(ctx->sp) - 1);
#else
        delay = delay_for(TARGET_TAKER, process_id(task), USER_LINK(ctx) - 1);
#endif
        if (delay < MAX_DELAYS && !bpf_map_lookup_elem(&delayed_locks, &key))
            bpf_map_update_elem(&delayed_locks, &key, &delay, 0);
        return 0;
    }
    // On entry to the unlock, the lock is still held.
    if (delay == DELAY_AT_UNLOCK) {
        const __u32 *taken = bpf_map_lookup_elem(&delayed_locks, &key);
        delay = taken ? *taken : delay_for(TARGET_LOCK, process_id(task), lock);
    }
    spend_delay(delay);
    return 0;
}

// A kernel lock is seen only when it was contended. By now it is held.
SEC("tp_btf/contention_end")
int on_delay_contention(__u64 *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_context *cpu = this_cpu();
    if (!mark_if_traced(task->pid) || !cpu || cpu->nesting || (int)ctx[1])
        return 0;
    __u64 lock = address_of((void *)ctx[0]);
    __u32 delay = delay_for(TARGET_KNOWN, 0, known_as(task, lock));
    spend_delay(delay < MAX_DELAYS ? delay : delay_for(TARGET_KERNEL, 0, lock));
    return 0;
}
