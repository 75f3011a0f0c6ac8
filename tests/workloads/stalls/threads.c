// Scenes of threads that get in each other's way.
#include <malloc.h>

#include "stalls.h"

static bool is_broken;
static atomic_bool done;

static void *be_busy(void *unused)
{
    name_thread("busy");
    compute_ms(is_broken ? 30 : 60);
    return unused;
}

void cpu_starved(bool broken)
{
    is_broken = broken;
    stay_on_this_cpu();
    run_threads(be_busy, broken ? 4 : 1);
}

static void *burst(void *unused)
{
    name_thread("burst");
    compute_ms(8);
    return unused;
}

// Whoever starts it chooses the quota.
void cpu_bursts(bool broken)
{
    (void)broken;
    stay_on_this_cpu();
    for (int i = 0; i < 2; i++) {
        run_threads(burst, 2);
        sleep_ms(10);
    }
}

enum { BLOCK = 16384, BLOCKS = 14 };
static int log_pipe[2];

static NOINLINE void ship_logs(void)
{
    sleep_ms(25);
}

static void be_reader(void)
{
    static char block[BLOCK];
    close(log_pipe[1]);
    while (read(log_pipe[0], block, BLOCK) > 0)
        if (is_broken)
            ship_logs();
}

static NOINLINE void write_log(void)
{
    static char block[BLOCK];
    CHECK(write(log_pipe[1], block, BLOCK) == BLOCK);
}

void back_pressure(bool broken)
{
    is_broken = broken;
    CHECK(pipe(log_pipe) == 0);
    start_process("shipper", be_reader);
    for (int i = 0; i < BLOCKS; i++) {
        write_log();
        sleep_ms(2);
    }
}

enum { CONSUMERS = 16 };
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t item_added = PTHREAD_COND_INITIALIZER;
static int items;

static NOINLINE void publish_item(bool to_all)
{
    pthread_mutex_lock(&queue_lock);
    items++;
    pthread_mutex_unlock(&queue_lock);
    CHECK((to_all ? pthread_cond_broadcast : pthread_cond_signal)(&item_added) == 0);
}

static void *produce_or_consume(void *number)
{
    bool produces = (long)number == CONSUMERS;
    name_thread(produces ? "producer" : "consumer");
    for (int i = 0; produces && i < 150; i++) {
        sleep_ms(1);
        publish_item(is_broken);
    }
    pthread_mutex_lock(&queue_lock);
    while (!produces && !done) {
        if (items)
            items--;
        else
            pthread_cond_wait(&item_added, &queue_lock);
    }
    done = true;
    pthread_mutex_unlock(&queue_lock);
    if (produces)
        publish_item(true);
    return NULL;
}

void thundering_herd(bool broken)
{
    is_broken = broken;
    run_threads(produce_or_consume, CONSUMERS + 1);
}

enum { RIVALS = 6 };
static pthread_mutex_t counter_lock = PTHREAD_MUTEX_INITIALIZER;

static inline __attribute__((always_inline)) void spin(int turns)
{
    for (int i = 0; i < turns; i++)
        __asm__ volatile("");
}

static NOINLINE void update_counters(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    spin(50000);
    pthread_mutex_unlock(lock);
    KEEP_FRAME();
}

static void *count(void *unused)
{
    pthread_mutex_t own_lock = PTHREAD_MUTEX_INITIALIZER;
    name_thread("counter");
    while (!done) {
        update_counters(is_broken ? &counter_lock : &own_lock);
        spin(5000);
    }
    return unused;
}

static void *allocate(void *unused)
{
    name_thread("allocator");
    while (!done) {
        // Too large for a thread's own cache, and copied with the arena locked.
        void *volatile block = malloc(60000), *volatile fence = malloc(2000);
        block = realloc(block, 90000);
        free(block);
        free(fence);
    }
    return unused;
}

static void *(*rival)(void *);

// All stop together, so that none has a turn without rivals.
static void *be_rival(void *number)
{
    if ((long)number < RIVALS)
        return rival(number);
    sleep_ms(120);
    done = true;
    return NULL;
}

void hot_mutex(bool broken)
{
    is_broken = broken;
    rival = count;
    run_threads(be_rival, RIVALS + 1);
}

void one_arena(bool broken)
{
    mallopt(M_ARENA_MAX, broken ? 1 : 2 * RIVALS);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    rival = allocate;
    run_threads(be_rival, RIVALS + 1);
}

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void fetch_prices(void)
{
    sleep_ms(30);
}

static void *refresh_cache(void *unused)
{
    name_thread("refresher");
    if (!is_broken)
        fetch_prices();
    pthread_mutex_lock(&cache_lock);
    if (is_broken)
        fetch_prices();
    pthread_mutex_unlock(&cache_lock);
    return unused;
}

void held_across_call(bool broken)
{
    is_broken = broken;
    run_threads(refresh_cache, 5);
}

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static NOINLINE void export_table(void)
{
    sleep_ms(150);
}

// A long reader, then a writer, then readers who queue behind the writer.
static void *use_table(void *number)
{
    long role = (long)number;
    name_thread(role == 0 ? "exporter" : role == 1 ? "writer" : "reader");
    sleep_ms(role > 1 ? 40 : 20 * role);
    (role == 1 ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&table_lock);
    if (role == 0 && is_broken)
        export_table();
    pthread_rwlock_unlock(&table_lock);
    if (role == 0 && !is_broken)
        export_table();
    if (role > 1)
        sleep_ms(20);
    return NULL;
}

void long_reader(bool broken)
{
    is_broken = broken;
    run_threads(use_table, 6);
}
