// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Switches and wakeups, and what each wait is on.
#pragma once

#include "context.bpf.h"
#include "files.bpf.h"
#include "locks.bpf.h"
#include "stacks.bpf.h"

enum { URING_HINT_NS = 20000 };

static __always_inline bool is_full_pipe(__u64 file_address)
{
    struct open_file file = {};
    if (!identify_file(file_address, &file) || file.type != FILE_PIPE)
        return false;
    struct pipe_inode_info *pipe = (struct pipe_inode_info *)file.object;
    return BPF_CORE_READ(pipe, head) != BPF_CORE_READ(pipe, tail);
}

// A blocked call's number and arguments are still in the saved registers.
static __always_inline enum call_class explain_wait(struct task_struct *task,
                                                    struct wait_reason *reason)
{
    struct pt_regs *regs = user_registers(task);
    bool in_user_code = !(task->flags & (PF_EXITING | PF_IO_WORKER)) && is_64_bit(regs);
    enum call_class class = in_user_code ? class_of(regs) : CALL_OTHER;
    __u32 state = task->__state;
    reason->call = in_user_code ? CALL_NUMBER(regs) : -1;
    reason->operation = CALL_ARG1(regs);
    reason->object = CALL_ARG0(regs);
    reason->flags = (BPF_CORE_READ_BITFIELD(task, in_iowait) ? WAIT_IO : 0) |
                    (state & TASK_UNINTERRUPTIBLE ? WAIT_UNINTERRUPTIBLE : 0) |
                    (state & (TASK_STOPPED | TASK_TRACED) ? WAIT_STOPPED : 0) |
                    (is_write(class) ? WAIT_WRITING : 0);
    if (class >= CALL_READ && class <= CALL_FILE) {
        __u64 file = file_at(task, CALL_ARG0(regs));
        // With data to hand, a splice can only be waiting for room at its other end.
        if (class == CALL_SPLICE && is_full_pipe(file))
            file = file_at(task, CALL_ARG2(regs));
        else if (class == CALL_SPLICE)
            reason->flags &= ~WAIT_WRITING;
        reason->object = file_key(file);
    } else if (in_user_code && reason->call < 0) {
        struct cpu_context *cpu = this_cpu();
        reason->flags |= WAIT_FAULT;
        reason->object = cpu && cpu->fault_thread == address_of(task) ? cpu->fault_address : 0;
    }
    return class;
}

static __always_inline void emit_path_argument(struct task_struct *task, __u64 path, __u64 ts)
{
    struct path_argument_record *record =
        reserve(sizeof(*record), RECORD_PATH_ARGUMENT, ts, (__u64)task);
    if (!record)
        return;
    if (bpf_probe_read_user_str(record->path, sizeof(record->path), (void *)path) < 0)
        record->path[0] = '\0';
    submit(record);
}

static __always_inline bool emit_kernel_stack(void *ctx, struct task_struct *task, __u64 ts)
{
    struct kernel_stack_record *record =
        reserve(sizeof(*record), RECORD_KERNEL_STACK, ts, (__u64)task);
    if (!record)
        return false;
    bpf_get_stack(ctx, record->addresses, sizeof(record->addresses), 0);
    submit(record);
    return true;
}

static __always_inline void explain_own_wait(void *ctx, struct task_struct *task, __u8 *mark,
                                             struct wait_reason *reason, __u64 ts)
{
    struct pt_regs *regs = user_registers(task);
    enum call_class class = explain_wait(task, reason);
    if (class == CALL_PATH0 || class == CALL_PATH1)
        emit_path_argument(task, class == CALL_PATH0 ? CALL_ARG0(regs) : CALL_ARG1(regs), ts);
    if (class == CALL_FUTEX && !(reason->flags & WAIT_UNINTERRUPTIBLE))
        emit_futex(task, mark, ts);
    // A kernel stack costs more than all the rest, so only where the call does not explain enough.
    bool explained = class != CALL_OTHER && (class < CALL_FILE || class > CALL_MMAP) &&
                     !(reason->flags & WAIT_UNINTERRUPTIBLE);
    if (!explained && emit_kernel_stack(ctx, task, ts))
        reason->flags |= WAIT_KERNEL_STACK;
    if (*mark & MARK_SLEPT)
        reason->flags |= WAIT_AGAIN;
    // A stopped thread has already left its call, so nothing would clear the mark.
    if (reason->call >= 0 && !(reason->flags & WAIT_STOPPED))
        *mark |= MARK_SLEPT;
}

// Since Linux 6.18 threads are throttled one by one. Before that, their group's queue was.
static __always_inline bool is_throttled(struct task_struct *task)
{
    if (bpf_core_field_exists(task->throttled))
        return task->throttled;
    return bpf_core_field_exists(task->se.cfs_rq->throttle_count) &&
           task->se.cfs_rq->throttle_count;
}

// Those in a throttled queue behind the thread that was running show no switch of their own.
static __always_inline __u32 throttling(struct cpu_context *cpu, struct task_struct *prev,
                                        struct task_struct *next, __u32 flags)
{
    __u32 found = 0;
    if (!bpf_core_field_exists(prev->se.cfs_rq->throttle_count))
        return 0;
    if (cpu->throttled_queue && cpu->throttled_queue == (__u64)BPF_CORE_READ(next, se.cfs_rq))
        found = SWITCH_NEXT_WAS_THROTTLED;
    if (!(flags & SWITCH_PREV_TRACED) || !is_throttled(prev))
        return found;
    if (!bpf_core_field_exists(prev->throttled))
        cpu->throttled_queue = (__u64)BPF_CORE_READ(prev, se.cfs_rq);
    return found | SWITCH_THROTTLED;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *prev, struct task_struct *next)
{
    __u8 *prev_mark = mark_of_tid(prev->pid), *next_mark = mark_of_tid(next->pid);
    struct cpu_context *cpu = this_cpu();
    if (!prev_mark || !next_mark || !cpu)
        return 0;
    cpu->nesting = cpu->uring_ring = 0;
    // Threads can join a cgroup at any time.
    if (settings.scope >= SCOPE_CGROUP)
        adopt(next, next_mark);
    __u32 flags = (*prev_mark & MARK_TRACED ? SWITCH_PREV_TRACED : 0) |
                  (*next_mark & MARK_TRACED ? SWITCH_NEXT_TRACED : 0);
    __u64 ts = bpf_ktime_get_ns();
    if (!flags) {
        cpu->unseen.last_switch = ts;
        cpu->unseen.busy_since = prev->pid ? cpu->unseen.busy_since : ts;
        return 0;
    }
    struct unseen_turns unseen = cpu->unseen;
    cpu->unseen = (struct unseen_turns){};

    if (prev->pid)
        announce(prev, prev_mark, ts);
    if (next->pid)
        announce(next, next_mark, ts);
    read_counters(flags & SWITCH_PREV_TRACED ? prev : NULL,
                  flags & SWITCH_NEXT_TRACED ? next : NULL, ts);
    struct wait_reason reason = {};
    __u32 stack = 0, state = prev->__state;
    if (flags & SWITCH_PREV_TRACED && state && !preempted) {
        flags |= state & TASK_DEAD ? SWITCH_DEAD : SWITCH_BLOCKED;
        if (flags & SWITCH_BLOCKED) {
            look_at_module(prev_mark);
            explain_own_wait(ctx, prev, prev_mark, &reason, ts);
            stack = current_stack();
        }
    }

    struct switch_record *record = reserve(sizeof(*record), RECORD_SWITCH, ts, (__u64)prev);
    if (!record)
        return 0;
    if (!prev->pid)
        record->head.thread = 0;
    record->head.flags = flags | throttling(cpu, prev, next, flags);
    record->head.stack = stack;
    record->next = next->pid ? (__u64)next : 0;
    if (flags & SWITCH_PREV_TRACED)
        record->reason = reason;
    else
        record->unseen = unseen;
    submit(record);
    return 0;
}

// ep_poll_callback has just put the file on the ready list.
static __always_inline __u64 file_ready_in_epoll(__u64 epoll_file, __u32 *flags)
{
    struct eventpoll *epoll = BPF_CORE_READ((struct file *)epoll_file, private_data);
    struct list_head *last = BPF_CORE_READ(epoll, rdllist.prev);
    if (!last || last == (void *)epoll + bpf_core_field_offset(epoll->rdllist))
        return 0;
    struct epitem *item = (void *)last - bpf_core_field_offset(struct epitem, rdllink);
    if ((BPF_CORE_READ(item, event.events) & (POLLIN | POLLOUT)) == POLLOUT)
        *flags |= WOKEN_WRITABLE;
    return (__u64)BPF_CORE_READ(item, ffd.file);
}

static __always_inline __u8 lowest_pending_signal(struct task_struct *task)
{
    __u64 pending = (task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) &
                    ~task->blocked.sig[0];
    // The set bits below the lowest one, counted without a loop.
    __u64 below = (pending & -pending) - 1;
    return pending ? __builtin_popcountll(below) + 1 : 0;
}

// On loopback, a packet is received in a softirq on top of the call that sent it. So are others'
// packets, and the collector tells them apart by this: the TCP channel that the call is using.
static __always_inline __u64 channel_in_use(struct task_struct *task)
{
    struct pt_regs *regs = user_registers(task);
    enum call_class class = class_of(regs);
    struct open_file file = {};
    if (!(is_read(class) || is_write(class)) || task->flags & PF_EXITING ||
        !identify_file(file_at(task, CALL_ARG0(regs)), &file) || file.type != FILE_TCP)
        return 0;
    return tcp_channel(file.object, is_write(class));
}

// A registered ring has no descriptor, so there only the timing ties the request to the wakeup.
static __always_inline bool uring_hint_applies(const struct cpu_context *cpu,
                                               struct task_struct *woken, __u64 ts)
{
    struct file *ring_file = (struct file *)file_at(woken, CALL_ARG0(user_registers(woken)));
    return ts - cpu->uring_ns < URING_HINT_NS ||
           (cpu->uring_ring && cpu->uring_ring == (__u64)BPF_CORE_READ(ring_file, private_data));
}

// sched_waking runs in the waker's context; sched_wakeup may run on the target's CPU.
SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *woken)
{
    __u8 *woken_mark = mark_if_traced(woken->pid);
    if (!woken_mark)
        return 0;
    struct task_struct *waker = bpf_get_current_task_btf();
    struct cpu_context *cpu = this_cpu();
    __u8 *waker_mark = mark_of_tid(waker->pid);
    if (!cpu || !waker_mark)
        return 0;

    __u64 ts = bpf_ktime_get_ns();
    __u32 context = cpu->nesting & 0xf, flags = 0, stack = 0;
    if (context == WAKE_THREAD && waker->flags & PF_KTHREAD)
        context = waker->pid ? WAKE_KERNEL_THREAD : WAKE_INTERRUPT;
    if (context <= WAKE_KERNEL_THREAD)
        announce(waker, waker_mark, ts);
    __u64 channel = 0;
    if (context <= WAKE_SOFTIRQ && *waker_mark & MARK_TRACED)
        channel = channel_in_use(waker);
    if (context == WAKE_THREAD || channel) {
        enum call_class class = class_of(user_registers(waker));
        flags = waker->flags & PF_EXITING ? WAKER_EXITING
                : is_write(class)         ? WAKER_SENDING
                : is_read(class)          ? WAKER_READING
                                          : 0;
        if (class == CALL_FUTEX && (int)CALL_ARG2(user_registers(waker)) > 1)
            flags |= WAKER_BROADCASTING;
        if (*waker_mark & MARK_TRACED)
            stack = current_stack();
    }

    struct pt_regs *regs = user_registers(woken);
    enum call_class waiting_in = class_of(regs);
    __u64 ready = 0;
    if (waiting_in == CALL_EPOLL && !(woken->__state & TASK_UNINTERRUPTIBLE))
        ready = file_ready_in_epoll(file_at(woken, CALL_ARG0(regs)), &flags);
    else if (waiting_in == CALL_URING && uring_hint_applies(cpu, woken, ts))
        ready = cpu->uring_file;
    cpu->uring_ring = cpu->uring_ns = 0;
    __u64 file = file_key(ready);

    struct wake_record *record = reserve(sizeof(*record), RECORD_WAKE, ts, (__u64)woken);
    if (!record)
        return 0;
    record->head.flags = flags | (is_throttled(woken) ? WOKEN_THROTTLED : 0);
    record->head.stack = stack;
    record->waker = context <= WAKE_KERNEL_THREAD || channel ? (__u64)waker : 0;
    record->waker_channel = channel;
    record->due_ns = context == WAKE_TIMER ? cpu->timer_due_ns : 0;
    record->file = file;
    record->context = context;
    record->signal = lowest_pending_signal(woken);
    submit(record);
    return 0;
}

// Runs once over all tasks when attaching: marks those in scope, and says what each is doing.
SEC("iter/task")
int snapshot(struct bpf_iter__task *ctx)
{
    struct task_struct *task = ctx->task;
    if (!task || !task->pid || task->exit_state)
        return 0;
    __u8 *mark = mark_of_tid(task->pid);
    if (!mark || !adopt(task, mark))
        return 0;
    __u64 ts = bpf_ktime_get_ns();
    announce(task, mark, ts);
    struct wait_reason reason = {};
    // Its width differs between kernels.
    bool on_cpu = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
    __u32 flags = on_cpu ? SWITCH_ON_CPU : task->__state ? SWITCH_BLOCKED : 0;
    if (flags & SWITCH_BLOCKED) {
        explain_wait(task, &reason);
        if (reason.call >= 0)
            *mark |= MARK_SLEPT;
    }
    struct snapshot_record *record = reserve(sizeof(*record), RECORD_SNAPSHOT, ts, (__u64)task);
    if (!record)
        return 0;
    record->head.flags = flags;
    record->reason = reason;
    copy_registers(record->registers, user_registers(task));
    submit(record);
    return 0;
}
