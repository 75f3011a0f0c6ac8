// busy_server CLIENTS REQUESTS SLOW_EVERY: each client makes REQUESTS requests of a server with a
// thread per connection. Every request takes a lock, and one in SLOW_EVERY sleeps while it holds
// it.
#include "workload.h"

enum { MOST_CLIENTS = 64, SLOW_MS = 50 };

static pthread_mutex_t catalog_lock = PTHREAD_MUTEX_INITIALIZER;
static long requests, slow_every, served;
static struct sockaddr_in address;

static NOINLINE void reload_catalog(void)
{
    sleep_ms(SLOW_MS);
}

static NOINLINE void look_up(void)
{
    pthread_mutex_lock(&catalog_lock);
    if (++served % slow_every == 0)
        reload_catalog();
    pthread_mutex_unlock(&catalog_lock);
    KEEP_FRAME();
}

static void *serve(void *listener)
{
    name_thread("handler");
    int connection = accept(*(int *)listener, NULL, NULL);
    while (receive_byte(connection)) {
        look_up();
        send_byte(connection, 'a');
    }
    return NULL;
}

static void *ask(void *unused)
{
    name_thread("client");
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0);
    for (long i = 0; i < requests; i++) {
        send_byte(connection, 'q');
        CHECK(receive_byte(connection));
    }
    close(connection);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    long clients = strtol(argv[1], NULL, 10);
    requests = strtol(argv[2], NULL, 10);
    slow_every = strtol(argv[3], NULL, 10);
    CHECK(clients > 0 && clients <= MOST_CLIENTS && slow_every > 0);
    int listener = listen_on_loopback(&address);
    CHECK(listen(listener, MOST_CLIENTS) == 0);
    pid_t server = fork();
    CHECK(server >= 0);
    if (!server)
        name_thread("server");
    pthread_t threads[MOST_CLIENTS];
    for (long i = 0; i < clients; i++)
        threads[i] = start_thread(server ? ask : serve, &listener);
    for (long i = 0; i < clients; i++)
        pthread_join(threads[i], NULL);
    CHECK(!server || waitpid(server, NULL, 0) == server);
    return EXIT_SUCCESS;
}
