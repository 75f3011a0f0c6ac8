// many_threads COUNT TURNS: that many threads live at once. Each takes one lock TURNS times, and
// gives up its CPU while it holds it.
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

enum { STACK_BYTES = 64 << 10 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;
static long turns;

static void *take_turns(void *unused)
{
    pthread_barrier_wait(&all_started);
    for (long i = 0; i < turns; i++) {
        pthread_mutex_lock(&ledger);
        sched_yield();
        pthread_mutex_unlock(&ledger);
        sched_yield();
    }
    return unused;
}

int main(int argc, char **argv)
{
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    turns = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (count <= 0 || turns <= 0)
        errx(2, "give positive numbers of threads and of turns");
    pthread_t *threads = calloc(count, sizeof(*threads));
    if (!threads)
        err(EXIT_FAILURE, "calloc");
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_barrier_init(&all_started, NULL, count);
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, take_turns, NULL))
            errx(EXIT_FAILURE, "cannot start thread %ld", i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return EXIT_SUCCESS;
}
