// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What every runtime adapter can use: probes, marks, and a short hold at start-up.
#pragma once

#include "files.bpf.h"
#include "runtime_records.h"
#include "scope.bpf.h"
#include "v8.bpf.h"

// The record for the probe that has just been hit, or NULL. submit() it.
static __always_inline void *reserve_for_probe(struct pt_regs *ctx, __u64 size)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!mark_if_traced(task->pid))
        return NULL;
    struct runtime_record *record = reserve(size, RECORD_RUNTIME, bpf_ktime_get_ns(), (__u64)task);
    if (!record)
        return NULL;
    __u64 cookie = bpf_get_attach_cookie(ctx);
    record->adapter = cookie >> COOKIE_BITS;
    record->cookie = cookie;
    record->size = size;
    return record;
}

#ifdef __TARGET_ARCH_x86
#define PROBE_ARG0(frame) ((frame)->di)
#define PROBE_ARG1(frame) ((frame)->si)
#define PROBE_ARG2(frame) ((frame)->dx)
#define PROBE_ARG3(frame) ((frame)->cx)
#define PROBE_RESULT(frame) ((frame)->ax)
#else
#define PROBE_ARG0(frame) ((frame)->regs[0])
#define PROBE_ARG1(frame) ((frame)->regs[1])
#define PROBE_ARG2(frame) ((frame)->regs[2])
#define PROBE_ARG3(frame) ((frame)->regs[3])
#define PROBE_RESULT(frame) ((frame)->regs[0])
#endif

SEC("uprobe")
int on_probe(struct pt_regs *ctx)
{
    struct probe_record *record = reserve_for_probe(ctx, sizeof(*record));
    if (!record)
        return 0;
    record->arguments[0] = PROBE_ARG0(ctx);
    record->arguments[1] = PROBE_ARG1(ctx);
    record->arguments[2] = PROBE_ARG2(ctx);
    record->arguments[3] = PROBE_ARG3(ctx);
    record->result = PROBE_RESULT(ctx);
    record->sp = ctx->sp;
    submit(record);
    return 0;
}

struct marks_reader {
    __u64 buffer, taken, taken_ns;
    __u32 adapter;
    __u32 busy;            // a sample can interrupt a collection
    __u64 has_transferred; // since it last polled
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, struct marks_reader);
} marks_readers SEC(".maps");

// The length is bounded again, since Linux 6.1 forgets the bound of a value that was spilled.
#define SEND_MARKS(capacity)                                                  \
    if (length <= (capacity)) {                                               \
        record = bpf_ringbuf_reserve(&ring, sizeof(*record) + (capacity), 0); \
        if (!record)                                                          \
            return false;                                                     \
        asm volatile("" : "+r"(length));                                      \
        length = length < (capacity) ? length : (capacity);                   \
        failed = bpf_probe_read_user(record + 1, length, (void *)from);       \
        goto copied;                                                          \
    }

static __always_inline bool send_marks(const struct marks_reader *reader, __u64 from, __u64 length,
                                       __u64 ts)
{
    struct runtime_record *record;
    long failed;
    SEND_MARKS(256)
    SEND_MARKS(2048)
    SEND_MARKS(MARKS_CAPACITY)
    return false;
copied:
    fill_head(&record->head, RECORD_RUNTIME, ts, bpf_get_current_task());
    record->adapter = reader->adapter;
    record->cookie = COOKIE_MARKS;
    record->size = sizeof(*record) + (failed ? 0 : length);
    submit(record);
    return !failed;
}

// Takes the current thread's new marks. With `last_chance`, those that do not fit are lost.
__noinline int collect_marks(int last_chance)
{
    __u64 thread = bpf_get_current_task(), ts = bpf_ktime_get_ns();
    struct marks_reader *reader = bpf_map_lookup_elem(&marks_readers, &thread);
    struct marks_buffer buffer = {};
    if (!reader || *(volatile __u32 *)&reader->busy)
        return 0;
    *(volatile __u32 *)&reader->busy = true;
    bpf_probe_read_user(&buffer, sizeof(buffer), (void *)reader->buffer);
    if (buffer.magic == MARKS_MAGIC && buffer.total > reader->taken) {
        __u64 first = reader->taken > buffer.base ? reader->taken : buffer.base;
        __u64 from = reader->buffer + sizeof(buffer) + first - buffer.base;
        bool sent = send_marks(reader, from, buffer.total - first, ts);
        if (!sent && last_chance) {
            count_loss(reader->taken_ns);
            count_loss(ts);
        }
        if (sent || last_chance) {
            reader->taken = buffer.total;
            reader->taken_ns = ts;
        }
    }
    *(volatile __u32 *)&reader->busy = false;
    return 0;
}

static __always_inline void collect_any_marks(const __u8 *mark, bool last_chance)
{
    if (*mark & MARK_WRITES_MARKS)
        collect_marks(last_chance);
}

static __always_inline void register_marks(__u8 *mark, __u32 adapter, __u64 buffer, bool is_new)
{
    __u64 thread = bpf_get_current_task();
    struct marks_reader *known = bpf_map_lookup_elem(&marks_readers, &thread);
    if (is_new || !known || known->buffer != buffer || !(*mark & MARK_WRITES_MARKS)) {
        struct marks_reader reader = {
            .buffer = buffer, .taken_ns = bpf_ktime_get_ns(), .adapter = adapter};
        bpf_map_update_elem(&marks_readers, &thread, &reader, 0);
        *mark |= MARK_WRITES_MARKS;
    }
    collect_marks(true);
}

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (void *)address);
    return word;
}

// Returns whether V8's frames are to be listed instead.
__noinline int list_frames(void)
{
    __u64 thread = bpf_get_current_task();
    struct marks_reader *reader = bpf_map_lookup_elem(&marks_readers, &thread);
    struct marks_buffer buffer = {};
    if (!reader || bpf_probe_read_user(&buffer, sizeof(buffer), (void *)reader->buffer) ||
        buffer.magic != MARKS_MAGIC || !buffer.frames.root)
        return 0;
    if (reader->adapter == ADAPTER_NODE)
        return true;
    const struct frame_layout *layout = &buffer.frames;
    __u64 frame = word_at(layout->root);
    if (layout->first >= 0)
        frame = word_at(frame + layout->first);
    struct frames_record *record =
        frame ? reserve(sizeof(*record), RECORD_RUNTIME, bpf_ktime_get_ns(), thread) : NULL;
    if (!record)
        return 0;
    int count = 0;
    for (; count < MAX_LISTED_FRAMES && frame; count++) {
        __u64 code = word_at(frame + layout->code) & ~3ULL; // it may be tagged
        record->frames[count] = (struct listed_frame){code, word_at(frame + layout->position),
                                                      word_at(code + layout->identity)};
        frame = word_at(frame + layout->caller);
    }
    record->runtime.adapter = reader->adapter;
    record->runtime.cookie = COOKIE_FRAMES;
    record->runtime.size = sizeof(record->runtime) + count * sizeof(struct listed_frame);
    submit(record);
    return 0;
}

// The thread is about to sleep, or is being sampled.
static __always_inline void look_at_module(const __u8 *mark)
{
    if (!(*mark & MARK_WRITES_MARKS))
        return;
    collect_marks(false);
    if (list_frames())
        list_v8_frames();
}

// An event loop may read and write in code that its module cannot hook.
static __always_inline void note_loop_call(__u32 cookie)
{
    bool transfers = cookie != COOKIE_POLLS;
    __u64 thread = bpf_get_current_task();
    struct marks_reader *reader = bpf_map_lookup_elem(&marks_readers, &thread);
    if (!reader || !(transfers || reader->has_transferred) || reader->adapter == ADAPTER_ERLANG ||
        (cookie == COOKIE_WRITES && reader->adapter != ADAPTER_ASYNCIO))
        return;
    reader->has_transferred = transfers;
    struct runtime_record *record =
        reserve(sizeof(*record), RECORD_RUNTIME, bpf_ktime_get_ns(), thread);
    if (!record)
        return;
    record->adapter = reader->adapter;
    record->cookie = cookie;
    record->size = sizeof(*record);
    submit(record);
}

// Probes go on after exec, and a program could have spawned its tasks by then. So its first
// system calls are each delayed a little, until the collector has looked at it. Unlike a stop
// signal, this is invisible to its parent and ends when the collector does.
enum { HOLD_SLICE_NS = 4000000, HOLD_LIMIT_NS = 250000000, HOLD_SPINS = 64 };
enum { FIRST_ORDINARY_PRIORITY = 100 };

SHARED_ARRAY(hold_starts, struct hold_start, HOLD_SLOTS);
SHARED_ARRAY(released, __u64, RELEASE_SLOTS);
SHARED_ARRAY(held_ns, __u64, 1);

static __always_inline bool is_released(__u64 key)
{
    __u64 *slot = element(&released, key % RELEASE_SLOTS);
    return !slot || *(volatile __u64 *)slot == key;
}

// Three levels, because the verifier walks every turn of a loop but each function only once.
#define SPIN(name, step)                          \
    __noinline int name(__u64 image, __u64 until) \
    {                                             \
        for (int i = 0; i < HOLD_SPINS; i++)      \
            if (step)                             \
                return true;                      \
        return false;                             \
    }
SPIN(spin_briefly, is_released(image) || bpf_ktime_get_ns() > until)
SPIN(spin_longer, spin_briefly(image, until))
SPIN(spin, spin_longer(image, until))

// Rust's start-up code first polls the three standard descriptors. Go's asks which CPUs it may use,
// with room for far more than the C library ever asks about.
static __always_inline bool starts_runtime(struct pt_regs *regs, enum call_class class)
{
#ifdef __TARGET_ARCH_x86
    enum { GET_AFFINITY = 204, GO_AFFINITY_BYTES = 8192 };
    if (CALL_NUMBER(regs) == GET_AFFINITY && CALL_ARG1(regs) == GO_AFFINITY_BYTES)
        return true;
#endif
    return class == CALL_POLL && CALL_ARG1(regs) == 3;
}

static __always_inline void begin_hold(__u8 *mark)
{
    *mark = (*mark & ~MARK_UNEXAMINED) | MARK_HELD;
    struct record *nudge = reserve(sizeof(*nudge), RECORD_NUDGE, bpf_ktime_get_ns(), 0);
    if (nudge)
        submit_urgently(nudge);
}

// No runtime has a task within its first calls. Nor does main() begin within a few of the loader's
// after its last library, leaving out the searches for files.
static __always_inline void count_held_call(struct hold_start *held, struct pt_regs *regs,
                                            enum call_class class)
{
    enum { RUNTIME_CALLS = 20, LOADER_CALLS = 12, EXECUTABLE = 4 };
    if (!held->is_in_runtime) {
        held->is_in_runtime = starts_runtime(regs, class);
        if (held->is_in_runtime || (class == CALL_MMAP && CALL_ARG2(regs) & EXECUTABLE))
            held->calls = 0;
        else if (class == CALL_PATH0 || class == CALL_PATH1)
            return;
    }
    if (++held->calls > (held->is_in_runtime ? RUNTIME_CALLS : LOADER_CALLS))
        held->is_late = true;
}

static __always_inline void hold(struct task_struct *task, __u8 *mark, struct pt_regs *regs,
                                 enum call_class class)
{
    if (*mark & MARK_UNEXAMINED &&
        (settings.has_spans || settings.has_delays || starts_runtime(regs, class)))
        begin_hold(mark);
    if (!(*mark & MARK_HELD))
        return;
    __u64 start = bpf_ktime_get_ns(), image = image_of(task), *total = element(&held_ns, 0);
    if (*mark & MARK_WRITES_MARKS)
        image = ~image;
    struct hold_start *first = element(&hold_starts, (__u32)task->pid % HOLD_SLOTS);
    if (first && first->image != image)
        *first = (struct hold_start){image, start};
    if (!first || !total || is_released(image) || start - first->ts > HOLD_LIMIT_NS) {
        if (first && !is_released(image))
            first->is_late = true;
        *mark &= ~MARK_HELD;
        return;
    }
    count_held_call(first, regs, class);
    first->cpu = bpf_get_smp_processor_id();
    first->spins_until = task->prio < FIRST_ORDINARY_PRIORITY ? 0 : start + HOLD_SLICE_NS;
    spin(image, start + HOLD_SLICE_NS);
    __sync_fetch_and_add(total, bpf_ktime_get_ns() - start);
}

static __always_inline void on_runtime_exec(__u8 *mark, __u64 program_key)
{
    *mark &= ~(MARK_WRITES_MARKS | MARK_UNEXAMINED | MARK_HELD);
    if (!is_released(program_key))
        *mark |= MARK_UNEXAMINED;
}

// A runtime may read such a file at any moment, as an allocator does its settings in /proc.
static __always_inline bool is_regular(struct task_struct *task, __u32 descriptor)
{
    struct file *file = (struct file *)file_at(task, descriptor);
    return (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFREG;
}

// Returns whether the call was only a module's signal.
static __always_inline bool on_runtime_call(struct task_struct *task, __u8 *mark,
                                            struct pt_regs *regs, enum call_class class)
{
    __u32 adapter = CALL_ARG0(regs) - MARKS_DESCRIPTOR;
    if (*mark & (MARK_UNEXAMINED | MARK_HELD))
        hold(task, mark, regs, class);
    if (class == CALL_EXIT_GROUP || class == CALL_PATH0) // execve is one
        collect_any_marks(mark, class == CALL_EXIT_GROUP);
    if (*mark & MARK_WRITES_MARKS && class == CALL_EPOLL)
        note_loop_call(COOKIE_POLLS);
    else if (*mark & MARK_WRITES_MARKS && is_read(class) && !is_regular(task, CALL_ARG0(regs)))
        note_loop_call(COOKIE_READS);
    else if (*mark & MARK_WRITES_MARKS && is_write(class) && adapter >= ADAPTER_LIMIT)
        note_loop_call(COOKIE_WRITES);
    if (class != CALL_WRITE || adapter >= ADAPTER_LIMIT)
        return false;
    register_marks(mark, adapter, CALL_ARG1(regs), !CALL_ARG2(regs));
    if (adapter == ADAPTER_NODE && !CALL_ARG2(regs))
        begin_hold(mark);
    return true;
}
