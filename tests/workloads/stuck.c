// Something to attach to: one thread blocks until standard input has a byte, and another ticks.
#include "workload.h"

static void *tick(void *unused)
{
    name_thread("ticker");
    await_state(getpid(), 'S');
    report("stuck", "ready", 1);
    for (int i = 0; i < 100000; i++)
        sleep_ms(5);
    return unused;
}

static NOINLINE void await_input(void)
{
    receive_byte(STDIN_FILENO);
    KEEP_FRAME();
}

static void nap(void)
{
    sleep_ms(5);
}

int main(void)
{
    start_thread(tick, NULL);
    await_input();
    waitpid(start_process("latecomer", nap), NULL, 0);
    return EXIT_SUCCESS;
}
