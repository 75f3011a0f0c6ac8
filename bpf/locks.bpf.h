// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Futexes, and waits for the kernel's own locks.
//
// The contention tracepoints fire inside every spinlock, the ring's own included. So their programs
// take no lock at all: they use arrays, and a queue of their own.
#pragma once

#include "context.bpf.h"
#include "lock_records.h"
#include "scope.bpf.h"

enum { FUTEX_WAIT = 0, FUTEX_WAIT_BITSET = 9, FUTEX_COMMAND = 0x7f };

static __always_inline void emit_futex(struct task_struct *task, __u8 *mark, __u64 ts)
{
    struct pt_regs *regs = user_registers(task);
    struct futex_record *record = reserve(sizeof(*record), RECORD_FUTEX, ts, (__u64)task);
    if (!record)
        return;
    struct futex_view *view = &record->view;
    __u64 futex = CALL_ARG0(regs);
    bpf_probe_read_user(view->words, sizeof(view->words), (void *)futex);
    bpf_probe_read_user(&view->parking_key, sizeof(view->parking_key),
                        (void *)(futex - PARKING_KEY_DISTANCE));
    view->expected = CALL_ARG2(regs);
    view->is_retry = *mark & MARK_SLEPT_ON_FUTEX;
    *mark |= MARK_SLEPT_ON_FUTEX;
    submit(record);
}

static __always_inline void note_call_after_futex(__u8 *mark, struct pt_regs *regs,
                                                  enum call_class class)
{
    __u32 command = CALL_ARG1(regs) & FUTEX_COMMAND;
    if (*mark & MARK_SLEPT_ON_FUTEX &&
        (class != CALL_FUTEX || (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET)))
        *mark &= ~MARK_SLEPT_ON_FUTEX;
}

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct mutex {
    struct {
        __s64 counter;
    } owner;
};
struct rw_semaphore {
    struct {
        __s64 counter;
    } owner;
};
struct spinlock {
    int unread;
};
struct mm_struct___locks {
    struct rw_semaphore mmap_lock;
};
struct sighand_struct {
    struct spinlock siglock;
};
struct task_struct___locks {
    struct sighand_struct *sighand;
};
struct bpf_ringbuf_map {
    struct bpf_ringbuf *rb;
};
#pragma clang attribute pop

enum { OWNER_FLAGS = 7, OWNED_BY_READERS = 1 };
// A wait for a read-write spinlock can have one for a plain spinlock inside it.
enum { PLAIN_SPIN, READ_WRITE_SPIN, SPIN_SLOTS };

SHARED_ARRAY(lock_sleepers, struct contention, SLEEPER_SLOTS);
SHARED_ARRAY(lock_entries, struct queued_contention, QUEUED_CONTENTIONS);
SHARED_ARRAY(lock_queue, struct contention_queue, 1);

// A thread that spins on a spinlock cannot leave its CPU.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SPIN_SLOTS);
    __type(key, __u32);
    __type(value, struct contention);
} lock_spinners SEC(".maps");

static __always_inline __u64 owner_of(__u64 lock, __u32 flags)
{
    __u64 owner = 0;
    if (flags & CONTENTION_MUTEX && bpf_core_field_exists(struct mutex, owner))
        return BPF_CORE_READ((struct mutex *)lock, owner.counter) & ~OWNER_FLAGS;
    if ((flags == CONTENTION_READ || flags == CONTENTION_WRITE) &&
        bpf_core_field_exists(struct rw_semaphore, owner))
        owner = BPF_CORE_READ((struct rw_semaphore *)lock, owner.counter);
    return owner & OWNED_BY_READERS ? 0 : owner & ~OWNER_FLAGS;
}

static __always_inline enum known_lock known_as(struct task_struct *task, __u64 lock)
{
    __u64 memory = (__u64)BPF_CORE_READ(task, mm);
    __u64 handlers = (__u64)BPF_CORE_READ((struct task_struct___locks *)task, sighand);
    if (lock == memory + bpf_core_field_offset(struct mm_struct___locks, mmap_lock))
        return KNOWN_MMAP_LOCK;
    return lock == handlers + bpf_core_field_offset(struct sighand_struct, siglock) ? KNOWN_SIGLOCK
                                                                                    : KNOWN_NONE;
}

static __always_inline bool is_in_own_ring(__u64 lock)
{
    struct bpf_ringbuf_map *map = (struct bpf_ringbuf_map *)address_of(&ring);
    return lock - (__u64)BPF_CORE_READ(map, rb) < STACK_PAGE;
}

static __always_inline void count_lost_contention(void)
{
    struct contention_queue *queue = element(&lock_queue, 0);
    if (queue)
        __sync_fetch_and_add(&queue->lost, 1);
}

SEC("tp_btf/contention_begin")
int on_contention_begin(__u64 *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cpu_context *cpu = this_cpu();
    // What an interrupt waits for is not the thread's doing.
    if (!mark_if_traced(task->pid) || !cpu || cpu->nesting)
        return 0;
    __u64 lock = address_of((void *)ctx[0]), thread = bpf_get_current_task();
    __u32 flags = ctx[1];
    bool spins = flags & CONTENTION_SPIN && !(flags & CONTENTION_MUTEX);
    struct contention *slot =
        spins ? element(&lock_spinners, flags == CONTENTION_SPIN ? PLAIN_SPIN : READ_WRITE_SPIN)
              : element(&lock_sleepers, (__u32)task->pid % SLEEPER_SLOTS);
    if (!slot || is_in_own_ring(lock))
        return 0;
    // A mutex begins again each time that it goes from spinning to sleeping, or back.
    if (!spins && slot->lock && (slot->thread != thread || slot->lock == lock)) {
        if (slot->thread != thread)
            count_lost_contention();
        return 0;
    }
    slot->thread = thread;
    slot->flags = flags;
    slot->owner = owner_of(lock, flags);
    slot->known = known_as(task, lock);
    // Now, since later it would be at the cost of everyone behind this thread.
    bpf_get_stack(ctx, slot->stack, sizeof(slot->stack), 0);
    slot->start_ns = bpf_ktime_get_ns();
    slot->lock = lock;
    return 0;
}

static __always_inline bool is_waiting_in(const struct contention *slot, __u64 lock)
{
    return slot && slot->lock == lock && slot->thread == bpf_get_current_task();
}

// Racing CPUs can pass the limit by one entry each, so it leaves them room.
static __always_inline void enqueue(const struct contention *contention)
{
    struct contention_queue *queue = element(&lock_queue, 0);
    if (!queue || queue->head - queue->tail > QUEUED_CONTENTIONS - MAX_CPUS) {
        count_lost_contention();
        return;
    }
    __u64 place = __sync_fetch_and_add(&queue->head, 1);
    struct queued_contention *entry = element(&lock_entries, place % QUEUED_CONTENTIONS);
    if (!entry)
        return;
    entry->contention = *contention;
    __sync_lock_test_and_set(&entry->ticket, place + 1);
}

SEC("tp_btf/contention_end")
int on_contention_end(__u64 *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!mark_if_traced(task->pid))
        return 0;
    __u64 lock = address_of((void *)ctx[0]);
    struct contention *slot = element(&lock_spinners, PLAIN_SPIN);
    if (!is_waiting_in(slot, lock))
        slot = element(&lock_spinners, READ_WRITE_SPIN);
    if (!is_waiting_in(slot, lock))
        slot = element(&lock_sleepers, (__u32)task->pid % SLEEPER_SLOTS);
    if (!is_waiting_in(slot, lock))
        return 0;
    slot->end_ns = bpf_ktime_get_ns();
    slot->result = (int)ctx[1];
    enqueue(slot);
    slot->lock = 0;
    return 0;
}
