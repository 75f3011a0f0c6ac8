// many_threads COUNT: that many threads live at once. Each takes one lock a few times, and sleeps
// while it holds it.
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { TURNS = 4, STACK_BYTES = 64 << 10, HOLD_NS = 1000 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;

static void *take_turns(void *unused)
{
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < TURNS; i++) {
        pthread_mutex_lock(&ledger);
        nanosleep(&(struct timespec){.tv_nsec = HOLD_NS}, NULL);
        pthread_mutex_unlock(&ledger);
        nanosleep(&(struct timespec){.tv_nsec = HOLD_NS}, NULL);
    }
    return unused;
}

int main(int argc, char **argv)
{
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count <= 0)
        errx(2, "give a positive number of threads");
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
