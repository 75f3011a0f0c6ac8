// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The probes on Go's scheduler. They only copy: the adapter knows what each one's place means.
#pragma once

#include "files.bpf.h"
#include "go_records.h"
#include "runtimes.bpf.h"

#ifdef __TARGET_ARCH_x86

// Go keeps frame pointers. Returns how many frames there are.
static __always_inline __u32 go_walk(struct go_record *record, __u64 pc, __u64 frame)
{
    __u32 count = 0;
    while (count < GO_MAX_FRAMES && pc) {
        struct {
            __u64 caller, pc;
        } link = {};
        __s64 distance = pc - record->pc;
        if (distance != (__s32)distance) // C code, which called back into Go
            break;
        record->frames[count++] = distance;
        if (frame)
            bpf_probe_read_user(&link, sizeof(link), (void *)frame);
        pc = link.pc;
        frame = link.caller;
    }
    return count;
}

// A failed read is slow, and these pointers are often nil.
static __always_inline __u64 go_field(__u64 object, __u64 offset)
{
    return object >= STACK_PAGE ? word_at(object + offset) : 0;
}

// A function of its own, since its record and file_key() together would overflow the stack.
static __noinline int go_send(struct pt_regs *ctx, __u64 cookie, __u64 file)
{
    __u32 copy = GO_COPY(cookie);
    __u64 a = GO_OFFSET(cookie, 0), b = GO_OFFSET(cookie, 1), c = GO_OFFSET(cookie, 2);
    __u64 first = ctx->ax, second = ctx->bx, pc = 0, frame = ctx->bp;
    barrier_var(first);
    barrier_var(second);
    __u64 subject = copy == GO_COPY_SECOND ? second : first;
    struct go_record record = {.pc = ctx->ip, .subject = subject, .current = ctx->r14};
    fill_head(&record.runtime.head, RECORD_RUNTIME, bpf_ktime_get_ns(), bpf_get_current_task());

    if (copy == GO_COPY_ARGUMENTS) {
        record.values[0] = second;
    } else if (copy == GO_COPY_FIELDS || copy == GO_COPY_SECOND) {
        record.values[0] = go_field(subject, a);
        record.values[1] = go_field(subject, b);
        record.values[2] = go_field(subject, c);
    } else if (copy == GO_COPY_FILE) {
        record.values[0] = file;
    } else if (copy == GO_COPY_PARK || copy == GO_COPY_CALLER) {
        record.values[0] = go_field(go_field(subject, b), c);
        if (record.values[0])
            bpf_probe_read_user(&record.values[1], sizeof(struct go_channel_head),
                                (void *)record.values[0] + GO_CHANNEL_HEAD);
    } else if (copy == GO_COPY_SPAWN) {
        __u64 closure = go_field(subject, GO_G_CLOSURE);
        record.values[0] = go_field(subject, b);
        record.values[1] = go_field(subject, c);
        record.values[2] = go_field(go_field(closure, 8), 0);
        record.values[3] = go_field(go_field(closure, 16), 0);
    }
    if (copy == GO_COPY_PARK) {
        pc = go_field(subject, GO_G_PC);
        frame = go_field(subject, a);
    } else if (copy > GO_COPY_PARK) {
        record.current = go_field(go_field(record.current, GO_G_M), a);
        pc = record.pc + 1; // as if it were a return address
    }

    __u32 frames = go_walk(&record, pc, frame);
    __u32 size = __builtin_offsetof(struct go_record, frames) + frames * sizeof(*record.frames);
    record.runtime.adapter = cookie >> COOKIE_BITS;
    record.runtime.size = size;
    if (bpf_ringbuf_output(&ring, &record, size, BPF_RB_NO_WAKEUP))
        count_loss(record.runtime.head.ts);
    return 0;
}

SEC("uprobe")
int on_go(struct pt_regs *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 cookie = bpf_get_attach_cookie(ctx), file = 0;
    if ((GO_COPY(cookie) == GO_COPY_IF_NEGATIVE && (__s64)ctx->bx >= 0) ||
        !mark_if_traced(task->pid))
        return 0;
    if (GO_COPY(cookie) == GO_COPY_FILE)
        file = file_key(file_at(task, go_field(ctx->ax, GO_OFFSET(cookie, 0))));
    return go_send(ctx, cookie, file);
}

#endif
