// Threads pass a token round a ring of pipes, and compute and sleep on the way.
// At its end each reports the kernel's account of it, between two readings of the clock.
#include <sys/resource.h>

#include "workload.h"

enum { RUNNERS = 3, LAPS = 300 };

static struct runner {
    const char *name;
    int inbox[2];
} runners[RUNNERS] = {{.name = "first"}, {.name = "second"}, {.name = "third"}};

static void report_accounting(const char *name)
{
    struct rusage usage;
    int64_t before = now_ns(), ran = read_clock(CLOCK_THREAD_CPUTIME_ID);
    CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
    report(name, "after", now_ns());
    report(name, "before", before);
    report(name, "ran", ran);
    report(name, "voluntary", usage.ru_nvcsw);
    report(name, "involuntary", usage.ru_nivcsw);
}

static void *run(void *data)
{
    const struct runner *runner = data;
    long place = runner - runners;
    name_thread(runner->name);
    for (int lap = 0; lap < LAPS; lap++) {
        receive_byte(runner->inbox[0]);
        if (lap % 100 == 50)
            sleep_ms(1);
        send_byte(runners[(place + 1) % RUNNERS].inbox[1], '!');
        if (lap % 100 == 0)
            compute_ms(10 * (place + 1));
    }
    report_accounting(runner->name);
    return NULL;
}

int main(void)
{
    pthread_t threads[RUNNERS];
    for (int i = 0; i < RUNNERS; i++)
        CHECK(pipe(runners[i].inbox) == 0);
    for (int i = 0; i < RUNNERS; i++)
        threads[i] = start_thread(run, &runners[i]);
    send_byte(runners[0].inbox[1], '!');
    for (int i = 0; i < RUNNERS; i++)
        pthread_join(threads[i], NULL);
    return EXIT_SUCCESS;
}
