// Seven services on loopback, in a process of their own. The first five are called in parallel.
#pragma once

#include <signal.h>

#include "../workload.h"

enum { PARALLEL_CALLS = 5, SERVICES = 7 };

struct service {
    const char *name;
    long delay_ms;
    int listener;
    struct sockaddr_in address;
};

static struct service services[SERVICES] = {
    {"profile", 8, 0, {0}},  {"cart", 12, 0, {0}},  {"pricing", 141, 0, {0}},
    {"stock", 15, 0, {0}},   {"promos", 9, 0, {0}}, {"payment", 16, 0, {0}},
    {"receipt", 11, 0, {0}},
};

static void *serve(void *data)
{
    const struct service *service = (const struct service *)data;
    char name[16];
    snprintf(name, sizeof(name), "%s-svc", service->name);
    name_thread(name);
    int client = accept(service->listener, NULL, NULL);
    receive_byte(client);
    report(service->name, "asked", now_ns());
    sleep_ms(service->delay_ms);
    report(service->name, "answered", now_ns());
    send_byte(client, '!');
    return NULL;
}

static void run_services(void)
{
    pthread_t threads[SERVICES];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int i = 0; i < SERVICES; i++)
        threads[i] = start_thread(serve, &services[i]);
    for (int i = 0; i < SERVICES; i++)
        pthread_join(threads[i], NULL);
}

static inline void start_services(void)
{
    for (int i = 0; i < SERVICES; i++)
        services[i].listener = listen_on_loopback(&services[i].address);
    start_process("services", run_services);
}

static inline int send_request(const struct service *service)
{
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(connection, (const struct sockaddr *)&service->address,
                  sizeof(service->address)) == 0);
    send_byte(connection, '?');
    return connection;
}

static NOINLINE void block_the_loop(void)
{
    compute_ms(100);
    report("blocker", "done", now_ns());
}
