// An HTTP server on loopback that takes 80 ms over each request, with a thread to a connection.
// It prints its port, and serves until it is killed.
#include "workload.h"

static NOINLINE void look_up_price(void)
{
    sleep_ms(80);
}

static void *serve(void *data)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n42\n";
    int connection = (int)(intptr_t)data;
    for (char request[4096]; read(connection, request, sizeof(request)) > 0;) {
        look_up_price();
        if (send(connection, reply, strlen(reply), MSG_NOSIGNAL) < 0)
            break;
    }
    close(connection);
    return NULL;
}

int main(void)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    CHECK(listen(listener, SOMAXCONN) == 0);
    report("upstream", "port", ntohs(address.sin_port));
    for (int connection; (connection = accept(listener, NULL, NULL)) >= 0;)
        pthread_detach(start_thread(serve, (void *)(intptr_t)connection)); // NOLINT: a descriptor
    return EXIT_FAILURE;
}
