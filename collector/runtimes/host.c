#include "collector/runtimes/host.h"

#include <unistd.h>

#include "collector/runtimes/publish.h"
#include "collector/runtimes/task_table.h"
#include "collector/runtimes/uprobes.h"
#include "store/id_map.h"
#include "store/trace.h"

extern const struct adapter asyncio_adapter;
extern const struct adapter delay_adapter;
extern const struct adapter erlang_adapter;
extern const struct adapter go_adapter;
extern const struct adapter header_adapter;
extern const struct adapter node_adapter;
extern const struct adapter span_adapter;
extern const struct adapter tokio_adapter;

static const struct adapter *const adapters[ADAPTER_LIMIT] = {
    [ADAPTER_ASYNCIO] = &asyncio_adapter, [ADAPTER_GO] = &go_adapter,
    [ADAPTER_HEADER] = &header_adapter,   [ADAPTER_NODE] = &node_adapter,
    [ADAPTER_SPAN] = &span_adapter,       [ADAPTER_DELAY] = &delay_adapter,
    [ADAPTER_TOKIO] = &tokio_adapter,     [ADAPTER_ERLANG] = &erlang_adapter,
};

struct hosted_process {
    struct traced_process views[ADAPTER_LIMIT];
    void *states[ADAPTER_LIMIT];
    struct host *host;
    uint64_t image;
    uint64_t began_ns;    // 0 unless by exec
    GArray *links;        // descriptors
    unsigned attachments; // with those that it did not live to get
    bool is_held;
    int memory; // a descriptor, once needed
};

struct host {
    void (*tell)(const char *message);
    char *const *command;
    struct files *files;
    struct broker *broker;
    struct probes *probes;
    struct task_sink sink;
    struct uprobes *uprobes;
    GHashTable *processes; // image -> struct hosted_process
    GHashTable *warnings;
    GPtrArray *folders;
    void *states[ADAPTER_LIMIT];
    enum adapter_id current; // the adapter being called
    uint32_t shown_stack;
    bool probed_late;
};

#define FOR_EACH_ADAPTER_WITH(host, hook)                                         \
    for ((host)->current = 0; (host)->current < ADAPTER_LIMIT; (host)->current++) \
        if (adapters[(host)->current] && adapters[(host)->current]->hook)

static void free_process(void *data)
{
    struct hosted_process *process = data;
    struct host *host = process->host;
    uprobes_retire(host->uprobes, process->links);
    FOR_EACH_ADAPTER_WITH(host, free_state)
    {
        if (process->states[host->current])
            adapters[host->current]->free_state(host, process->states[host->current]);
    }
    for (int id = 0; id < ADAPTER_LIMIT; id++)
        tasks_free(process->views[id].tasks);
    if (process->memory >= 0)
        close(process->memory);
    g_array_unref(process->links);
    g_free(process);
}

struct host *host_new(void (*tell)(const char *message))
{
    struct host *host = g_new0(struct host, 1);
    host->tell = tell;
    host->processes = id_map_new(free_process);
    host->warnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    host->folders = g_ptr_array_new_with_free_func(g_free);
    return host;
}

void host_free(struct host *host)
{
    if (!host)
        return;
    g_hash_table_unref(host->processes);
    g_hash_table_unref(host->warnings);
    g_ptr_array_unref(host->folders);
    uprobes_free(host->uprobes);
    task_sink_clear(&host->sink);
    g_free(host);
}

char **host_environment(struct host *host, char *const *command)
{
    host->command = command;
    char **environment = g_get_environ();
    FOR_EACH_ADAPTER_WITH(host, prepare_launch)
    {
        environment = adapters[host->current]->prepare_launch(host, environment);
    }
    return environment;
}

void host_start(struct host *host, struct writer *writer, struct files *files,
                struct broker *broker, struct probes *probes, const uint64_t *start_ns)
{
    host->files = files;
    host->broker = broker;
    host->probes = probes;
    host->uprobes = uprobes_new(broker, probes, host->tell);
    task_sink_init(&host->sink, writer, start_ns);
}

static struct traced_process *view_of(struct host *host, struct hosted_process *process)
{
    struct traced_process *view = &process->views[host->current];
    if (!view->tasks)
        view->tasks = tasks_new(&host->sink, view->pid, adapters[host->current]->name);
    return view;
}

static struct hosted_process *owner_of(const struct host *host, struct traced_process *view)
{
    return (struct hosted_process *)(view - host->current);
}

static void show_code(struct host *host, struct hosted_process *process,
                      const struct mapping *mapping, bool is_inherited)
{
    if (!module_is_native(mapping->module))
        return;
    FOR_EACH_ADAPTER_WITH(host, code_mapped)
    {
        if (!is_inherited || adapters[host->current]->follows_forks)
            adapters[host->current]->code_mapped(host, view_of(host, process),
                                                 &process->states[host->current], mapping->module,
                                                 mapping->bias);
    }
}

void host_code_expected(struct host *host, struct module *module)
{
    if (!module_is_native(module))
        return;
    FOR_EACH_ADAPTER_WITH(host, code_expected)
    {
        adapters[host->current]->code_expected(host, module);
    }
}

static void release_if_ready(struct host *host, struct hosted_process *process, uint64_t image)
{
    process->is_held = false;
    FOR_EACH_ADAPTER_WITH(host, keeps_holding)
    {
        process->is_held |=
            adapters[host->current]->keeps_holding(host, process->states[host->current]);
    }
    if (!process->is_held)
        probes_release(host->probes, image);
}

static bool outran_its_probes(struct host *host, const struct hosted_process *process)
{
    enum { OWN_WAIT_NS = 500000000 }; // that of whywait.h
    const struct hold_start *hold = probes_hold(host->probes, process->views->pid, process->image);
    return hold ? hold->is_late : monotonic_ns() - process->began_ns > OWN_WAIT_NS;
}

static void note_any_late_start(struct host *host, const struct hosted_process *process)
{
    if (!outran_its_probes(host, process))
        return;
    uint64_t start = *host->sink.start_ns;
    writer_event(host->sink.writer,
                 &(struct event){.kind = EVENT_GAP,
                                 .flags = EVENT_TASK,
                                 .ts = (int64_t)(MAX(process->began_ns, start) - start),
                                 .value = (int64_t)(monotonic_ns() - start)});
    host->probed_late = true;
    host_warn(host, "a program's probes went on late, so its first tasks, spans or delays may be "
                    "missing");
}

bool host_probed_late(const struct host *host)
{
    return host->probed_late;
}

void host_code_mapped(struct host *host, const struct address_space *space,
                      const struct mapping *mapping)
{
    struct hosted_process *process = id_map_get(host->processes, space->image);
    if (!process)
        return;
    unsigned earlier_attachments = process->attachments;
    show_code(host, process, mapping, false);
    if (!process->is_held)
        return;
    if (process->began_ns && process->attachments > earlier_attachments)
        note_any_late_start(host, process);
    release_if_ready(host, process, space->image);
}

void host_process_began(struct host *host, const struct address_space *space,
                        enum process_origin origin, uint64_t program_key, uint64_t began_ns)
{
    struct hosted_process *process = g_new0(struct hosted_process, 1);
    for (int id = 0; id < ADAPTER_LIMIT; id++)
        process->views[id] = (struct traced_process){space->pid, origin == ORIGIN_ATTACH, NULL};
    process->host = host;
    process->image = space->image;
    process->began_ns = origin == ORIGIN_EXEC ? began_ns : 0;
    process->links = g_array_new(false, false, sizeof(int));
    process->memory = -1;
    id_map_put(host->processes, space->image, process);
    g_autoptr(GHashTable) shown = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < space->code->len; i++) {
        const struct mapping *mapping = &g_array_index(space->code, struct mapping, i);
        if (g_hash_table_add(shown, mapping->module))
            show_code(host, process, mapping, origin == ORIGIN_FORK);
    }
    // Most forks are about to exec, so runtimes do not probe them, and they are never held.
    if (origin == ORIGIN_FORK)
        return;
    if (process->began_ns && process->attachments)
        note_any_late_start(host, process);
    release_if_ready(host, process, space->image);
    if (program_key && !process->attachments && !process->is_held)
        probes_release(host->probes, program_key);
}

void host_record(struct host *host, const struct address_space *space, struct moment moment,
                 const struct runtime_record *record)
{
    struct hosted_process *process = id_map_get(host->processes, space->image);
    const struct adapter *adapter =
        record->adapter < ADAPTER_LIMIT ? adapters[record->adapter] : NULL;
    if (!process || !adapter || !adapter->record)
        return;
    host->current = record->adapter;
    adapter->record(host, view_of(host, process), &process->states[host->current], moment, record,
                    record->size);
}

void host_process_exits(struct host *host, const struct address_space *space, struct moment at)
{
    struct hosted_process *process = id_map_get(host->processes, space->image);
    for (int id = 0; process && id < ADAPTER_LIMIT; id++)
        if (process->views[id].tasks)
            tasks_exit(process->views[id].tasks, at);
}

void host_process_ended(struct host *host, const struct address_space *space, int64_t ts)
{
    struct hosted_process *process = id_map_get(host->processes, space->image);
    FOR_EACH_ADAPTER_WITH(host, process_ending)
    {
        if (process && process->states[host->current])
            adapters[host->current]->process_ending(process->states[host->current]);
    }
    for (int id = 0; process && id < ADAPTER_LIMIT; id++)
        if (process->views[id].tasks)
            tasks_end_all(process->views[id].tasks, ts);
    id_map_remove(host->processes, space->image);
}

void host_detach(struct host *host)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, host->processes);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        uprobes_detach(host->uprobes, ((struct hosted_process *)process)->links);
    uprobes_detach_retired(host->uprobes);
}

void host_finish(struct host *host)
{
    g_hash_table_remove_all(host->processes);
    FOR_EACH_ADAPTER_WITH(host, finish)
    {
        adapters[host->current]->finish(host);
    }
    trace_set(writer_db(host->sink.writer), "held_ns", DB_INT(probes_held_ns(host->probes)));
}

void host_note_preemption(struct host *host)
{
    if (adapters[host->current]->preempts)
        trace_set(writer_db(host->sink.writer), "preemptive_runtime",
                  DB_TEXT(adapters[host->current]->name));
}

bool host_attach(struct host *host, struct traced_process *process, const char *program,
                 struct module *module, const struct probe_site *sites, size_t count)
{
    g_autoptr(GError) error = NULL;
    host_note_preemption(host);
    owner_of(host, process)->attachments++;
    struct uprobe_request request = {(int)process->pid, program, module, sites, count,
                                     host->current};
    if (uprobes_attach(host->uprobes, &request, owner_of(host, process)->links, &error))
        return true;
    if (error)
        host_warn(host, "cannot probe %s (%s), so its threads are shown but not its tasks",
                  module->path, error->message);
    return false;
}

void host_warn(struct host *host, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!g_hash_table_add(host->warnings, text))
        return;
    host->tell(text);
    g_autofree char *key = g_strdup_printf("warning_%u", g_hash_table_size(host->warnings));
    if (host->sink.writer)
        trace_set(writer_db(host->sink.writer), key, DB_TEXT(text));
}

const char *host_publish(struct host *host, const char *name, const char *contents, size_t size)
{
    char *folder = publish_file(name, contents, size);
    g_ptr_array_add(host->folders, folder);
    return folder;
}

void **host_state_of(struct host *host, enum adapter_id adapter)
{
    return &host->states[adapter];
}

uint32_t host_actor_on(struct host *host, struct traced_process *process, uint32_t thread)
{
    const struct traced_process *views = owner_of(host, process)->views;
    for (int id = 0; id < ADAPTER_LIMIT; id++)
        if (views[id].tasks && tasks_polled_by(views[id].tasks, thread))
            return tasks_polled_by(views[id].tasks, thread);
    return thread;
}

char *const *host_command(struct host *host)
{
    return host->command;
}

void host_release_module(struct host *host, struct traced_process *process)
{
    probes_release(host->probes, ~owner_of(host, process)->image);
}

struct db *host_trace(struct host *host)
{
    return writer_db(host->sink.writer);
}

void **host_state(struct host *host)
{
    return &host->states[host->current];
}

void host_show_stack(struct host *host, uint32_t stack)
{
    host->shown_stack = stack;
}

uint32_t host_take_stack(struct host *host)
{
    uint32_t stack = host->shown_stack;
    host->shown_stack = 0;
    return stack;
}

struct awaited host_file(struct host *host, uint64_t key, bool writing)
{
    struct open_file *file = files_find(host->files, key);
    if (!file || file->type == FILE_REGULAR)
        return (struct awaited){.cause = CAUSE_POLL};
    return (struct awaited){.cause = file->cause,
                            .resource = files_resource(host->files, file, writing)};
}

bool host_read(struct host *host, struct traced_process *process, uint64_t address, void *bytes,
               size_t size)
{
    struct hosted_process *owner = owner_of(host, process);
    if (owner->memory < 0)
        owner->memory = broker_open_process(host->broker, (int)process->pid, PROCESS_MEMORY);
    return pread(owner->memory, bytes, size, (off_t)address) == (ssize_t)size;
}
