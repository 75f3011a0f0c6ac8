// Takes locks a known number of times, in every way, and then is killed.
#include <signal.h>

#include "../workload.h"

enum { THREADS = 4, TURNS = 25000, CELLS = 10, HOLD_MS = 20 };

static pthread_mutex_t busy_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t slow_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t bell_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t shelf_lock = PTHREAD_RWLOCK_INITIALIZER;

static void *take_turns(void *unused)
{
    for (int i = 0; i < TURNS; i++) {
        pthread_mutex_lock(&busy_lock);
        pthread_mutex_unlock(&busy_lock);
        (i % 100 ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&shelf_lock);
        pthread_rwlock_unlock(&shelf_lock);
    }
    return unused;
}

static void take_turns_in_a_child(void)
{
    take_turns(NULL);
}

static NOINLINE void visit_cells(void)
{
    pthread_mutex_t *cells = calloc(CELLS, sizeof(pthread_mutex_t));
    for (int i = 0; i < 3 * CELLS; i++) {
        CHECK(pthread_mutex_trylock(&cells[i % CELLS]) == 0);
        CHECK(pthread_mutex_trylock(&cells[i % CELLS]) != 0);
        pthread_mutex_unlock(&cells[i % CELLS]);
    }
    free(cells);
}

static void hold_twice_over(void)
{
    int64_t before = now_ns();
    pthread_mutex_lock(&slow_lock);
    int64_t start = now_ns();
    pthread_mutex_lock(&slow_lock);
    pthread_mutex_unlock(&slow_lock);
    sleep_ms(HOLD_MS);
    int64_t end = now_ns();
    pthread_mutex_unlock(&slow_lock);
    report("slow", "most", now_ns() - before);
    report("slow", "least", end - start);
}

static void await_bell(void)
{
    struct timespec until = timespec_of(read_clock(CLOCK_REALTIME) + scaled_ns(HOLD_MS));
    int64_t before = now_ns();
    pthread_mutex_lock(&bell_lock);
    CHECK(pthread_cond_timedwait(&bell, &bell_lock, &until) != 0);
    pthread_mutex_unlock(&bell_lock);
    report("bell", "lasted", now_ns() - before);
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(take_turns, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    waitpid(start_process("child", take_turns_in_a_child), NULL, 0);
    visit_cells();
    hold_twice_over();
    await_bell();
    report("busy", "tries", (int64_t)(THREADS + 1) * TURNS);
    dprintf(STDOUT_FILENO, "LD_PRELOAD=%s\n", getenv("LD_PRELOAD") ?: "");
    raise(SIGKILL);
}
