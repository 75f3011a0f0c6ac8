// What the workloads share. Each prints what it measured itself, as lines of "name number".
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MILLISECOND = 1000000, SECOND = 1000000000 };

#define CHECK(condition) check(condition, #condition)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define NOINLINE __attribute__((noinline))
// After a function's last call, this keeps that call from replacing its frame.
#define KEEP_FRAME() __asm__ volatile("")

static inline void check(bool holds, const char *condition)
{
    if (!holds) {
        perror(condition);
        _exit(EXIT_FAILURE);
    }
}

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec timespec_of(int64_t ns)
{
    return (struct timespec){ns / SECOND, ns % SECOND};
}

// An emulated machine needs longer delays.
static inline int64_t scaled_ns(long ms)
{
    return ms * MILLISECOND * (getenv("WHYWAIT_IN_GUEST") ? 4 : 1);
}

static inline __attribute__((always_inline)) void sleep_ms(long ms)
{
    struct timespec left = timespec_of(scaled_ns(ms));
    while (nanosleep(&left, &left) < 0)
        continue;
    KEEP_FRAME();
}

// Uses this much CPU time, nearly all of it in the caller's own code.
static inline __attribute__((always_inline)) void compute_ms(long ms)
{
    int64_t end = read_clock(CLOCK_THREAD_CPUTIME_ID) + scaled_ns(ms);
    while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 400000; i++)
            __asm__ volatile("");
}

static inline void report(const char *subject, const char *name, int64_t value)
{
    dprintf(STDOUT_FILENO, "%s.%s %lld\n", subject, name, (long long)value);
}

static inline void name_thread(const char *name)
{
    prctl(PR_SET_NAME, name);
}

static inline pthread_t start_thread(void *(*run)(void *), void *data)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, data) == 0);
    return thread;
}

static inline pid_t start_process(const char *name, void (*run)(void))
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (!pid) {
        name_thread(name);
        run();
        _exit(EXIT_SUCCESS);
    }
    return pid;
}

// `state` is a letter of /proc/PID/stat.
static inline void await_state(pid_t tid, char state)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/stat", tid);
    while (true) {
        char text[64] = "";
        int file = open(path, O_RDONLY);
        CHECK(read(file, text, sizeof(text) - 1) > 0);
        close(file);
        if (strrchr(text, ')')[2] == state)
            return;
        sleep_ms(1);
    }
}

static inline void stay_on_this_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof(one), &one) == 0);
}

static inline void send_byte(int to, char byte)
{
    CHECK(write(to, &byte, 1) == 1);
}

// 0 at the end of the stream.
static inline char receive_byte(int from)
{
    char byte = 0;
    CHECK(read(from, &byte, 1) >= 0);
    return byte;
}

static inline int listen_on_loopback(struct sockaddr_in *address)
{
    socklen_t size = sizeof(*address);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)address, size) == 0 && listen(listener, 8) == 0 &&
          getsockname(listener, (struct sockaddr *)address, &size) == 0);
    return listener;
}

// ends[0] is the accepted end. Returns its port.
static inline int tcp_pair(int ends[2])
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address), on = 1;
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(ends[1], (struct sockaddr *)&address, sizeof(address)) == 0);
    ends[0] = accept(listener, NULL, NULL);
    for (int i = 0; i < 2; i++)
        CHECK(setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0);
    close(listener);
    return ntohs(address.sin_port);
}
