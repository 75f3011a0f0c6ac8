/* SPDX-License-Identifier: MIT
 *
 * Shows the tasks of a hand-written event loop or coroutine library to whywait.
 *
 * There is nothing to link. Each call is one no-op instruction, on which `whywait record` puts a
 * probe. Define WHYWAIT_DISABLE, or build for anything but Linux on x86-64 or arm64, and the calls
 * vanish. It is C89 with GNU extensions, and C++.
 *
 * A task is known by any address that is its own until whywait_task_end().
 */
#ifndef WHYWAIT_H
#define WHYWAIT_H

#if !defined(WHYWAIT_DISABLE) && defined(__linux__) && defined(__GNUC__) && defined(__LP64__) && \
    (defined(__x86_64__) || defined(__aarch64__))

#ifdef __x86_64__
#define WHYWAIT_REGISTER_(n, x86, arm) register unsigned long whywait_##n __asm__(x86)
#else
#define WHYWAIT_REGISTER_(n, x86, arm) register unsigned long whywait_##n __asm__(arm)
#endif

/* The note holds the instruction's address and its kind. It is not loaded, and strip keeps it. */
#define WHYWAIT_NOTE_(kind)                       \
    "990: nop\n"                                  \
    ".pushsection .note.whywait,\"?\",\"note\"\n" \
    ".balign 4\n"                                 \
    ".4byte 8, 12, 1\n"                           \
    ".asciz \"whywait\"\n"                        \
    ".8byte 990b\n"                               \
    ".4byte " #kind "\n"                          \
    ".popsection\n"

#define WHYWAIT_PROBE_(kind, id, first, second)                               \
    do {                                                                      \
        WHYWAIT_REGISTER_(0, "rdi", "x0") = (unsigned long)(id);              \
        WHYWAIT_REGISTER_(1, "rsi", "x1") = (unsigned long)(first);           \
        WHYWAIT_REGISTER_(2, "rdx", "x2") = (unsigned long)(second);          \
        __asm__ __volatile__(WHYWAIT_NOTE_(kind)                              \
                             :                                                \
                             : "r"(whywait_0), "r"(whywait_1), "r"(whywait_2) \
                             : "memory");                                     \
    } while (0)

#define WHYWAIT_INLINE_ static __inline__ __attribute__((always_inline, unused))

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* Under `whywait record`, and only there, waits up to half a second for the probes to go on. */
static __attribute__((constructor, unused)) void whywait_await_probes_(void)
{
    const char *recorder = getenv("WHYWAIT_RECORDER");
    const volatile unsigned char *site;
    int saved_errno = errno, tries = 500;
    if (!recorder)
        return;
#ifdef __x86_64__
    __asm__ __volatile__(WHYWAIT_NOTE_(0) "lea 990b(%%rip), %0" : "=r"(site));
    while (*site == 0x90 && tries-- && access(recorder, F_OK) == 0)
#else
    __asm__ __volatile__(WHYWAIT_NOTE_(0) "adr %0, 990b" : "=r"(site));
    while (*site == 0x1f && tries-- && access(recorder, F_OK) == 0)
#endif
        poll(0, 0, 1);
    errno = saved_errno;
}

#else

#define WHYWAIT_PROBE_(kind, id, first, second) ((void)(id), (void)(first), (void)(second))
#if defined(__cplusplus) || (defined(__STDC_VERSION__) && __STDC_VERSION__ >= 199901L)
#define WHYWAIT_INLINE_ static inline
#else
#define WHYWAIT_INLINE_ static
#endif

#endif

/* What a task is suspended for. It decides how the critical path treats whoever wakes the task. */
enum whywait_reason {
    WHYWAIT_RESULT, /* Something that its waker produces: the path follows the waker's history. */
    WHYWAIT_LOCK,   /* Something that its waker holds: the path visits it only during the wait. */
    WHYWAIT_TASK,   /* The end of another task. */
    WHYWAIT_YIELD   /* Nothing: it stays ready, and needs no wakeup. */
};

/* A new task, ready to run. The first 63 bytes of `name` are copied. */
WHYWAIT_INLINE_ void whywait_task_spawn(const void *task, const char *name)
{
    WHYWAIT_PROBE_(1, task, name, 0);
}

/* This thread begins to run the task, until it suspends or ends. Runs may nest. */
WHYWAIT_INLINE_ void whywait_task_run(const void *task)
{
    WHYWAIT_PROBE_(2, task, 0, 0);
}

/* `object` is the address of the lock or queue that it waits on, or null. */
WHYWAIT_INLINE_ void whywait_task_suspend(const void *task, enum whywait_reason reason,
                                          const void *object)
{
    WHYWAIT_PROBE_(3, task, reason, object);
}

/* The task that this thread is running, or else the thread, has made `task` ready. */
WHYWAIT_INLINE_ void whywait_task_wake(const void *task)
{
    WHYWAIT_PROBE_(4, task, 0, 0);
}

/* The loop makes the task ready because of a timer that was due at `due_ns` on CLOCK_MONOTONIC.
 * Give 0 if that is not known; time spent overdue then counts as the timer's. */
WHYWAIT_INLINE_ void whywait_task_wake_timer(const void *task, unsigned long due_ns)
{
    WHYWAIT_PROBE_(5, task, due_ns, 0);
}

/* The loop makes the task ready because of a descriptor. Call it, and whywait_task_run(), before
 * reading: the task's first read shows who the sender was. */
WHYWAIT_INLINE_ void whywait_task_wake_io(const void *task)
{
    WHYWAIT_PROBE_(6, task, 0, 0);
}

/* Call it after waking whoever waits for the task. */
WHYWAIT_INLINE_ void whywait_task_end(const void *task)
{
    WHYWAIT_PROBE_(7, task, 0, 0);
}

/* The running task, or else this thread, takes the result of a task that has ended. Call it
 * whether or not there was a wait, and before the address is used again: it gives early tasks their
 * slack, and leads the path from a thread into the task that it ran its loop for. */
WHYWAIT_INLINE_ void whywait_task_join(const void *ended)
{
    WHYWAIT_PROBE_(8, ended, 0, 0);
}

/* A request, known by any address that is its own until it ends. */
WHYWAIT_INLINE_ void whywait_request_begin(const void *request, const char *name)
{
    WHYWAIT_PROBE_(9, request, name, 0);
}

WHYWAIT_INLINE_ void whywait_request_end(const void *request)
{
    WHYWAIT_PROBE_(10, request, 0, 0);
}

#endif
