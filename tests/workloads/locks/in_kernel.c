// Threads that fight over the kernel's locks: their address space's, and a pipe's mutex.
#include <sys/mman.h>
#include <sys/resource.h>

#include "../workload.h"

enum { THREADS = 4, PAGES = 256, PAGE = 4096, RUN_MS = 60 };

static int64_t end;
static int ends[2];
static _Atomic long sleeps;

static void *churn(void *unused)
{
    static char bytes[16 * PAGE];
    name_thread("churner");
    while (now_ns() < end) {
        void *memory = mmap(NULL, (size_t)PAGES * PAGE, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        munmap(memory, (size_t)PAGES * PAGE);
        for (int i = 0; i < 8 && write(ends[1], bytes, sizeof(bytes)); i++)
            if (!read(ends[0], bytes, sizeof(bytes)))
                break;
    }
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    sleeps += usage.ru_nvcsw;
    return unused;
}

// It goes on until they have got in one another's way.
int main(void)
{
    pthread_t threads[THREADS];
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    for (int round = 0; round < 100 && sleeps < 50; round++) {
        end = now_ns() + scaled_ns(RUN_MS);
        for (int i = 0; i < THREADS; i++)
            threads[i] = start_thread(churn, NULL);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    return EXIT_SUCCESS;
}
