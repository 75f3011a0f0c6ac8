// Four hundred threads, each of which sleeps while it holds the one lock.
#include "workload.h"

enum { CALLERS = 400, STACK_BYTES = 128 << 10 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void write_entry(void)
{
    sleep_ms(1);
    KEEP_FRAME();
}

static void *call(void *unused)
{
    name_thread("caller");
    pthread_mutex_lock(&ledger);
    write_entry();
    pthread_mutex_unlock(&ledger);
    return unused;
}

int main(void)
{
    pthread_t callers[CALLERS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    // However slowly they start, they all queue.
    pthread_mutex_lock(&ledger);
    for (int i = 0; i < CALLERS; i++)
        CHECK(pthread_create(&callers[i], &small, call, NULL) == 0);
    pthread_mutex_unlock(&ledger);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    return EXIT_SUCCESS;
}
