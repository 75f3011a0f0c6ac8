// The main thread waits for a mutex, whose holder waits on a pipe for another process to compute.
// Beside them, idle threads wait for nothing that matters.
#include "workload.h"

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static int requests[2], replies[2], held[2], never[2];

static NOINLINE void crunch_numbers(void)
{
    report("crunch", "start", now_ns());
    compute_ms(80);
    report("crunch", "end", now_ns());
}

static void serve(void)
{
    receive_byte(requests[0]);
    await_state(getppid(), 'S');
    crunch_numbers();
    send_byte(replies[1], '!');
}

static void *hold_lock(void *unused)
{
    name_thread("holder");
    pthread_mutex_lock(&ledger_lock);
    send_byte(held[1], '!');
    sleep_ms(20);
    send_byte(requests[1], '?');
    receive_byte(replies[0]);
    pthread_mutex_unlock(&ledger_lock);
    receive_byte(never[0]);
    return unused;
}

static void *idle_on_pipe(void *unused)
{
    name_thread("idle");
    receive_byte(never[0]);
    return unused;
}

static void *idle_ticking(void *unused)
{
    name_thread("idle");
    for (int i = 0; i < 100000; i++)
        sleep_ms(3);
    return unused;
}

int main(void)
{
    CHECK(pipe(requests) == 0 && pipe(replies) == 0 && pipe(held) == 0 && pipe(never) == 0);
    start_process("cruncher", serve);
    start_thread(idle_on_pipe, NULL);
    start_thread(idle_ticking, NULL);
    start_thread(hold_lock, NULL);
    receive_byte(held[0]);
    report("lock", "start", now_ns());
    pthread_mutex_lock(&ledger_lock);
    report("lock", "end", now_ns());
    return EXIT_SUCCESS;
}
