// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The probes of whywait.h.
#pragma once

#include "header_records.h"
#include "runtimes.bpf.h"
#include "stacks.bpf.h"

SEC("uprobe")
int on_header_probe(struct pt_regs *ctx)
{
    __u32 kind = bpf_get_attach_cookie(ctx) & COOKIE_MARKS;
    __u32 stack = kind == HEADER_SPAWN || kind == HEADER_SUSPEND ? current_stack() : 0;
    struct header_record *record = reserve_for_probe(ctx, sizeof(*record));
    if (!record)
        return 0;
    record->runtime.head.stack = stack;
    record->id = PROBE_ARG0(ctx);
    record->first = PROBE_ARG1(ctx);
    record->second = PROBE_ARG2(ctx);
    record->name[0] = '\0';
    if (kind == HEADER_SPAWN || kind == HEADER_REQUEST_BEGIN)
        bpf_probe_read_user_str(record->name, sizeof(record->name), (void *)record->first);
    submit(record);
    return 0;
}
