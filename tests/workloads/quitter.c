// A thread other than the main one ends the process, with status 7.
#include "workload.h"

static void *quit(void *unused)
{
    name_thread("undecided");
    sleep_ms(30);
    name_thread("decided");
    _exit(7);
    return unused;
}

static void *linger(void *unused)
{
    name_thread("lingerer");
    pause();
    return unused;
}

int main(void)
{
    start_thread(linger, NULL);
    start_thread(quit, NULL);
    pause();
    return EXIT_FAILURE;
}
