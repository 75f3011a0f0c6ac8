// Two threads on one CPU pass a byte back and forth: `pingpong ROUND_TRIPS`.
#include "workload.h"

static int there[2], back[2];

static void *answer(void *unused)
{
    name_thread("pong");
    while (receive_byte(there[0]))
        send_byte(back[1], '!');
    return unused;
}

int main(int count, char **arguments)
{
    CHECK(count == 2 && pipe(there) == 0 && pipe(back) == 0);
    long round_trips = strtol(arguments[1], NULL, 10);
    stay_on_this_cpu();
    pthread_t other = start_thread(answer, NULL);
    report("rally", "start", now_ns());
    for (long i = 0; i < round_trips; i++) {
        send_byte(there[1], '?');
        receive_byte(back[0]);
    }
    report("rally", "end", now_ns());
    close(there[1]);
    pthread_join(other, NULL);
    return EXIT_SUCCESS;
}
