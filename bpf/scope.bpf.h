// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which threads are traced. One byte per tid makes the test cheap for all the others, and unlike
// task storage it never allocates, which can fail in an interrupt.
#pragma once

#include "ring.bpf.h"

enum {
    MARK_TRACED = 1,
    MARK_ANNOUNCED = 2,    // the collector knows this thread's name and ids
    MARK_SLEPT = 4,        // within the current system call
    MARK_WRITES_MARKS = 8, // see runtimes.bpf.h for these three
    MARK_UNEXAMINED = 16,
    MARK_HELD = 32,
    MARK_SLEPT_ON_FUTEX = 128, // and has made no other call since
};

enum { TIDS_PER_PAGE = 4096, PID_MAX_LIMIT = 1 << 22, MAX_PID_LEVELS = 8, MAX_CGROUP_DEPTH = 16 };

struct mark_page {
    __u8 marks[TIDS_PER_PAGE];
};

SHARED_ARRAY(mark_pages, struct mark_page, PID_MAX_LIMIT / TIDS_PER_PAGE);

// Set by the collector once every hook is attached.
SHARED_ARRAY(switched_on, __u64, 1);

static __always_inline __u8 *mark_of_tid(__u32 tid)
{
    struct mark_page *page = element(&mark_pages, tid / TIDS_PER_PAGE);
    return page ? &page->marks[tid % TIDS_PER_PAGE] : NULL;
}

static __always_inline struct upid *number_at_level(struct pid *pid, __u32 level)
{
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

// A pid as the recorder's namespace numbers it, or 0 if it is not visible there.
__noinline int visible_pid(__u64 pid_address)
{
    struct pid *pid = (struct pid *)pid_address;
    __u32 level = BPF_CORE_READ(pid, level);
    for (__u32 i = 0; pid && i <= level && i < MAX_PID_LEVELS; i++) {
        struct upid *number = number_at_level(pid, i);
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.namespace_inode)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline __u32 process_id(struct task_struct *task)
{
    return visible_pid((__u64)BPF_CORE_READ(task, group_leader, thread_pid));
}

static __always_inline bool is_recorder(__u32 pid)
{
    return pid == settings.own_pids[0] || pid == settings.own_pids[1];
}

// Names one address space: it changes with fork and with exec.
static __always_inline __u64 image_of(struct task_struct *task)
{
    return hash_mix(hash_mix(task->tgid, task->self_exec_id), task->group_leader->start_time);
}

static __always_inline void describe_thread(struct thread_record *record, struct task_struct *task,
                                            __u8 mark)
{
    record->parent = 0;
    record->image = image_of(task);
    record->pid = process_id(task);
    record->tid = visible_pid((__u64)BPF_CORE_READ(task, thread_pid));
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *own = number_at_level(pid, BPF_CORE_READ(pid, level));
    record->namespace = BPF_CORE_READ(own, ns, ns.inum);
    record->own_tid = BPF_CORE_READ(own, nr);
    BPF_CORE_READ_INTO(&record->name, task, comm);
    record->head.flags = (mark & MARK_TRACED ? THREAD_TRACED : 0) |
                         (task->flags & PF_KTHREAD ? THREAD_KERNEL : 0) |
                         (is_recorder(record->pid) ? THREAD_RECORDER : 0);
}

static __always_inline void announce(struct task_struct *task, __u8 *mark, __u64 ts)
{
    if (*mark & MARK_ANNOUNCED)
        return;
    struct thread_record *record = reserve(sizeof(*record), RECORD_THREAD, ts, (__u64)task);
    if (!record)
        return;
    describe_thread(record, task, *mark);
    submit(record);
    *mark |= MARK_ANNOUNCED;
}

// A record about its process's code was lost. Announcing it again has the collector look afresh.
static __always_inline void announce_again(struct task_struct *task)
{
    __u8 *mark = mark_of_tid(task->pid);
    if (mark)
        *mark &= ~MARK_ANNOUNCED;
}

__noinline int is_in_scope(__u64 task_address)
{
    struct task_struct *task = (struct task_struct *)task_address;
    if (BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING))
        return false;
    if (settings.scope == SCOPE_CGROUP) {
        struct cgroup *group = BPF_CORE_READ(task, cgroups, dfl_cgrp);
        for (int depth = 0; BPF_CORE_READ(group, kn, id) != settings.cgroup_id; depth++) {
            group = BPF_CORE_READ(group, self.parent, cgroup);
            if (!group || depth == MAX_CGROUP_DEPTH)
                return false;
        }
    }
    __u32 pid = process_id(task);
    if (!pid || is_recorder(pid))
        return false;
    if (settings.scope == SCOPE_CGROUP || settings.scope == SCOPE_ALL)
        return true;
    for (int i = 0; i < MAX_TARGETS && settings.targets[i]; i++)
        if (settings.targets[i] == pid)
            return true;
    return false;
}

// Starts to trace a thread if the capture should cover it.
static __always_inline bool adopt(struct task_struct *task, __u8 *mark)
{
    __u64 *on = element(&switched_on, 0);
    if (!(*mark & MARK_TRACED) && on && *on && is_in_scope(address_of(task)))
        *mark = MARK_TRACED;
    return *mark & MARK_TRACED;
}

static __always_inline __u8 *mark_if_traced(__u32 tid)
{
    __u8 *mark = mark_of_tid(tid);
    return mark && *mark & MARK_TRACED ? mark : NULL;
}

static __always_inline enum call_class class_of(const struct pt_regs *regs)
{
    __u64 call = (__u32)CALL_NUMBER(regs);
    barrier_var(call);
    return call < MAX_SYSCALLS && is_64_bit(regs) ? settings.call_classes[call] : CALL_OTHER;
}

static __always_inline bool is_read(enum call_class class)
{
    return class >= CALL_READ && class <= CALL_RECVMMSG;
}

static __always_inline bool is_write(enum call_class class)
{
    return class >= CALL_WRITE && class <= CALL_SPLICE;
}
