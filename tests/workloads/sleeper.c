// A sleeper shares one CPU with a busy thread, which its timers therefore interrupt.
#include <poll.h>
#include <sys/timerfd.h>

#include "workload.h"

enum { ROUNDS = 15 };

static void *stay_busy(void *unused)
{
    name_thread("busy");
    compute_ms(100000);
    return unused;
}

int main(void)
{
    stay_on_this_cpu();
    start_thread(stay_busy, NULL);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    for (int i = 0; i < ROUNDS; i++) {
        uint64_t expirations;
        sleep_ms(3);
        poll(NULL, 0, (int)(scaled_ns(3) / MILLISECOND));
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value = timespec_of(scaled_ns(3))},
                        NULL);
        CHECK(read(timer, &expirations, sizeof(expirations)) > 0);
    }
    report("sleeper", "rounds", ROUNDS);
    return EXIT_SUCCESS;
}
