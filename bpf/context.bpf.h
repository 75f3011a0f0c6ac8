// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What each CPU is doing besides running its thread, so that a wakeup is never blamed on a thread
// that was merely interrupted. The kernel's own preempt count would say, but reading it needs
// CONFIG_KALLSYMS_ALL.
#pragma once

#include "ring.bpf.h"

struct cpu_context {
    __u64 nesting; // one wake_context per four bits, innermost lowest
    __u64 timer_due_ns;
    __u64 throttled_queue; // the last one that a traced thread left for lack of quota
    __u64 fault_thread, fault_address;
    struct unseen_turns unseen;
    __u64 uring_file, uring_ring, uring_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_context);
} contexts SEC(".maps");

static __always_inline struct cpu_context *this_cpu(void)
{
    return element(&contexts, 0);
}

static __always_inline int enter(enum wake_context context)
{
    struct cpu_context *cpu = this_cpu();
    if (cpu)
        cpu->nesting = cpu->nesting << 4 | context;
    return 0;
}

static __always_inline int leave(enum wake_context context)
{
    struct cpu_context *cpu = this_cpu();
    if (cpu && (cpu->nesting & 0xf) == context)
        cpu->nesting >>= 4;
    if (cpu && context == WAKE_TIMER)
        cpu->timer_due_ns = 0;
    return 0;
}

#define BRACKET(name, context)       \
    SEC("tp_btf/" #name "_entry")    \
    int on_##name##_entry(void *ctx) \
    {                                \
        return enter(context);       \
    }                                \
    SEC("tp_btf/" #name "_exit")     \
    int on_##name##_exit(void *ctx)  \
    {                                \
        return leave(context);       \
    }

BRACKET(softirq, WAKE_SOFTIRQ)
BRACKET(irq_handler, WAKE_INTERRUPT)
BRACKET(timer_expire, WAKE_TIMER)

#ifdef __TARGET_ARCH_x86
// These vectors bypass irq_handler. On arm64 they are ordinary interrupts.
BRACKET(call_function, WAKE_INTERRUPT)
BRACKET(call_function_single, WAKE_INTERRUPT)
BRACKET(irq_work, WAKE_INTERRUPT)

SEC("tp_btf/page_fault_user")
int BPF_PROG(on_page_fault, unsigned long address)
{
    struct cpu_context *cpu = this_cpu();
    if (cpu) {
        cpu->fault_thread = bpf_get_current_task();
        cpu->fault_address = address;
    }
    return 0;
}
#endif

SEC("tp_btf/hrtimer_expire_entry")
int BPF_PROG(on_hrtimer_entry, struct hrtimer *timer)
{
    struct cpu_context *cpu = this_cpu();
    if (cpu)
        cpu->timer_due_ns = timer->_softexpires - timer->base->offset;
    return enter(WAKE_TIMER);
}

SEC("tp_btf/hrtimer_expire_exit")
int on_hrtimer_exit(void *ctx)
{
    return leave(WAKE_TIMER);
}

// Fires just before the wakeup that a ready file causes.
SEC("tp_btf/io_uring_task_add")
int BPF_PROG(on_uring_ready, struct io_kiocb *request)
{
    struct cpu_context *cpu = this_cpu();
    if (cpu) {
        cpu->uring_file = (__u64)BPF_CORE_READ(request, file);
        cpu->uring_ring = (__u64)BPF_CORE_READ(request, ctx);
        cpu->uring_ns = bpf_ktime_get_ns();
    }
    return 0;
}
