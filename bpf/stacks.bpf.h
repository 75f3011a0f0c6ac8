// SPDX-License-Identifier: MIT OR GPL-2.0-only
// User stacks. Most code has no frame pointers, so the collector unwinds a copy of the stack, and
// then teaches the memo where that stack's return addresses lie. Wait sites repeat, so from then on
// a stack costs one small read per frame.
#pragma once

#include "counters.bpf.h"
#include "runtimes.bpf.h"

enum { UNKNOWN_STACK_PAGES = 8, TICKETS_PER_CPU = 1 << 20, URGENT_BACKLOG = 1 << 19 };
enum { LARGEST_STACK = 64 << 20, CODE_VERSIONS = 4096 };

SHARED_ARRAY(memo, __u64, MEMO_ENTRIES);

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} next_ticket SEC(".maps");

// Counts the files of code that each process has mapped. Processes may share a counter.
SHARED_ARRAY(code_versions, __u64, CODE_VERSIONS);

static __always_inline __u64 *code_version(struct task_struct *task)
{
    return element(&code_versions, (__u32)task->tgid % CODE_VERSIONS);
}

// New code may take the addresses of old, so it puts the process's entries out of reach at once.
static __always_inline __u64 memo_seed(struct task_struct *task)
{
    __u64 *version = code_version(task);
    return hash_mix(image_of(task), version ? *version : 0);
}

// The id of the stack at `sp`, or 0 if the memo does not know it.
__noinline __u32 recognise_stack(__u64 hash, __u64 sp)
{
    for (int frame = 0; frame <= MAX_FRAMES; frame++) {
        __u64 *entry = element(&memo, memo_index(hash));
        if (!entry)
            return 0;
        __u64 word = *(volatile __u64 *)entry;
        if (word >> 32 != hash >> 32)
            return 0;
        if (word & MEMO_LEAF)
            return word & (MEMO_LEAF - 1);
        __u64 return_address = 0;
        bpf_probe_read_user(&return_address, sizeof(return_address), (void *)(sp + (__u32)word));
        hash = hash_mix(hash, return_address);
    }
    return 0;
}

// The main stack ends at start_stack, and libc puts a thread's control block above its stack.
static __always_inline __u64 pages_in_use(struct task_struct *task, __u64 sp)
{
    __u64 base = sp - sp % STACK_PAGE;
    __u64 main = task->mm->start_stack - base, other = THREAD_POINTER(task) - base;
    __u64 depth = main < other ? main : other;
    if (depth > LARGEST_STACK)
        return UNKNOWN_STACK_PAGES;
    return depth / STACK_PAGE + 1;
}

static __always_inline bool skip_stack(void)
{
    struct losses *lost = element(&losses, bpf_get_smp_processor_id());
    if (lost)
        lost->stacks++;
    return false;
}

#define RESERVE_STACK(capacity)                                                          \
    if (pages <= (capacity) || (capacity) == MAX_STACK_PAGES) {                          \
        record = bpf_ringbuf_reserve(&ring, sizeof(*record) + (capacity)*STACK_PAGE, 0); \
        if (!record)                                                                     \
            return skip_stack();                                                         \
        __u64 page = 0;                                                                  \
        /* Page by page, because an untouched one in the middle fails the read. */       \
        for (; page < (capacity) && page < pages; page++)                                \
            bpf_probe_read_user((void *)(record + 1) + page * STACK_PAGE, STACK_PAGE,    \
                                (void *)(base + page * STACK_PAGE));                     \
        record->pages = page;                                                            \
        goto copied;                                                                     \
    }

// Copies never fill more than half of the ring, so that they cannot crowd out events.
// Samples give way first: one more matters less than the only copy of a wait's stack.
__noinline int copy_stack(int type, int flags, __u32 ticket)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *regs = user_registers(task);
    __u64 backlog = ring_backlog();
    if (backlog > settings.ring_bytes / (type == RECORD_SAMPLE ? 4 : 2))
        return skip_stack();
    __u64 base = regs->sp - regs->sp % STACK_PAGE, pages = pages_in_use(task, regs->sp);
    struct stack_record *record;
    RESERVE_STACK(1)
    RESERVE_STACK(2)
    RESERVE_STACK(4)
    RESERVE_STACK(8)
    RESERVE_STACK(20)
    RESERVE_STACK(MAX_STACK_PAGES)
copied:
    fill_head(&record->head, type, bpf_ktime_get_ns(), (__u64)task);
    record->head.flags = flags;
    record->head.stack = ticket;
    record->image = image_of(task);
    record->memo_seed = memo_seed(task);
    copy_registers(record->registers, regs);
    bpf_ringbuf_submit(record, backlog > URGENT_BACKLOG ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    return true;
}

static __always_inline bool has_user_stack(struct task_struct *task)
{
    return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) &&
           is_64_bit(user_registers(task));
}

// The current thread's stack, as `record.stack` holds it.
__noinline __u32 current_stack(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!has_user_stack(task))
        return 0;
    struct pt_regs *regs = user_registers(task);
    __u32 known = recognise_stack(
        memo_root(memo_seed(task), USER_PC(regs), regs->sp, USER_LINK(regs)), regs->sp);
    __u32 *next = element(&next_ticket, 0);
    if (known || !next)
        return known;
    __u32 ticket =
        STACK_COPIED | bpf_get_smp_processor_id() * TICKETS_PER_CPU | (*next)++ % TICKETS_PER_CPU;
    return copy_stack(RECORD_STACK_COPY, 0, ticket) ? ticket : 0;
}

SEC("perf_event")
int on_sample(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u8 *mark = mark_of_tid(task->pid);
    if (!mark || !(*mark & MARK_TRACED) || !has_user_stack(task))
        return 0;
    __s64 innermost = 0;
    bool in_kernel = bpf_get_stack(context, &innermost, sizeof(innermost), 0) > 0;
    __u64 ts = bpf_ktime_get_ns();
    announce(task, mark, ts);
    read_counters(task, task, ts);
    look_at_module(mark);
    copy_stack(RECORD_SAMPLE, in_kernel ? SAMPLE_IN_KERNEL : 0, 0);
    return 0;
}
