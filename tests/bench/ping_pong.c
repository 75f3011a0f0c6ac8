// ping_pong HAND_OFFS: two processes on one CPU pass a byte through pipes, and do nothing else.
// Prints the nanoseconds that the hand-offs took, which leaves out a tracer's start and finish.
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void stay_on_this_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
        err(EXIT_FAILURE, "sched_setaffinity");
}

static void echo(int in, int out)
{
    char byte;
    while (read(in, &byte, 1) == 1)
        if (write(out, &byte, 1) != 1)
            err(EXIT_FAILURE, "write");
}

static void exchange(int out, int in)
{
    char byte = 0;
    if (write(out, &byte, 1) != 1 || read(in, &byte, 1) != 1)
        errx(EXIT_FAILURE, "the other process has gone");
}

int main(int argc, char **argv)
{
    long hand_offs = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (hand_offs <= 0 || hand_offs % 2)
        errx(2, "give a positive, even number of hand-offs");
    stay_on_this_cpu();
    int ping[2], pong[2];
    if (pipe(ping) < 0 || pipe(pong) < 0)
        err(EXIT_FAILURE, "pipe");
    pid_t partner = fork();
    if (partner < 0)
        err(EXIT_FAILURE, "fork");
    if (partner == 0) {
        close(ping[1]);
        echo(ping[0], pong[1]);
        return EXIT_SUCCESS;
    }
    close(pong[1]);

    long long start = now_ns();
    for (long i = 0; i < hand_offs / 2; i++)
        exchange(ping[1], pong[0]);
    printf("%lld\n", now_ns() - start);
    close(ping[1]);
    return waitpid(partner, NULL, 0) == partner ? EXIT_SUCCESS : EXIT_FAILURE;
}
