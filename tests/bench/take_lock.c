// Takes and releases uncontended locks, and prints how many nanoseconds all of that took.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LOCKS = 1024 };

static pthread_mutex_t mutexes[LOCKS];
static pthread_rwlock_t rwlocks[LOCKS];

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int count, char **arguments)
{
    if (count != 3) {
        fputs("usage: take_lock mutex|read TIMES\n", stderr);
        return 2;
    }
    // With one thread, glibc leaves out the atomic instructions.
    pthread_t other;
    pthread_create(&other, NULL, idle, NULL);
    long times = strtol(arguments[2], NULL, 10);
    long long start = now_ns();
    if (strcmp(arguments[1], "read") == 0) {
        for (long i = 0; i < times; i++) {
            pthread_rwlock_rdlock(&rwlocks[i % LOCKS]);
            pthread_rwlock_unlock(&rwlocks[i % LOCKS]);
        }
    } else {
        for (long i = 0; i < times; i++) {
            pthread_mutex_lock(&mutexes[i % LOCKS]);
            pthread_mutex_unlock(&mutexes[i % LOCKS]);
        }
    }
    printf("%lld\n", now_ns() - start);
    return 0;
}
