// One collision, or a known number, on each kind of lock; and a pool that is merely idle.
#include <malloc.h>
#include <stdatomic.h>
#include <sys/file.h>

#include "../workload.h"

enum { HOLD_MS = 10, BUCKETS = 4, POOL = 4 };

static pthread_mutex_t plain_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t relay_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t barged_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shelf_lock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int latest_tid;

struct errand {
    const char *name;
    void (*run)(void *);
    void *data;
};

// Its state says that it sleeps a little before it does. This file does not.
static void await_sleep(pid_t tid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/syscall", tid);
    for (char first = 'r'; first == 'r';) {
        await_state(tid, 'S');
        int file = open(path, O_RDONLY);
        first = receive_byte(file);
        close(file);
    }
}

static void *run_errand(void *data)
{
    struct errand errand = *(struct errand *)data;
    name_thread(errand.name);
    latest_tid = gettid();
    errand.run(errand.data);
    return NULL;
}

// Returns once the thread sleeps.
static pthread_t start_blocked(const char *name, void (*run)(void *), void *data)
{
    latest_tid = 0;
    pthread_t thread = start_thread(run_errand, &(struct errand){name, run, data});
    while (!latest_tid)
        sleep_ms(1);
    await_sleep(latest_tid);
    return thread;
}

static NOINLINE void pass_through(void *mutex)
{
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
    KEEP_FRAME();
}

static NOINLINE void hold_while_asleep(void)
{
    pthread_mutex_lock(&plain_mutex);
    pthread_t waiter = start_blocked("plain", pass_through, &plain_mutex);
    sleep_ms(3 * HOLD_MS);
    pthread_mutex_unlock(&plain_mutex);
    pthread_join(waiter, NULL);
}

static NOINLINE void linger(void *mutex)
{
    pthread_mutex_lock(mutex);
    sleep_ms(HOLD_MS);
    pthread_mutex_unlock(mutex);
    KEEP_FRAME();
}

static NOINLINE void relay(void)
{
    pthread_mutex_lock(&relay_mutex);
    pthread_t second = start_blocked("second", linger, &relay_mutex);
    pthread_t third = start_blocked("third", pass_through, &relay_mutex);
    pthread_mutex_unlock(&relay_mutex);
    pthread_join(second, NULL);
    pthread_join(third, NULL);
}

static NOINLINE void be_barged(void *got_through)
{
    // On the same CPU as the holder, this keeps the wakeup from preempting it.
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    pthread_mutex_lock(&barged_mutex);
    *(atomic_int *)got_through = true;
    pthread_mutex_unlock(&barged_mutex);
}

static void *barge(void *unused)
{
    static atomic_int got_through;
    stay_on_this_cpu();
    pthread_mutex_lock(&barged_mutex);
    pthread_t waiter = start_blocked("barged", be_barged, &got_through);
    int tid = latest_tid, sleeps = 1;
    for (; sleeps < 3; sleeps++) {
        pthread_mutex_unlock(&barged_mutex);
        pthread_mutex_lock(&barged_mutex);
        if (got_through)
            break;
        await_sleep(tid);
    }
    pthread_mutex_unlock(&barged_mutex);
    pthread_join(waiter, NULL);
    report("barged", "sleeps", sleeps);
    return unused;
}

static NOINLINE void read_shelf(void *lock)
{
    pthread_rwlock_rdlock(lock);
    pthread_rwlock_unlock(lock);
    KEEP_FRAME();
}

static NOINLINE void write_shelf(void *lock)
{
    pthread_rwlock_wrlock(lock);
    pthread_rwlock_unlock(lock);
    KEEP_FRAME();
}

// Readers and writers sleep on different words of the one lock.
static NOINLINE void restock(void)
{
    pthread_rwlock_wrlock(&shelf_lock);
    pthread_t reader = start_blocked("reader", read_shelf, &shelf_lock);
    pthread_t writer = start_blocked("writer", write_shelf, &shelf_lock);
    pthread_rwlock_unlock(&shelf_lock);
    pthread_join(reader, NULL);
    pthread_join(writer, NULL);
}

static NOINLINE void take_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    KEEP_FRAME();
}

static NOINLINE void visit_bucket(void *mutex)
{
    take_lock(mutex);
    pthread_mutex_unlock(mutex);
    KEEP_FRAME();
}

static NOINLINE void visit_journal(void *mutex)
{
    take_lock(mutex);
    pthread_mutex_unlock(mutex);
    __asm__ volatile("nop"); // or the two would be merged
}

// Two classes with no symbol, both taken through one wrapper.
static void on_the_heap(void)
{
    pthread_mutex_t *mutexes = calloc(BUCKETS + 1, sizeof(pthread_mutex_t));
    for (int i = 0; i <= BUCKETS; i++) {
        pthread_mutex_lock(&mutexes[i]);
        pthread_t waiter = start_blocked("visitor", i ? visit_bucket : visit_journal, &mutexes[i]);
        pthread_mutex_unlock(&mutexes[i]);
        pthread_join(waiter, NULL);
    }
    free(mutexes);
}

static NOINLINE void allocate(void)
{
    void *volatile block = malloc(100000);
    free(block);
}

static ssize_t write_slowly(void *unused, const char *text, size_t size)
{
    (void)unused, (void)text;
    if (latest_tid < 0) {
        latest_tid = 0;
        while (!latest_tid)
            sleep_ms(1);
        await_sleep(latest_tid);
    }
    return (ssize_t)size;
}

static void *allocate_when_asked(void *unused)
{
    name_thread("allocator");
    while (latest_tid)
        sched_yield();
    latest_tid = gettid();
    allocate();
    return unused;
}

// malloc_stats prints while it holds the arena.
static void in_malloc(void)
{
    FILE *own = stderr;
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly});
    setbuf(stderr, NULL);
    latest_tid = -1;
    pthread_t allocator = start_thread(allocate_when_asked, NULL);
    malloc_stats();
    pthread_join(allocator, NULL);
    stderr = own;
}

static void lock_with_flock(void)
{
    CHECK(flock(open("whole.lock", O_CREAT | O_RDWR, 0600), LOCK_EX) == 0);
}

static void lock_with_fcntl(void)
{
    struct flock range = {.l_type = F_WRLCK, .l_len = 1};
    CHECK(fcntl(open("range.lock", O_CREAT | O_RDWR, 0600), F_SETLKW, &range) == 0);
}

static void on_a_file(void (*lock)(void))
{
    int first_free = dup(STDOUT_FILENO);
    close(first_free);
    lock();
    pid_t child = start_process("filer", lock);
    await_sleep(child);
    if (lock == lock_with_flock)
        flock(first_free, LOCK_UN);
    close(first_free);
    waitpid(child, NULL, 0);
}

static NOINLINE void await_work(void *unused)
{
    static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t pool_work = PTHREAD_COND_INITIALIZER;
    (void)unused;
    pthread_mutex_lock(&pool_mutex);
    while (true)
        pthread_cond_wait(&pool_work, &pool_mutex);
}

int main(void)
{
    mallopt(M_ARENA_MAX, 1);
    on_a_file(lock_with_flock);
    on_a_file(lock_with_fcntl);
    for (int i = 0; i < POOL; i++)
        start_blocked("idler", await_work, NULL);
    hold_while_asleep();
    relay();
    restock();
    on_the_heap();
    in_malloc();
    pthread_join(start_thread(barge, NULL), NULL);
    return EXIT_SUCCESS;
}
