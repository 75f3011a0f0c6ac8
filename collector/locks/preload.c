// The library that `--locks all` preloads. It counts and times pthread acquisitions, and passes
// every call on. With no recorder it only passes them on.
//
// It is linked against no libc, so that it loads beside whichever one the program has.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/locks/counters.h"

#pragma weak dlvsym
#define HOT static inline __attribute__((always_inline))
#define PER_THREAD static __thread __attribute__((tls_model("initial-exec")))

enum { MOST_PROBES = 64, MOST_READ_HOLDS = 8, PAGE = 4096 };

// clang-format off
#define FUNCTIONS(X)                                                                     \
    X(mutex_lock) X(mutex_trylock) X(mutex_timedlock) X(mutex_clocklock) X(mutex_unlock) \
    X(rwlock_rdlock) X(rwlock_tryrdlock) X(rwlock_timedrdlock) X(rwlock_clockrdlock)     \
    X(rwlock_wrlock) X(rwlock_trywrlock) X(rwlock_timedwrlock) X(rwlock_clockwrlock)     \
    X(rwlock_unlock) X(cond_wait) X(cond_timedwait) X(cond_clockwait)
// clang-format on

static struct {
#define DECLARE(name) __typeof__(pthread_##name) *(name);
    FUNCTIONS(DECLARE)
} next;

static struct counters *shared;
static uint32_t *own_process; // in a page that fork wipes; NULL if nothing is counted
static uint32_t thread_count;
static bool started;

PER_THREAD bool starting;
PER_THREAD uint32_t own_thread;
PER_THREAD struct read_hold {
    struct counter *counter;
    uint64_t since;
} read_holds[MOST_READ_HOLDS];

static void *find_next(const char *name, bool is_of_condition)
{
#ifdef __x86_64__
    // Older glibcs would answer dlsym with the condition variables of 2002.
    void *found = is_of_condition && dlvsym ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : NULL;
    if (found)
        return found;
#else
    (void)is_of_condition;
#endif
    return dlsym(RTLD_NEXT, name);
}

static __attribute__((noinline)) uint32_t enrol_process(void)
{
    if (shared->process_count >= MAX_COUNTED_PROCESSES - 1) {
        shared->overflowed = true;
        return 0;
    }
    uint32_t index = __atomic_add_fetch(&shared->process_count, 1, __ATOMIC_RELAXED), none = 0;
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    shared->processes[index % MAX_COUNTED_PROCESSES] = (struct counted_process){
        now.tv_sec * UINT64_C(1000000000) + now.tv_nsec, syscall(SYS_getpid)};
    __atomic_compare_exchange_n(own_process, &none, index, false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
    return *own_process;
}

static uint64_t take_number(const char **text)
{
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (uint64_t)(**text - '0');
    *text += **text == ':';
    return number;
}

// Plain system calls, since a sanitizer's wrappers may not be ready yet.
static void attach(void)
{
    const char *text = getenv(COUNTERS_VARIABLE);
    if (!text || shared)
        return;
    uint64_t id = take_number(&text), token = take_number(&text);
    struct shmid_ds segment;
    if (syscall(SYS_shmctl, id, IPC_STAT, &segment) < 0 || segment.shm_segsz != sizeof(*shared))
        return;
    struct counters *counters = (void *)syscall(SYS_shmat, id, NULL, 0);
    if (counters == MAP_FAILED)
        return;
    void *page = (void *)syscall(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (counters->token != token || page == MAP_FAILED ||
        syscall(SYS_madvise, page, PAGE, MADV_WIPEONFORK) < 0) {
        syscall(SYS_shmdt, counters);
        return;
    }
    syscall(SYS_madvise, counters, sizeof(*counters), MADV_DONTDUMP);
    shared = counters;
    own_process = page;
    enrol_process();
}

// Another library's constructor may take a lock before this one's has run.
static __attribute__((constructor, noinline)) void start(void)
{
    int saved_errno = errno;
    starting = true;
#define FIND(name)                                                                   \
    next.name = find_next("pthread_" #name, &next.name == (void *)&next.cond_wait || \
                                                &next.name == (void *)&next.cond_timedwait);
    FUNCTIONS(FIND)
    attach();
    starting = false;
    started = true;
    errno = saved_errno;
}

static __attribute__((noinline)) uint32_t add_counter(uint32_t *slot, struct counter counter)
{
    uint32_t index = MAX_COUNTERS, none = 0;
    if (shared->counter_count < MAX_COUNTERS)
        index = __atomic_add_fetch(&shared->counter_count, 1, __ATOMIC_RELAXED);
    if (index >= MAX_COUNTERS)
        return 0;
    shared->counters[index] = counter;
    return __atomic_compare_exchange_n(slot, &none, index, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE)
               ? index
               : none;
}

// With a `caller`, a lock that has no counter gets one. NULL if it is not counted.
HOT struct counter *counter_of(const void *lock, const void *caller, bool is_rwlock)
{
    uint32_t process = !own_process ? 0 : *own_process ?: enrol_process();
    if (!process)
        return NULL;
    uint64_t address = (uintptr_t)lock;
    uint64_t hash =
        (address + ((uint64_t)process << 40)) * 0x9e3779b97f4a7c15U >> (64 - COUNTER_SLOT_BITS);
    for (unsigned probe = 0; probe < MOST_PROBES; probe++) {
        uint32_t *slot = &shared->slots[(hash + probe) % (1U << COUNTER_SLOT_BITS)];
        uint32_t index = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
        if (!index && caller)
            index = add_counter(slot, (struct counter){.address = address,
                                                       .caller = (uintptr_t)caller,
                                                       .process = process,
                                                       .is_rwlock = is_rwlock});
        if (!index)
            break;
        struct counter *counter = &shared->counters[index % MAX_COUNTERS];
        if (counter->address == address && counter->process == process)
            return counter;
    }
    if (caller)
        shared->overflowed = true;
    return NULL;
}

HOT uint64_t ticks_since(uint64_t since)
{
    uint64_t now = read_ticks();
    return now > since ? now - since : 0;
}

HOT void begin_hold(struct counter *counter)
{
    if (!own_thread)
        own_thread = __atomic_add_fetch(&thread_count, 1, __ATOMIC_RELAXED);
    counter->acquisitions++;
    counter->depth = counter->holder == own_thread ? counter->depth + 1 : 1;
    counter->holder = own_thread;
    if (counter->depth == 1)
        counter->since = read_ticks();
}

HOT void begin_read_hold(struct counter *counter)
{
    __atomic_add_fetch(&counter->acquisitions, 1, __ATOMIC_RELAXED);
    for (int i = 0; i < MOST_READ_HOLDS; i++) {
        if (!read_holds[i].counter) {
            read_holds[i] = (struct read_hold){counter, read_ticks()};
            return;
        }
    }
}

HOT void end_read_hold(struct counter *counter)
{
    for (int i = 0; i < MOST_READ_HOLDS; i++) {
        if (read_holds[i].counter != counter)
            continue;
        uint64_t hold = ticks_since(read_holds[i].since), longest = counter->longest_hold;
        read_holds[i].counter = NULL;
        __atomic_add_fetch(&counter->held, hold, __ATOMIC_RELAXED);
        while (hold > longest &&
               !__atomic_compare_exchange_n(&counter->longest_hold, &longest, hold, true,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            continue;
        return;
    }
}

HOT void end_hold(const void *lock)
{
    struct counter *counter = counter_of(lock, NULL, false);
    if (counter && !counter->depth) {
        end_read_hold(counter);
    } else if (counter && !--counter->depth) {
        uint64_t hold = ticks_since(counter->since);
        counter->held += hold;
        if (hold > counter->longest_hold)
            counter->longest_hold = hold;
    }
}

enum side { MUTEX, READER, WRITER };

HOT int acquired(int result, const void *lock, enum side side, const void *caller)
{
    struct counter *counter =
        !result || result == EOWNERDEAD ? counter_of(lock, caller, side != MUTEX) : NULL;
    if (counter && side == READER)
        begin_read_hold(counter);
    else if (counter)
        begin_hold(counter);
    return result;
}

// dlsym may allocate, and an allocator may lock. There is only one thread that early.
#define PREPARE(name)                      \
    if (__builtin_expect(!next.name, 0)) { \
        if (!starting && !started)         \
            start();                       \
        if (!next.name)                    \
            return starting ? 0 : ENOSYS;  \
    }

#define TAKE(name, side, parameters, ...)                                                 \
    int pthread_##name parameters                                                         \
    {                                                                                     \
        PREPARE(name)                                                                     \
        return acquired(next.name(__VA_ARGS__), lock, side, __builtin_return_address(0)); \
    }

#define TAKE_IN_EVERY_WAY(family, verb, side)                                                     \
    TAKE(family##_##verb, side, (pthread_##family##_t * lock), lock)                              \
    TAKE(family##_try##verb, side, (pthread_##family##_t * lock), lock)                           \
    TAKE(family##_timed##verb, side, (pthread_##family##_t * lock, const struct timespec *until), \
         lock, until)                                                                             \
    TAKE(family##_clock##verb, side,                                                              \
         (pthread_##family##_t * lock, clockid_t clock, const struct timespec *until), lock,      \
         clock, until)

#define RELEASE(family)                                       \
    int pthread_##family##_unlock(pthread_##family##_t *lock) \
    {                                                         \
        PREPARE(family##_unlock)                              \
        end_hold(lock);                                       \
        return next.family##_unlock(lock);                    \
    }

// A wait lets go of its mutex, and takes it again however it ends.
#define AWAIT(name, parameters, ...)                                                          \
    int pthread_##name parameters                                                             \
    {                                                                                         \
        PREPARE(name)                                                                         \
        end_hold(lock);                                                                       \
        int result = next.name(__VA_ARGS__);                                                  \
        acquired(result == ETIMEDOUT ? 0 : result, lock, MUTEX, __builtin_return_address(0)); \
        return result;                                                                        \
    }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved
TAKE_IN_EVERY_WAY(mutex, lock, MUTEX)
TAKE_IN_EVERY_WAY(rwlock, rdlock, READER)
TAKE_IN_EVERY_WAY(rwlock, wrlock, WRITER)
RELEASE(mutex)
RELEASE(rwlock)
AWAIT(cond_wait, (pthread_cond_t * condition, pthread_mutex_t *lock), condition, lock)
AWAIT(cond_timedwait,
      (pthread_cond_t * condition, pthread_mutex_t *lock, const struct timespec *until), condition,
      lock, until)
AWAIT(cond_clockwait,
      (pthread_cond_t * condition, pthread_mutex_t *lock, clockid_t clock,
       const struct timespec *until),
      condition, lock, clock, until)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
