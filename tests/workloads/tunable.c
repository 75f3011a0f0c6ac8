// Programs in which one part can really be made faster or slower: tunable SCENE [PART PERCENT].
// That part then takes PERCENT of its usual time.
#include <sys/mman.h>
#include <sys/resource.h>

#include "workload.h"

enum { SPINS_PER_MS = 1500000 };

static const char *tuned_part = "";
static long tuned_percent = 100;

static pthread_mutex_t hot_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t side_lock = PTHREAD_MUTEX_INITIALIZER;

static int64_t tuned(const char *part, int64_t amount)
{
    return strcmp(part, tuned_part) == 0 ? amount * tuned_percent / 100 : amount;
}

// Macros, so that the time is their caller's, on one line.
#define PAUSE(part, ms)                                                  \
    do {                                                                 \
        struct timespec pause = timespec_of(tuned(part, scaled_ns(ms))); \
        nanosleep(&pause, NULL);                                         \
        KEEP_FRAME();                                                    \
    } while (0)
#define SPIN(part, ms)                                                                \
    for (int64_t left = tuned(part, (int64_t)(ms)*SPINS_PER_MS), x = 1; left; left--) \
    __asm__ volatile("" : "=r"(x) : "0"((int64_t)((uint64_t)x * (uint64_t)x + 1)))

static void run_threads(size_t count, void *(*run)(void *))
{
    static size_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
    pthread_t threads[COUNT(numbers)];
    for (size_t i = 0; i < count; i++)
        threads[i] = start_thread(run, &numbers[i]);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void *call(void *number)
{
    static const char *const names[] = {"profile", "cart", "pricing", "stock", "promos"};
    static const long delays[] = {20, 40, 240, 120, 30};
    const char *name = names[*(size_t *)number];
    name_thread(name);
    int64_t start = now_ns();
    PAUSE(name, delays[*(size_t *)number]);
    report(name, "took", now_ns() - start);
    return NULL;
}

static void fan_out(void)
{
    run_threads(5, call);
    PAUSE("payment", 40);
}

static int pipes[2][2];

static void *stage(void *number)
{
    static const char *const names[] = {"fetch", "decode", "store"};
    static const long delays[] = {3, 10, 6};
    size_t place = *(size_t *)number;
    name_thread(names[place]);
    for (int item = 0; item < 30; item++) {
        if (place)
            receive_byte(pipes[place - 1][0]);
        PAUSE(names[place], delays[place]);
        if (place < 2)
            send_byte(pipes[place][1], 1);
    }
    return NULL;
}

static void pipeline(void)
{
    CHECK(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
    run_threads(3, stage);
}

static NOINLINE void think(void)
{
    PAUSE("think", 3);
}

static NOINLINE void update(void)
{
    PAUSE("update", 4);
}

static void *contend(void *unused)
{
    name_thread("contender");
    for (int round = 0; round < 15; round++) {
        think();
        pthread_mutex_lock(&hot_lock);
        update();
        pthread_mutex_unlock(&hot_lock);
    }
    return unused;
}

static void *bystander(void *lock)
{
    name_thread("bystander");
    for (int round = 0; round < 15; round++) {
        pthread_mutex_lock(lock);
        PAUSE("side", 1);
        pthread_mutex_unlock(lock);
    }
    return NULL;
}

// `hot_lock` limits the run. `side_lock` is contended too, by threads that finish early.
static void locks(void)
{
    pthread_t first = start_thread(bystander, &side_lock),
              second = start_thread(bystander, &side_lock);
    run_threads(4, contend);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

static void heap_lock(void)
{
    pthread_mutex_t *lock = calloc(1, sizeof(hot_lock));
    bystander(lock);
    free(lock);
}

static NOINLINE void crunch(void)
{
    SPIN("crunch", 6);
}

static NOINLINE void checksum(void)
{
    SPIN("checksum", 3);
}

static void *compute(void *unused)
{
    name_thread("computer");
    for (int round = 0; round < 12; round++) {
        crunch();
        checksum();
        think();
    }
    return unused;
}

static void crowded(void)
{
    run_threads(8, compute);
}

static void alone(void)
{
    for (int round = 0; round < 3; round++)
        compute(NULL);
}

static NOINLINE void run_job(int job)
{
    PAUSE("run_job", 8 + job * 7 % 13);
}

static void *take_jobs(void *unused)
{
    static int next;
    name_thread("worker");
    for (int job; (job = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < 60;) {
        run_job(job);
        think();
    }
    return unused;
}

static void pool(void)
{
    run_threads(4, take_jobs);
}

static void *touch_pages(void *unused)
{
    enum { PAGE = 4096 };
    name_thread("toucher");
    struct rusage usage;
    for (int64_t round = tuned("touch", 40); round; round--) {
        char *pages =
            mmap(NULL, 50 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; i < 50; i++)
            pages[i * PAGE] = 1;
        munmap(pages, 50 * PAGE);
    }
    getrusage(RUSAGE_THREAD, &usage);
    report("toucher", "faults", usage.ru_minflt + usage.ru_majflt);
    return unused;
}

static void faults(void)
{
    run_threads(1, touch_pages);
}

static void mappers(void)
{
    run_threads(4, touch_pages);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"fan_out", fan_out}, {"pipeline", pipeline},   {"locks", locks},
                  {"crowded", crowded}, {"heap_lock", heap_lock}, {"alone", alone},
                  {"pool", pool},       {"faults", faults},       {"mappers", mappers}};
    if (count == 4) {
        tuned_part = words[2];
        tuned_percent = strtol(words[3], NULL, 10);
    }
    for (size_t i = 0; count > 1 && i < COUNT(scenes); i++) {
        if (strcmp(scenes[i].name, words[1]) != 0)
            continue;
        int64_t start = now_ns();
        scenes[i].run();
        report("scene", "took", now_ns() - start);
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
