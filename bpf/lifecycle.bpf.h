// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Fork, exec, rename and exit.
#pragma once

#include "counters.bpf.h"
#include "files.bpf.h"
#include "runtimes.bpf.h"
#include "stacks.bpf.h"

// Unlike sched_process_fork, this also fires for io_uring's workers.
SEC("tp_btf/task_newtask")
int BPF_PROG(on_fork, struct task_struct *child, __u64 clone_flags)
{
    struct task_struct *parent = bpf_get_current_task_btf();
    __u8 *mark = mark_of_tid(child->pid), *parent_mark = mark_of_tid(parent->pid);
    if (!mark || !parent_mark)
        return 0;
    // The tid may have been in use before. A parent may also be ahead of the first snapshot.
    bool traced =
        settings.scope == SCOPE_LAUNCH ? *parent_mark & MARK_TRACED : adopt(parent, parent_mark);
    *mark = traced ? MARK_TRACED : 0;
    if (!traced)
        return 0;
    __u64 ts = bpf_ktime_get_ns();
    announce(parent, parent_mark, ts);
    __u32 stack = current_stack();
    struct thread_record *record = reserve(sizeof(*record), RECORD_FORK, ts, (__u64)child);
    if (!record)
        return 0;
    describe_thread(record, child, MARK_TRACED);
    record->head.stack = stack;
    record->head.flags |= clone_flags & CLONE_THREAD ? THREAD_SHARES_PROCESS : 0;
    record->parent = (__u64)parent;
    submit(record);
    *mark |= MARK_ANNOUNCED;
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    __u8 *mark = mark_of_tid(task->pid);
    if (!mark)
        return 0;
    if (!adopt(task, mark)) {
        *mark = 0; // its name has changed
        return 0;
    }
    __u64 ts = bpf_ktime_get_ns();
    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    bool is_new = false;
    __u64 executable = code_file_key((__u64)BPF_CORE_READ(mm, exe_file), &is_new);
    on_runtime_exec(mark, executable);
    read_counters(task, task, ts);
    struct exec_record *record = reserve(sizeof(*record), RECORD_EXEC, ts, (__u64)task);
    if (!record) {
        announce_again(task);
        return 0;
    }
    describe_thread(&record->who, task, MARK_TRACED);
    record->executable = executable;
    bpf_core_read(record->auxv, sizeof(record->auxv), &mm->saved_auxv);
    __u64 arguments = BPF_CORE_READ(mm, arg_start);
    __u64 length = BPF_CORE_READ(mm, arg_end) - arguments;
    if (length > MAX_ARGUMENT_BYTES)
        length = MAX_ARGUMENT_BYTES;
    record->argument_bytes =
        bpf_probe_read_user(record->arguments, length, (void *)arguments) ? 0 : length;
    // The collector must open a new program before anyone can remove it.
    bpf_ringbuf_submit(record, is_new ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
    *mark |= MARK_ANNOUNCED;
    return 0;
}

SEC("tp_btf/task_rename")
int BPF_PROG(on_rename, struct task_struct *task, const char *name)
{
    if (!mark_if_traced(task->pid))
        return 0;
    struct thread_record *record =
        reserve(sizeof(*record), RECORD_RENAME, bpf_ktime_get_ns(), (__u64)task);
    if (!record)
        return 0;
    bpf_probe_read_kernel_str(record->name, sizeof(record->name), name);
    submit(record);
    return 0;
}

// The thread runs on after this, to close its files and wake its parent. Its last switch ends it.
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    if (!mark_if_traced(task->pid))
        return 0;
    struct task_struct *parent = BPF_CORE_READ(task, real_parent);
    struct upid *number = number_at_level(BPF_CORE_READ(task, group_leader, thread_pid),
                                          BPF_CORE_READ(parent, thread_pid, level));
    emit_transfer(RECORD_EXIT, bpf_ktime_get_ns(), (__u64)task, process_id(parent),
                  BPF_CORE_READ(number, nr), task->exit_code, 0);
    return 0;
}
