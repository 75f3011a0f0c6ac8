#include "collector/locks/kernel.h"

#include <inttypes.h>

#include "collector/threads.h"
#include "store/trace.h"

// A lock this near to the kernel's code may be one of its global variables.
enum { KERNEL_IMAGE_BYTES = 1 << 30 };

// Only the first spins are looked at for run queues, since every program meets those early.
enum { MOST_SPINS_EXAMINED = 4096 };

// A stack whose frames may name the lock, once they have names themselves.
struct clue {
    uint32_t resource, stack;
};

struct kernel_locks {
    struct contention_queue *queue;
    const struct queued_contention *entries;
    const struct contention *sleepers;
    GHashTable *resources; // address and type -> resource
    GArray *globals;       // struct clue: one frame, at the lock's own address
    GHashTable *spins;     // set of (resource, stack)
};

struct kernel_locks *kernel_locks_new(struct probes *probes)
{
    struct contention_arrays arrays = probes_contentions(probes);
    struct kernel_locks kernel = {
        .queue = arrays.queue, .entries = arrays.entries, .sleepers = arrays.sleepers};
    if (!kernel.queue)
        return NULL;
    kernel.resources = id_map_new(NULL);
    kernel.globals = g_array_new(false, false, sizeof(struct clue));
    kernel.spins = id_map_new(NULL);
    return g_memdup2(&kernel, sizeof(kernel));
}

void kernel_locks_free(struct kernel_locks *kernel)
{
    if (!kernel)
        return;
    g_hash_table_unref(kernel->resources);
    g_array_unref(kernel->globals);
    g_hash_table_unref(kernel->spins);
    g_free(kernel);
}

static const char *type_of(unsigned flags)
{
    bool has_sides = flags & (CONTENTION_READ | CONTENTION_WRITE);
    return flags & CONTENTION_MUTEX    ? "kernel-mutex"
           : flags & CONTENTION_PERCPU ? "kernel-percpu-rwsem"
           : flags & CONTENTION_SPIN   ? (has_sides ? "kernel-rwlock" : "kernel-spinlock")
           : has_sides                 ? "kernel-rwsem"
           : flags & CONTENTION_RT     ? "kernel-rtmutex"
                                       : "kernel-semaphore";
}

// Instances are numbered, since an address would reveal the kernel's layout.
static uint32_t resource_of(struct translator *translator, const struct contention *contention)
{
    static const char *const names[] = {
        [KNOWN_MMAP_LOCK] = "mmap_lock", [KNOWN_SIGLOCK] = "siglock"};
    struct kernel_locks *kernel = translator->locks->kernel;
    const char *type = type_of(contention->flags);
    const char *known = contention->known < G_N_ELEMENTS(names) ? names[contention->known] : NULL;
    // Freed memory may become a lock of another kind.
    uint64_t key = hash_mix(hash_mix(contention->lock, g_str_hash(type)), contention->known);
    uint32_t resource = id_map_number(kernel->resources, key);
    if (resource)
        return resource;
    g_autofree char *numbered =
        g_strdup_printf("%s #%u", type, g_hash_table_size(kernel->resources) + 1);
    resource = writer_resource(translator->writer, known ?: numbered);
    id_map_put_number(kernel->resources, key, resource);
    describe_lock(translator, resource, type, known);
    if (contention->lock - contention->stack[1] + KERNEL_IMAGE_BYTES <
        UINT64_C(2) * KERNEL_IMAGE_BYTES) {
        // As a return address, which is taken to be one past its place.
        const __u64 address[MAX_KERNEL_FRAMES] = {contention->lock + 1};
        struct clue global = {resource, stacks_add_kernel(translator->stacks, 0, address)};
        g_array_append_val(kernel->globals, global);
    }
    return resource;
}

static void report(struct translator *translator, const struct contention *contention,
                   uint32_t flags)
{
    const struct thread *thread = traced_thread(translator, contention->thread);
    const struct thread *owner = thread_of(translator, contention->owner);
    if (!thread || contention->end_ns > translator->end_ns)
        return;
    uint32_t resource = resource_of(translator, contention);
    uint32_t stack = stacks_add_kernel(translator->stacks, 0, contention->stack);
    GHashTable *spins = translator->locks->kernel->spins;
    if (contention->flags == CONTENTION_SPIN && g_hash_table_size(spins) < MOST_SPINS_EXAMINED)
        id_map_put_number(spins, id_pair(resource, stack), true);
    bool may_sleep = !(contention->flags & CONTENTION_SPIN) || contention->flags & CONTENTION_MUTEX;
    writer_event(translator->writer,
                 &(struct event){.kind = EVENT_CONTENDED,
                                 .ts = trace_time(translator, contention->end_ns),
                                 .value = trace_time(translator, contention->start_ns),
                                 .actor = thread->actor,
                                 .other = owner ? owner->actor : 0,
                                 .resource = resource,
                                 .stack = stack,
                                 .cause = may_sleep ? CAUSE_LOCK : CAUSE_NONE,
                                 .flags = flags | (contention->result ? EVENT_INTERRUPTED : 0)});
}

void kernel_locks_drain(struct translator *translator, uint64_t up_to_ns)
{
    struct kernel_locks *kernel = translator->locks->kernel;
    while (kernel) {
        uint64_t tail = kernel->queue->tail;
        const struct queued_contention *entry = &kernel->entries[tail % QUEUED_CONTENTIONS];
        if (__atomic_load_n(&entry->ticket, __ATOMIC_ACQUIRE) != tail + 1 ||
            entry->contention.end_ns > up_to_ns)
            return;
        report(translator, &entry->contention, 0);
        __atomic_store_n(&kernel->queue->tail, tail + 1, __ATOMIC_RELEASE);
    }
}

void kernel_locks_stop(struct translator *translator, uint64_t end_ns)
{
    struct kernel_locks *kernel = translator->locks->kernel;
    for (size_t i = 0; kernel && i < SLEEPER_SLOTS; i++) {
        struct contention open = kernel->sleepers[i];
        open.end_ns = end_ns;
        open.result = 0;
        if (open.lock && open.start_ns < end_ns)
            report(translator, &open, EVENT_SNAPSHOT);
    }
}

// A run queue's lock is known by the function that takes it.
static void name_if_run_queue(void *spin, void *unused, void *db)
{
    (void)unused;
    db_run(db,
           "WITH RECURSIVE callers(id, level) AS (SELECT ?1, 0 UNION ALL"
           " SELECT caller_id, level + 1 FROM _stacks JOIN callers USING (id) WHERE caller_id)"
           " UPDATE _lock_facts SET class = 'rq_lock' WHERE resource_id = ?2 AND class IS NULL AND"
           " (SELECT function = 'schedule' OR function GLOB 'raw_spin_rq_lock*'"
           " OR function GLOB '*__task_rq_lock'"
           " FROM callers CROSS JOIN _stacks USING (id) CROSS JOIN _frames USING (address_id)"
           " WHERE function NOT GLOB '*spin_lock*' ORDER BY level LIMIT 1)",
           DB_INT((uint32_t)GPOINTER_TO_SIZE(spin)), DB_INT(GPOINTER_TO_SIZE(spin) >> 32));
}

void kernel_locks_finish(struct translator *translator)
{
    struct kernel_locks *kernel = translator->locks->kernel;
    struct db *db = writer_db(translator->writer);
    g_autofree char *state =
        !kernel ? g_strdup("this kernel has no contention tracepoints, which came in Linux 5.19")
        : kernel->queue->lost ? g_strdup_printf("%" PRIu64 " waits did not fit in the buffer",
                                                (uint64_t)kernel->queue->lost)
                              : g_strdup("on");
    trace_set(db, "kernel_locks", DB_TEXT(state));
    if (kernel)
        g_hash_table_foreach(kernel->spins, name_if_run_queue, db);
    for (size_t i = 0; kernel && i < kernel->globals->len; i++) {
        struct clue global = g_array_index(kernel->globals, struct clue, i);
        db_run(db,
               "UPDATE _resources SET name = ifnull((SELECT function FROM _stacks s"
               " JOIN _frames USING (address_id) WHERE s.id = ?), name) WHERE id = ?",
               DB_INT(global.stack), DB_INT(global.resource));
    }
}
