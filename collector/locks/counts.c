#include "collector/locks/counts.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

#include "collector/locks/counters.h"
#include "collector/locks/preload_library.h"
#include "collector/privileges.h"
#include "collector/runtimes/publish.h"
#include "collector/threads.h"
#include "store/trace.h"

#define LIBRARY_NAME "libwhywait-locks.so"

// A process between one fork or exec and the next exec.
struct image {
    struct address_space *space;
    struct image *earlier; // with the same pid
    uint64_t since_ns;
    char name[17];
    bool after_exec, enrolled;
};

struct lock_counts {
    void (*tell)(const char *message);
    struct counters *shared; // the program can write anything here
    int segment;
    char *failure;
    uint64_t start_ticks, start_ns;
    GPtrArray *images;
    GHashTable *latest; // pid, as the process knows it -> struct image
};

static void free_image(void *image)
{
    address_space_release(((struct image *)image)->space);
    g_free(image);
}

struct lock_counts *lock_counts_new(void (*tell)(const char *message))
{
    struct lock_counts *counts = g_new(struct lock_counts, 1);
    *counts = (struct lock_counts){.tell = tell,
                                   .start_ticks = read_ticks(),
                                   .start_ns = monotonic_ns(),
                                   .images = g_ptr_array_new_with_free_func(free_image),
                                   .latest = id_map_new(NULL)};
    return counts;
}

void lock_counts_free(struct lock_counts *counts)
{
    if (!counts)
        return;
    if (counts->shared)
        shmdt(counts->shared);
    g_ptr_array_unref(counts->images);
    g_hash_table_unref(counts->latest);
    g_free(counts->failure);
    g_free(counts);
}

static bool make_segment(struct lock_counts *counts)
{
    counts->segment = shmget(IPC_PRIVATE, sizeof(struct counters), SHM_NORESERVE | 0600);
    if (counts->segment < 0)
        return false;
    void *memory = shmat(counts->segment, NULL, 0);
    struct shmid_ds owner = {.shm_perm = {.uid = invoking_user(), .gid = getgid(), .mode = 0600}};
    shmctl(counts->segment, IPC_SET, &owner);
    shmctl(counts->segment, IPC_RMID, NULL);
    if ((intptr_t)memory == -1)
        return false;
    counts->shared = memory;
    counts->shared->token = id_pair(g_random_int(), g_random_int());
    return true;
}

static char **append_to(char **environment, const char *variable, const char *word)
{
    const char *own = g_environ_getenv(environment, variable) ?: "";
    g_autofree char *both = g_strconcat(own, *own ? ":" : "", word, NULL);
    return g_environ_setenv(environment, variable, both, true);
}

char **lock_counts_prepare_launch(struct lock_counts *counts, char **environment)
{
    g_autofree char *folder =
        publish_file(LIBRARY_NAME, embedded_libwhywait_locks_so, embedded_libwhywait_locks_so_size);
    if (!folder) {
        counts->failure = g_strdup("neither /run nor /tmp can hold the counting library");
        return environment;
    }
    if (!make_segment(counts)) {
        counts->failure =
            g_strdup_printf("there is no shared memory to count in (%s)", g_strerror(errno));
        return environment;
    }
    g_autofree char *library = g_build_filename(folder, LIBRARY_NAME, NULL);
    g_autofree char *address =
        g_strdup_printf("%d:%" PRIu64, counts->segment, counts->shared->token);
    environment = append_to(environment, "LD_PRELOAD", library);
    // AddressSanitizer would refuse to start behind any other library.
    environment = append_to(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
    return g_environ_setenv(environment, COUNTERS_VARIABLE, address, true);
}

void lock_counts_note_process(struct lock_counts *counts, struct address_space *space,
                              const struct thread_record *record, bool after_exec)
{
    if (!counts->shared)
        return;
    struct image *image = g_new(struct image, 1);
    *image = (struct image){.space = g_rc_box_acquire(space),
                            .earlier = id_map_get(counts->latest, record->own_tid),
                            .since_ns = record->head.ts,
                            .after_exec = after_exec};
    memcpy(image->name, record->name, sizeof(record->name));
    id_map_put(counts->latest, record->own_tid, image);
    g_ptr_array_add(counts->images, image);
}

// The struct image of each enrolled process, or NULL.
static GPtrArray *match_processes(struct lock_counts *counts)
{
    GPtrArray *images = g_ptr_array_new();
    uint32_t count = counts->shared->process_count;
    for (uint32_t i = 0; i <= count && i < MAX_COUNTED_PROCESSES; i++) {
        struct counted_process process = counts->shared->processes[i];
        struct image *image = id_map_get(counts->latest, process.pid);
        while (image && image->since_ns > process.since_ns)
            image = image->earlier;
        if (image)
            image->enrolled = true;
        g_ptr_array_add(images, image);
    }
    return images;
}

static int64_t in_ns(uint64_t ticks, double ns_per_tick)
{
    return (int64_t)MIN((double)ticks * ns_per_tick, 1e17);
}

static void store_counter(struct translator *translator, struct address_space *space,
                          const struct counter *counter, double ns_per_tick)
{
    uint32_t resource = id_map_number(space->futexes, counter->address);
    if (!resource) {
        g_autofree char *name = address_space_variable_at(space, counter->address)
                                    ?: g_strdup_printf("0x%" PRIx64, counter->address);
        resource = writer_resource(translator->writer, name);
    }
    // The mutex inside a lock of another type says nothing about that lock's own tries.
    db_run(writer_db(translator->writer),
           "INSERT INTO _lock_facts VALUES (?1, ?2, NULL, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET"
           " stack_id = ?3, acquisitions = ?4, held_ns = ?5, max_held_ns = ?6 WHERE type = ?2",
           DB_INT(resource), DB_TEXT(counter->is_rwlock ? "rwlock" : "mutex"),
           DB_ID(stacks_of_caller(translator->stacks, space, counter->caller)),
           DB_INT(MIN(counter->acquisitions, INT64_MAX)), DB_INT(in_ns(counter->held, ns_per_tick)),
           DB_INT(in_ns(counter->longest_hold, ns_per_tick)));
}

static void store_counters(struct lock_counts *counts, struct translator *translator)
{
    g_autoptr(GPtrArray) images = match_processes(counts);
    double ns_per_tick =
        (double)(monotonic_ns() - counts->start_ns) / (double)(read_ticks() - counts->start_ticks);
    uint32_t count = counts->shared->counter_count;
    for (uint32_t i = 1; i <= count && i < MAX_COUNTERS; i++) {
        struct counter counter = counts->shared->counters[i];
        const struct image *image =
            counter.process < images->len ? images->pdata[counter.process] : NULL;
        if (image && counter.acquisitions)
            store_counter(translator, image->space, &counter, ns_per_tick);
    }
}

static char *shortfall(const struct lock_counts *counts)
{
    if (!counts->shared)
        return g_strdup(
            counts->failure
                ?: "only a program that whywait launches can be given the counting library");
    for (size_t i = 0; i < counts->images->len; i++) {
        const struct image *image = counts->images->pdata[i];
        if (image->after_exec && !image->enrolled)
            return g_strdup_printf("%s did not load the counting library, as happens to a static or"
                                   " set-user-ID program, or with a cleared environment",
                                   image->name);
    }
    return counts->shared->overflowed
               ? g_strdup_printf("only the first %d locks were counted", MAX_COUNTERS - 1)
               : NULL;
}

void lock_counts_store(struct lock_counts *counts, struct translator *translator)
{
    if (counts->shared)
        store_counters(counts, translator);
    g_autofree char *missing = shortfall(counts);
    trace_set(writer_db(translator->writer), "lock_counting", DB_TEXT(missing ?: "on"));
    if (missing) {
        g_autofree char *line = g_strconcat("--locks all left tries unknown: ", missing, NULL);
        counts->tell(line);
    }
}
