// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Lists the JavaScript frames of a thread that runs V8.
//
// V8's frames are linked by frame pointers. Below that pointer is either a small even number, the
// frame's type, or a context, a function and a count of arguments. The garbage collector moves
// functions often, so what identifies their code is read here and now.
#pragma once

#include "runtime_records.h"
#include "scope.bpf.h"

enum { V8_ENTRY = 2, V8_CONSTRUCT_ENTRY = 4, V8_TYPE_LIMIT = 128, V8_MAX_ARGUMENTS = 1 << 16 };
enum { V8_MAX_NATIVE_FRAMES = 40, V8_MAX_FRAMES = 48, V8_MAX_FRAME_SIZE = 1 << 17 };
// Short enough that no whole stale stack could lie in it.
enum { V8_SEARCHED_WORDS = 8, V8_SEARCHED_BLOCKS = 48, V8_MAX_EXIT_FRAME = 512 };

struct v8_frame {
    __u64 argument_count, function, context, caller;
};

static __always_inline bool read_v8_frame(struct v8_frame *frame, __u64 fp)
{
    return !bpf_probe_read_user(frame, sizeof(*frame),
                                (void *)(fp - __builtin_offsetof(struct v8_frame, caller)));
}

static __always_inline bool is_above(__u64 fp, __u64 inner)
{
    return fp - inner - 1 < V8_MAX_FRAME_SIZE && fp % 8 == 0;
}

static __always_inline bool is_v8_type(__u64 word)
{
    return word && word < V8_TYPE_LIMIT && word % 2 == 0;
}

enum v8_step { V8_FOREIGN, V8_TYPED, V8_FUNCTION, V8_ENTERED };

// Moves `*fp` to the caller, and says what kind of frame it left.
__noinline int v8_step(__u64 *fp, struct listed_frame *listed)
{
    struct v8_frame frame = {};
    if (!fp || !listed || !read_v8_frame(&frame, *fp))
        return V8_FOREIGN;
    if (frame.context == V8_ENTRY || frame.context == V8_CONSTRUCT_ENTRY)
        return V8_ENTERED;
    if (!is_above(frame.caller, *fp))
        return V8_FOREIGN;
    *fp = frame.caller;
    if (is_v8_type(frame.context))
        return V8_TYPED;
    if (!(frame.context & frame.function & 1) || frame.argument_count >= V8_MAX_ARGUMENTS)
        return V8_FOREIGN;
    bpf_probe_read_user(listed, 2 * sizeof(__u64),
                        (void *)(frame.function - 1 + V8_FIRST_CANDIDATE));
    return V8_FUNCTION;
}

// Whether every frame from here to where native code called V8 is V8's, with a function among them.
__noinline int is_v8_stack(__u64 fp)
{
    struct listed_frame unused = {};
    int step = V8_TYPED;
    for (int i = 0; i < V8_MAX_FRAMES && step == V8_TYPED; i++)
        step = v8_step(&fp, &unused);
    if (step != V8_FUNCTION)
        return false;
    for (int i = 0; i < V8_MAX_FRAMES; i++) {
        step = v8_step(&fp, &unused);
        if (step == V8_FOREIGN || step == V8_ENTERED)
            return step == V8_ENTERED;
    }
    return true;
}

// Where V8 calls native code, it leaves a frame that holds its own stack pointer.
// Returns the index of such a frame among the words after `start`, or 0.
__noinline int find_v8_exit(__u64 start)
{
    __u64 words[V8_SEARCHED_WORDS] = {};
    bpf_probe_read_user(words, sizeof(words), (void *)start);
    for (int i = 0; i < V8_SEARCHED_WORDS; i++) {
        __u64 fp = start + (i + 2) * sizeof(__u64);
        if (fp - words[i] < V8_MAX_EXIT_FRAME && is_v8_stack(fp))
            return i + 2;
    }
    return 0;
}

static __always_inline __u64 innermost_v8_frame(__u64 fp, __u64 sp)
{
    struct v8_frame frame = {};
    __u64 inner = sp - 1;
    for (int i = 0; i < V8_MAX_NATIVE_FRAMES && is_above(fp, inner); i++) {
        // A frame that is still being built holds what an earlier one left there.
        if (fp >= sp + 3 * sizeof(__u64) && is_v8_stack(fp))
            return fp;
        read_v8_frame(&frame, fp);
        inner = fp;
        fp = frame.caller;
    }
    // Native code need not keep the frame pointer.
    for (int i = 0; i < V8_SEARCHED_BLOCKS; i++) {
        __u64 start = sp + i * V8_SEARCHED_WORDS * sizeof(__u64);
        int index = find_v8_exit(start);
        if (index)
            return start + index * sizeof(__u64);
    }
    return 0;
}

__noinline int list_v8_frames(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct pt_regs *regs = user_registers(task);
    __u64 fp = innermost_v8_frame(USER_FRAME(regs), regs->sp);
    struct frames_record *record =
        fp ? reserve(sizeof(*record), RECORD_RUNTIME, bpf_ktime_get_ns(), (__u64)task) : NULL;
    if (!record)
        return 0;
    // A frame with no function is listed too, as zeros, which keeps the loop simple to verify.
    int count = 0;
    for (; count < MAX_LISTED_FRAMES; count++) {
        struct listed_frame listed = {};
        int step = v8_step(&fp, &listed);
        if (step == V8_FOREIGN || step == V8_ENTERED)
            break;
        record->frames[count] = listed;
    }
    record->runtime.adapter = ADAPTER_NODE;
    record->runtime.cookie = COOKIE_FRAMES;
    record->runtime.size = sizeof(record->runtime) + count * sizeof(struct listed_frame);
    submit(record);
    return 0;
}
