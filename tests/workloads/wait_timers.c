// Each way to wait for a moment. Every thread reports the earliest that its timer can be due.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "workload.h"

enum { DELAY_MS = 100 };

static struct timespec due_on(clockid_t clock)
{
    return timespec_of(read_clock(clock) + (int64_t)DELAY_MS * MILLISECOND);
}

static void by_sleep(void)
{
    struct timespec due = due_on(CLOCK_MONOTONIC);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static void by_wall_clock(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct timespec due = due_on(CLOCK_REALTIME);
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&never, &mutex, &due);
}

static void by_timerfd(void)
{
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = due_on(CLOCK_MONOTONIC)}, NULL);
    poll(&(struct pollfd){timer, POLLIN, 0}, 1, -1);
}

static void by_epoll_timeout(void)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, DELAY_MS);
}

static struct timer {
    const char *name;
    void (*wait)(void);
} timers[] = {{"sleep", by_sleep},
              {"wall_clock", by_wall_clock},
              {"timerfd", by_timerfd},
              {"epoll_timeout", by_epoll_timeout}};

static void *await(void *data)
{
    const struct timer *timer = data;
    name_thread(timer->name);
    int64_t earliest = now_ns() + (int64_t)DELAY_MS * MILLISECOND;
    timer->wait();
    report(timer->name, "due", earliest);
    return NULL;
}

int main(void)
{
    for (size_t i = 0; i < COUNT(timers); i++)
        pthread_join(start_thread(await, &timers[i]), NULL);
    return EXIT_SUCCESS;
}
