// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The probes on Tokio's tasks. They only copy: the adapter checks that what they saw is a task.
#pragma once

#include "runtimes.bpf.h"
#include "stacks.bpf.h"
#include "tokio_records.h"

#ifdef __TARGET_ARCH_x86

enum { ZERO_FLAG = 1 << 6, GENERAL_REGISTERS = 16, LOWEST_HEAP = 1 << 22, LARGEST_FRAME = 1 << 17 };

static __always_inline bool read_words(__u64 *words, __u32 count, __u64 address)
{
    return bpf_probe_read_user(words, count * sizeof(*words), (void *)address) == 0;
}

static __always_inline struct tokio_record *tokio_reserve(struct pt_regs *ctx, __u64 size,
                                                          __u64 address, const __u64 *header)
{
    struct tokio_record *record = reserve_for_probe(ctx, size);
    if (record) {
        record->pc = ctx->ip;
        record->address = address;
        record->vtable = header[TOKIO_HEADER_VTABLE];
        record->state = record->new_state = header[TOKIO_HEADER_STATE];
    }
    return record;
}

static __always_inline void tokio_emit(struct pt_regs *ctx, __u64 address, const __u64 *header)
{
    struct tokio_record *record = tokio_reserve(ctx, sizeof(*record), address, header);
    if (record)
        submit(record);
}

// A task is built on the stack and then moved, so a copy may lie there, or in a frame just left.
static __always_inline void tokio_spawn(struct pt_regs *ctx, const __u64 *registers)
{
    __u64 bottom = ctx->sp - LARGEST_FRAME, header[TOKIO_HEADER_WORDS];
    __u64 top = ctx->sp - ctx->sp % STACK_PAGE +
                pages_in_use(bpf_get_current_task_btf(), ctx->sp) * STACK_PAGE;
    for (int i = 0; i < GENERAL_REGISTERS; i++) {
        __u64 address = registers[i];
        if (address >= LOWEST_HEAP && address % 8 == 0 && (address < bottom || address >= top) &&
            read_words(header, TOKIO_HEADER_WORDS, address) &&
            header[TOKIO_HEADER_STATE] == TOKIO_NEW)
            tokio_emit(ctx, address, header);
    }
}

static __always_inline void tokio_send_transition(struct pt_regs *ctx, __u64 address,
                                                  __u64 new_state, const __u64 *header, __u64 size,
                                                  const __u64 capacity)
{
    struct tokio_record *record = tokio_reserve(ctx, sizeof(*record) + capacity, address, header);
    if (!record)
        return;
    // Older verifiers forget a bound that was checked before a call.
    asm volatile("" : "+r"(size));
    size = size < capacity ? size : capacity;
    if (capacity && bpf_probe_read_user(record + 1, size, (void *)address))
        size = 0;
    record->runtime.size = sizeof(*record) + size;
    record->state = ctx->ax;
    record->new_state = new_state;
    submit(record);
}

static __always_inline void tokio_transition(struct pt_regs *ctx, __u64 address, __u64 new_state,
                                             const __u64 *header, bool copy_future)
{
    __u64 size = 0;
    if (copy_future && !(new_state & (TOKIO_RUNNING | TOKIO_COMPLETE | TOKIO_NOTIFIED)))
        read_words(&size, 1,
                   header[TOKIO_HEADER_VTABLE] + TOKIO_SLOT_TRAILER_OFFSET * sizeof(size));
    if (!size)
        tokio_send_transition(ctx, address, new_state, header, size, 0);
    else if (size <= TOKIO_SMALL_FUTURE)
        tokio_send_transition(ctx, address, new_state, header, size, TOKIO_SMALL_FUTURE);
    else
        tokio_send_transition(ctx, address, new_state, header, size, TOKIO_LARGEST_FUTURE);
}

static __always_inline void tokio_with_stack(struct pt_regs *ctx, __u64 address,
                                             const __u64 *header, const __u32 words)
{
    struct tokio_stack_record *record =
        (void *)tokio_reserve(ctx, sizeof(*record) + words * sizeof(__u64), address, header);
    if (!record)
        return;
    record->sp = ctx->sp;
    record->fp = ctx->bp;
    read_words(record->stack, words, ctx->sp);
    submit(record);
}

// At an await, the thread's own stack is the async stack.
static __always_inline void tokio_landmark(struct pt_regs *ctx, __u64 address, __u64 value,
                                           bool at_await)
{
    const __u64 header[TOKIO_HEADER_WORDS] = {[TOKIO_HEADER_STATE] = value};
    __u32 stack = at_await ? current_stack() : 0;
    struct tokio_record *record = tokio_reserve(ctx, sizeof(*record), address, header);
    if (!record)
        return;
    record->runtime.head.stack = stack;
    submit(record);
}

static __always_inline void tokio_timer(struct pt_regs *ctx, __u64 address, const __u64 *header,
                                        bool padded)
{
    struct tokio_timer_record *record =
        (void *)tokio_reserve(ctx, sizeof(*record), address, header);
    if (!record)
        return;
    record->timer.state = ctx->ax;
    if (padded)
        read_words(record->around, TOKIO_PADDED_TIMER_WORDS, address);
    else
        read_words(record->around, TOKIO_TIMER_WORDS, address - TOKIO_TIMER_WORDS / 2 * 8);
    submit(record);
}

SEC("uprobe")
int on_tokio(struct pt_regs *ctx)
{
    const __u64 timer_about_to_fire = -2;
    __u64 registers[GENERAL_REGISTERS] = {ctx->ax,  ctx->cx,  ctx->dx,  ctx->bx, ctx->sp,  ctx->bp,
                                          ctx->si,  ctx->di,  ctx->r8,  ctx->r9, ctx->r10, ctx->r11,
                                          ctx->r12, ctx->r13, ctx->r14, ctx->r15};
    __u32 cookie = bpf_get_attach_cookie(ctx), probe = TOKIO_PROBE(cookie);
    __u64 address = registers[TOKIO_FIRST(cookie)], value = registers[TOKIO_SECOND(cookie)];
    __u64 header[TOKIO_HEADER_WORDS] = {};
    bool swapped = ctx->flags & ZERO_FLAG;

    if (probe == TOKIO_SPAWN) {
        tokio_spawn(ctx, registers);
        return 0;
    }
    if (probe == TOKIO_WAKE_ROOT) {
        tokio_with_stack(ctx, address, header, TOKIO_WAKE_STACK_WORDS);
        return 0;
    }
    if (probe >= TOKIO_SET_TIMER) {
        tokio_landmark(ctx, address, value, probe == TOKIO_SET_TIMER || probe == TOKIO_CLONE_ROOT);
        return 0;
    }
    read_words(header, TOKIO_HEADER_WORDS, address);
    bool complete = header[TOKIO_HEADER_STATE] & TOKIO_COMPLETE;
    if (probe == TOKIO_TRANSITION && swapped)
        tokio_transition(ctx, address, value, header, cookie & TOKIO_COPY_FUTURE);
    else if (probe == TOKIO_WAKE && !complete)
        tokio_with_stack(ctx, address, header, TOKIO_WAKE_STACK_WORDS);
    else if (probe == TOKIO_TIMER && swapped && value == timer_about_to_fire)
        tokio_timer(ctx, address, header, cookie & TOKIO_PADDED_TIMER);
    else if (probe == TOKIO_GRANT)
        tokio_with_stack(ctx, address, header, TOKIO_GRANT_STACK_WORDS);
    else if (probe == TOKIO_JOIN && complete)
        tokio_emit(ctx, address, header);
    return 0;
}

#endif
