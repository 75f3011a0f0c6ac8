// Recognises Go in the files that a process maps, and probes its scheduler.
#include "collector/runtimes/go/process.h"
#include "store/id_map.h"

static struct go_program *examine(struct host *host, struct module *module)
{
    void **programs = host_state(host);
    *programs =
        *programs ?: g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)go_program_free);
    void *program = NULL;
    if (g_hash_table_lookup_extended(*programs, module, NULL, &program))
        return program;
    const char *reason = NULL;
    program = go_built(module) ? go_program_new(module, &reason) : NULL;
    if (reason)
        host_warn(host,
                  "%s is written in Go, but %s, so its threads are shown but not its goroutines",
                  module->path, reason);
    g_hash_table_insert(*programs, module, program);
    return program;
}

static void code_expected(struct host *host, struct module *module)
{
    examine(host, module);
}

static struct go_process *process_new(struct host *host, struct traced_process *traced,
                                      struct go_program *program, uint64_t bias)
{
    struct go_process *process = g_new(struct go_process, 1);
    *process = (struct go_process){.program = program,
                                   .bias = bias,
                                   .host = host,
                                   .traced = traced,
                                   .tasks = traced->tasks,
                                   .goroutines = id_map_new(g_free),
                                   .threads = id_map_new(g_free),

                                   .groups = id_map_new(g_free),
                                   .stopped = g_ptr_array_new()};
    return process;
}

static void process_free(void *data)
{
    struct go_process *process = data;
    GHashTable *maps[] = {process->goroutines, process->threads, process->groups};
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++)
        g_hash_table_unref(maps[i]);
    g_ptr_array_unref(process->stopped);
    g_free(process);
}

// The state is a list, since each library that is written in Go brings a runtime of its own.
static void code_mapped(struct host *host, struct traced_process *traced, void **state,
                        struct module *module, uint64_t bias)
{
    struct go_program *program = examine(host, module);
    if (!program)
        return;
    for (const GSList *link = *state; link; link = link->next)
        if (((struct go_process *)link->data)->program == program)
            return;
    const GArray *sites = program->sites;
    if (!host_attach(host, traced, "on_go", module, (struct probe_site *)sites->data, sites->len))
        return;
    struct go_process *process = process_new(host, traced, program, bias);
    *state = g_slist_append(*state, process);
    go_snapshot(process);
}

static void record(struct host *host G_GNUC_UNUSED, struct traced_process *traced G_GNUC_UNUSED,
                   void **state, struct moment moment, const struct runtime_record *runtime,
                   size_t size)
{
    // A program can also send marks under this adapter's number, and those may hold anything.
    if (runtime->cookie || size < offsetof(struct go_record, frames) ||
        size > sizeof(struct go_record))
        return;
    for (const GSList *link = *state; link; link = link->next)
        go_on_record(link->data, moment, (const struct go_record *)runtime, size);
}

static void stand_in_if_main(void *address G_GNUC_UNUSED, void *value, void *tasks)
{
    const struct goroutine *goroutine = value;
    if (g_strcmp0(goroutine->name, GO_MAIN) == 0)
        task_stands_for_process(tasks, goroutine->actor);
}

// A signal ends it on any thread, and so does the runtime when it finds every goroutine asleep.
static void process_ending(void *state)
{
    const struct go_process *process = ((GSList *)state)->data;
    g_hash_table_foreach(process->goroutines, stand_in_if_main, process->tasks);
}

static void free_state(struct host *host G_GNUC_UNUSED, void *state)
{
    g_slist_free_full(state, process_free);
}

static void finish(struct host *host)
{
    if (*host_state(host))
        g_hash_table_unref(g_steal_pointer(host_state(host)));
}

const struct adapter go_adapter = {
    .name = "go",
    .preempts = true,
    .code_expected = code_expected,
    .code_mapped = code_mapped,
    .record = record,
    .process_ending = process_ending,
    .free_state = free_state,
    .finish = finish,
};
