// Says what a goroutine waits for, and names locks and channels.
#include <inttypes.h>

#include "collector/runtimes/go/process.h"
#include "store/id_map.h"

// Where the semaphores lie in a Mutex, an RWMutex and a WaitGroup.
enum { MUTEX_SEMAPHORE = 4, WRITER_SEMAPHORE = 8, READER_SEMAPHORE = 12, GROUP_SEMAPHORE = 8 };

// Resources' keys, above any address.
enum kind { KIND_CHANNEL = 1, KIND_GROUP, KIND_LOCK, KIND_COLLECTOR };

static uint64_t key_of(enum kind kind, uint64_t number)
{
    return (uint64_t)kind << 56 ^ number;
}

// The package-level variable that holds an address, for g_free(); or NULL.
static char *variable_at(const struct go_process *process, uint64_t address)
{
    struct module *module = process->program->module;
    uint64_t own = address - process->bias;
    const struct symbol *symbol =
        own >= module->lowest && own < module->highest ? module_symbol(module, own) : NULL;
    if (!symbol)
        return NULL;
    return own == symbol->address
               ? g_strdup(symbol->name)
               : g_strdup_printf("%s+0x%" PRIx64, symbol->name, own - symbol->address);
}

static uint32_t resource_at(struct go_process *process, enum kind kind, uint64_t address,
                            const char *type)
{
    uint64_t key = key_of(kind, address);
    uint32_t known = tasks_known_resource(process->tasks, key);
    if (known)
        return known;
    g_autofree char *name =
        variable_at(process, address) ?: g_strdup_printf("%s 0x%" PRIx64, type, address);
    return tasks_resource(process->tasks, key, name);
}

static uint32_t lock_at(struct go_process *process, uint64_t address, const char *go_type,
                        const char *type)
{
    uint32_t lock = tasks_known_resource(process->tasks, key_of(KIND_LOCK, address));
    if (lock || !address)
        return lock;
    lock = resource_at(process, KIND_LOCK, address, go_type);
    tasks_set_lock_type(process->tasks, lock, type);
    return lock;
}

struct go_group *go_group_at(struct go_process *process, uint64_t address)
{
    struct go_group *group = id_map_get(process->groups, address);
    if (group)
        return group;
    group = g_new0(struct go_group, 1);
    group->resource = resource_at(process, KIND_GROUP, address, "sync.WaitGroup");
    id_map_put(process->groups, address, group);
    return group;
}

// A buffer of empty values holds nothing but a count, so whoever fills it takes a permit.
struct awaited go_channel_awaited(struct go_process *process, const struct go_channel *channel,
                                  bool sending)
{
    uint64_t address = channel->address;
    if (sending && channel->head.capacity && !channel->head.element_size)
        return (struct awaited){.cause = CAUSE_LOCK,
                                .resource = lock_at(process, address, "chan", "semaphore")};
    return (struct awaited){.cause = CAUSE_CONDITION,
                            .resource =
                                address ? resource_at(process, KIND_CHANNEL, address, "chan") : 0,
                            .for_room = sending};
}

struct awaited go_collector(struct go_process *process, const char *what)
{
    uint32_t resource =
        tasks_resource(process->tasks, key_of(KIND_COLLECTOR, g_str_hash(what)), what);
    return (struct awaited){.cause = CAUSE_GC, .resource = resource};
}

static uint32_t lock_awaited(struct go_process *process, uint64_t semaphore, unsigned traits)
{
    unsigned offset = traits & GO_IN_MUTEX        ? MUTEX_SEMAPHORE
                      : traits & GO_IN_WRITE_LOCK ? WRITER_SEMAPHORE
                      : traits & GO_IN_READ_LOCK  ? READER_SEMAPHORE
                                                  : 0;
    uint64_t address = semaphore ? semaphore - offset : 0;
    if (traits & (GO_IN_WRITE_LOCK | GO_IN_READ_LOCK))
        return lock_at(process, address, "sync.RWMutex", "rwlock");
    return lock_at(process, address, traits & GO_IN_MUTEX ? "sync.Mutex" : "poll.FD", "mutex");
}

static struct awaited file_awaited(struct go_process *process, uint64_t file, unsigned traits)
{
    bool writing = traits & GO_IN_WRITE;
    struct awaited awaited = host_file(process->host, file, writing);
    awaited.for_room = writing && !(traits & GO_IN_CONNECT);
    return awaited;
}

struct awaited go_awaited(struct go_process *process, const struct goroutine *goroutine,
                          const struct go_stack *stack, const struct go_channel *channel)
{
    unsigned traits = stack->traits;
    uint64_t semaphore = goroutine->semaphore;
    // Allocating, and so the collector, can come in the middle of any of the others.
    if (traits & (GO_IN_ASSIST | GO_IN_COLLECTOR))
        return go_collector(process, traits & GO_IN_ASSIST ? "mark assist" : "collection");
    if (traits & GO_IN_LOCK)
        return (struct awaited){.cause = CAUSE_LOCK,
                                .resource = lock_awaited(process, semaphore, traits)};
    if (traits & GO_IN_GROUP)
        return (struct awaited){
            .cause = CAUSE_JOIN,
            .resource =
                semaphore ? go_group_at(process, semaphore - GROUP_SEMAPHORE)->resource : 0};
    if (traits & GO_IN_SLEEP)
        return (struct awaited){.cause = CAUSE_TIMER};
    if (traits & GO_IN_POLL)
        return file_awaited(process, goroutine->file, traits);
    if (traits & (GO_IN_SEND | GO_IN_RECEIVE))
        return go_channel_awaited(process, channel, traits & GO_IN_SEND);
    return (struct awaited){.cause = CAUSE_CONDITION};
}
