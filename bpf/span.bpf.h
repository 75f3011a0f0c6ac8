// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The probes of --span. A return probe would rewrite the stack, which crashes Go and breaks C++
// exceptions, so a call's end is the return that finds the stack as deep as it was at the entry.
#pragma once

#include "runtimes.bpf.h"
#include "span_records.h"

#ifdef __TARGET_ARCH_x86

struct open_call {
    __u64 depth, return_address;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 8192);
    __type(key, __u64);
    __type(value, struct open_call);
} open_calls SEC(".maps");

SEC("uprobe")
int on_span_probe(struct pt_regs *ctx)
{
    enum { GO_STACK_TOP = 8 }; // in the goroutine that r14 points to
    __u32 cookie = bpf_get_attach_cookie(ctx);
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 runner = task->pid, top = 0, sp = ctx->sp;
    // A goroutine moves between threads, and its stack moves as it grows.
    if (cookie & SPAN_IN_GO) {
        runner = ctx->r14;
        top = word_at(runner + GO_STACK_TOP);
    }
    __u64 call = hash_mix(hash_mix(image_of(task), runner), cookie & SPAN_FUNCTION_MASK);
    struct open_call here = {top - sp, word_at(sp)};
    const struct open_call *open = bpf_map_lookup_elem(&open_calls, &call);
    if (cookie & (SPAN_AT_RETURN | SPAN_AFTER_CALL)) {
        if (!open || open->depth != here.depth + (cookie & SPAN_AFTER_CALL ? sizeof(sp) : 0))
            return 0;
        bpf_map_delete_elem(&open_calls, &call);
    } else if (open && here.depth > open->depth &&
               word_at(top - open->depth) == open->return_address) {
        return 0; // recursion, and not a call after one that an exception ended
    } else {
        bpf_map_update_elem(&open_calls, &call, &here, 0);
    }
    struct span_record *record = reserve_for_probe(ctx, sizeof(*record));
    if (!record)
        return 0;
    record->call = call;
    record->return_address = here.return_address;
    submit(record);
    return 0;
}

#endif
