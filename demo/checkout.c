// The demo: a checkout that calls five services in parallel, then two more in series.
// The services run in a second process, on loopback, and answer after a fixed delay.
// Each call prints the time that it measured itself.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { PARALLEL_CALLS = 5, SERVICES = 7 };

struct service {
    const char *name;
    long delay_ms;
    int listener;
    struct sockaddr_in address;
    double took_ms;
};

static struct service services[SERVICES] = {
    {.name = "profile", .delay_ms = 8},  {.name = "cart", .delay_ms = 12},
    {.name = "pricing", .delay_ms = 41}, {.name = "stock", .delay_ms = 15},
    {.name = "promos", .delay_ms = 9},   {.name = "payment", .delay_ms = 16},
    {.name = "receipt", .delay_ms = 11},
};

static void check(int succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        _exit(EXIT_FAILURE);
    }
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static __attribute__((noinline)) void query_database(long delay_ms)
{
    check(nanosleep(&(struct timespec){.tv_nsec = delay_ms * 1000000}, NULL) == 0, "nanosleep");
}

static void *serve(void *data)
{
    const struct service *service = data;
    char name[16], request;
    snprintf(name, sizeof(name), "%s-svc", service->name);
    prctl(PR_SET_NAME, name);
    int client = accept(service->listener, NULL, NULL);
    check(client >= 0 && read(client, &request, 1) == 1, "request");
    query_database(service->delay_ms);
    check(write(client, "!", 1) == 1, "reply");
    close(client);
    return NULL;
}

static void run_services(void)
{
    pthread_t threads[SERVICES];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "services");
    for (int i = 0; i < SERVICES; i++)
        check(pthread_create(&threads[i], NULL, serve, &services[i]) == 0, "pthread_create");
    for (int i = 0; i < SERVICES; i++)
        pthread_join(threads[i], NULL);
}

static __attribute__((noinline)) void call_service(struct service *service)
{
    double start = now_ms();
    char reply;
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    check(connect(connection, (struct sockaddr *)&service->address, sizeof(service->address)) == 0,
          "connect");
    check(write(connection, "?", 1) == 1 && read(connection, &reply, 1) == 1, "call");
    close(connection);
    service->took_ms = now_ms() - start;
}

static void *call_in_thread(void *data)
{
    struct service *service = data;
    prctl(PR_SET_NAME, service->name);
    call_service(service);
    return NULL;
}

static void checkout(void)
{
    pthread_t calls[PARALLEL_CALLS];
    for (int i = 0; i < PARALLEL_CALLS; i++)
        check(pthread_create(&calls[i], NULL, call_in_thread, &services[i]) == 0, "pthread_create");
    for (int i = 0; i < PARALLEL_CALLS; i++)
        pthread_join(calls[i], NULL);
    for (int i = PARALLEL_CALLS; i < SERVICES; i++)
        call_service(&services[i]);
}

static void listen_on_loopback(struct service *service)
{
    struct sockaddr *address = (struct sockaddr *)&service->address;
    socklen_t size = sizeof(service->address);
    service->address =
        (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    service->listener = socket(AF_INET, SOCK_STREAM, 0);
    check(bind(service->listener, address, size) == 0 && listen(service->listener, 1) == 0 &&
              getsockname(service->listener, address, &size) == 0,
          "listen");
}

// An optional argument multiplies every delay, for slow machines.
int main(int count, char **arguments)
{
    long scale = count > 1 ? strtol(arguments[1], NULL, 10) : 1;
    for (int i = 0; i < SERVICES; i++) {
        services[i].delay_ms *= scale >= 1 && scale <= 20 ? scale : 1;
        listen_on_loopback(&services[i]);
    }
    pid_t backend = fork();
    check(backend >= 0, "fork");
    if (!backend) {
        run_services();
        return EXIT_SUCCESS;
    }
    checkout();
    for (int i = 0; i < SERVICES; i++)
        printf("%-8s %5.1f ms%s\n", services[i].name, services[i].took_ms,
               i < PARALLEL_CALLS ? "  (in parallel)" : "");
    return EXIT_SUCCESS;
}
