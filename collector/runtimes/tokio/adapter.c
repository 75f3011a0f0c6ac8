// Recognises Tokio in the files that a process maps, and probes it.
#include "collector/runtimes/adapter.h"

#include "collector/runtimes/tokio/events.h"

// Types are read while the program runs, and reading more than this would let the ring overflow.
enum { LARGEST_DEBUG_INFO = 64 << 20 };

struct examined_file {
    struct program *program; // or NULL
    struct async_stacks *stacks;
};

struct process {
    struct events *events;
    struct mapped_program mapped[TOKIO_MAX_BINARIES];
    unsigned count;
};

static void free_file(void *data)
{
    struct examined_file *file = data;
    async_stacks_free(file->stacks);
    program_free(file->program);
    g_free(file);
}

static const struct examined_file *examine(struct host *host, struct module *module)
{
    void **files = host_state(host);
    *files = *files ?: g_hash_table_new_full(NULL, NULL, NULL, free_file);
    struct examined_file *file = g_hash_table_lookup(*files, module);
    if (file)
        return file;
    file = g_new0(struct examined_file, 1);
    g_hash_table_insert(*files, module, file);
    if (!rust_file_mentions(module, "src/runtime/task/state.rs"))
        return file;
    const char *reason = NULL;
    file->program = program_new(module, &reason);
    uint64_t debug_info = section_size(module, ".debug_info");
    if (!file->program)
        host_warn(host, "%s uses Tokio, but %s, so its threads are shown but not its tasks",
                  module->path, reason);
    else if (debug_info > LARGEST_DEBUG_INFO)
        host_warn(host, "%s has too much debug information to show its async stacks", module->path);
    else if (debug_info)
        file->stacks = async_stacks_new(module);
    return file;
}

static void code_expected(struct host *host, struct module *module)
{
    examine(host, module);
}

static void code_mapped(struct host *host, struct traced_process *traced, void **state,
                        struct module *module, uint64_t bias)
{
    const struct examined_file *file = examine(host, module);
    if (!file->program)
        return;
    struct process *process = *state = *state ?: g_new0(struct process, 1);
    process->events = process->events ?: events_new(traced->tasks);
    // A file's probes follow it to wherever it is mapped next.
    for (unsigned i = 0; i < process->count; i++) {
        if (process->mapped[i].program == file->program) {
            process->mapped[i].bias = bias;
            return;
        }
    }
    if (process->count == TOKIO_MAX_BINARIES)
        return;
    g_autoptr(GArray) sites = g_array_copy(file->program->sites);
    for (size_t i = 0; i < sites->len; i++)
        g_array_index(sites, struct probe_site, i).cookie |=
            process->count << TOKIO_BINARY_SHIFT | (file->stacks ? TOKIO_COPY_FUTURE : 0);
    if (host_attach(host, traced, "on_tokio", module, (struct probe_site *)sites->data, sites->len))
        process->mapped[process->count++] =
            (struct mapped_program){file->program, file->stacks, bias};
}

static void record(struct host *host G_GNUC_UNUSED, struct traced_process *traced G_GNUC_UNUSED,
                   void **state, struct moment moment, const struct runtime_record *runtime,
                   size_t size)
{
    struct process *process = *state;
    unsigned index = runtime->cookie >> TOKIO_BINARY_SHIFT;
    if (process && index < process->count)
        events_add(process->events, &process->mapped[index], moment,
                   (const struct tokio_record *)runtime, size);
}

static void free_state(struct host *host G_GNUC_UNUSED, void *state)
{
    struct process *process = state;
    events_free(process->events);
    g_free(process);
}

static void finish(struct host *host)
{
    if (*host_state(host))
        g_hash_table_unref(g_steal_pointer(host_state(host)));
}

const struct adapter tokio_adapter = {
    .name = "tokio",
    .code_expected = code_expected,
    .code_mapped = code_mapped,
    .record = record,
    .free_state = free_state,
    .finish = finish,
};
