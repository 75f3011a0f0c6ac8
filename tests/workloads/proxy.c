// Two clients call one backend through a single-threaded proxy. The slow client has a history of
// its own, and its call is already being served when the fast client, the main thread, makes one.
#include <poll.h>

#include "workload.h"

static int slow_line[2], fast_line[2], backend_line[2], slow_call_began[2];

static NOINLINE void serve_slowly(void)
{
    send_byte(slow_call_began[1], '!');
    sleep_ms(150);
    report("slow", "end", now_ns());
}

static NOINLINE void serve_quickly(void)
{
    sleep_ms(20);
}

static void run_backend(void)
{
    for (int i = 0; i < 2; i++) {
        if (receive_byte(backend_line[0]) == 's')
            serve_slowly();
        else
            serve_quickly();
        send_byte(backend_line[0], '!');
    }
}

static void run_proxy(void)
{
    struct pollfd clients[] = {{slow_line[0], POLLIN, 0}, {fast_line[0], POLLIN, 0}};
    for (int i = 0; i < 2; i++) {
        CHECK(poll(clients, COUNT(clients), -1) > 0);
        int client = clients[clients[0].revents ? 0 : 1].fd;
        send_byte(backend_line[1], receive_byte(client));
        send_byte(client, receive_byte(backend_line[1]));
    }
}

static void run_slow_client(void)
{
    sleep_ms(30);
    send_byte(slow_line[1], 's');
    receive_byte(slow_line[1]);
}

int main(void)
{
    name_thread("fast_client");
    tcp_pair(slow_line);
    tcp_pair(fast_line);
    tcp_pair(backend_line);
    CHECK(pipe2(slow_call_began, O_NONBLOCK) == 0);
    start_process("backend", run_backend);
    start_process("proxy", run_proxy);
    start_process("slow_client", run_slow_client);
    // Without blocking on it, so that the other client is no true cause of this one's timing.
    while (read(slow_call_began[0], &(char){0}, 1) < 0)
        sleep_ms(10);
    report("call", "start", now_ns());
    send_byte(fast_line[1], 'f');
    receive_byte(fast_line[1]);
    report("call", "end", now_ns());
    return EXIT_SUCCESS;
}
