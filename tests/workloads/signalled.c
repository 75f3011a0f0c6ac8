// Waits that signals get mixed up in: a lock wait under a periodic alarm, a child that is stopped
// until its parent continues it, and a poll that a timerfd ends.
#include <poll.h>
#include <signal.h>
#include <sys/timerfd.h>

#include "workload.h"

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static volatile sig_atomic_t alarms;
static pid_t waiter;

static void count_alarm(int signal)
{
    alarms += signal == SIGALRM;
}

static void *wait_for_ledger(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    name_thread("waiter");
    __atomic_store_n(&waiter, gettid(), __ATOMIC_RELEASE);
    pthread_mutex_lock(&ledger);
    return unused;
}

static void hold_through_alarms(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    signal(SIGALRM, count_alarm);
    pthread_mutex_lock(&ledger);
    pthread_t thread = start_thread(wait_for_ledger, NULL);
    while (!__atomic_load_n(&waiter, __ATOMIC_ACQUIRE))
        sleep_ms(1);
    await_state(waiter, 'S');
    report("holder", "began", now_ns());
    for (int sent = 1; sent <= 3; sent++) {
        ualarm(1000, 0);
        while (alarms < sent)
            sleep_ms(5);
        await_state(waiter, 'S');
    }
    report("holder", "ended", now_ns());
    pthread_mutex_unlock(&ledger);
    pthread_join(thread, NULL);
}

static void stop_then_poll(void)
{
    raise(SIGSTOP);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value = timespec_of(scaled_ns(100))}, NULL);
    CHECK(poll(&(struct pollfd){timer, POLLIN, 0}, 1, -1) == 1);
}

int main(void)
{
    hold_through_alarms();
    pid_t child = start_process("stopped", stop_then_poll);
    waitpid(child, NULL, WUNTRACED);
    report("continuer", "began", now_ns());
    sleep_ms(50);
    report("continuer", "ended", now_ns());
    kill(child, SIGCONT);
    waitpid(child, NULL, 0);
    return EXIT_SUCCESS;
}
