// Node.js. A module that is loaded at launch tells of promises and callbacks, and probes on libuv
// tell of the thread pool and of messages between threads.
#include <string.h>

#include "collector/runtimes/node/events.h"
#include "collector/runtimes/node/frames.h"
#include "collector/runtimes/node/launch.h"

// A file that may hold a part of Node.
struct part {
    struct module *module;
    uint64_t bias;
};

struct node {
    bool is_named_node;
    GArray *parts;
    // NULL until the module has spoken.
    struct libuv *libuv;
    struct node_events *events;
    struct js_frames *frames;
};

static void code_mapped(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias)
{
    const char *slash = strrchr(module->path, '/'), *name = slash ? slash + 1 : module->path;
    bool is_node = g_str_equal(name, "node") || g_str_equal(name, "nodejs") ||
                   g_str_has_prefix(name, "libnode.so");
    if (process->attached && is_node)
        host_warn(host, "Node's tasks can only be seen in a program that whywait launches, so its "
                        "threads are shown instead");
    bool is_library = strstr(name, ".so") || g_str_has_suffix(name, ".node");
    if (process->attached || (is_library && !is_node && !g_str_has_prefix(name, "libuv.so")))
        return;
    struct node *node = *state = *state ?: g_new0(struct node, 1);
    node->parts = node->parts ?: g_array_new(false, false, sizeof(struct part));
    for (size_t i = 0; i < node->parts->len; i++)
        if (g_array_index(node->parts, struct part, i).module == module)
            return;
    g_array_append_val(node->parts, ((struct part){module, bias}));
    node->is_named_node |= is_node;
}

static const struct node_program *program_of(struct host *host, struct module *module)
{
    GHashTable **programs = (GHashTable **)host_state(host);
    *programs = *programs ?: g_hash_table_new_full(NULL, NULL, NULL, node_program_free);
    if (!g_hash_table_contains(*programs, module))
        g_hash_table_insert(*programs, module, node_program_new(module));
    return g_hash_table_lookup(*programs, module);
}

static bool shows_pool(const struct node_program *program)
{
    for (size_t i = 0; i < program->sites->len; i++)
        if (g_array_index(program->sites, struct probe_site, i).cookie == PROBE_WORK)
            return true;
    return false;
}

static void begin(struct host *host, struct traced_process *process, struct node *node)
{
    node->libuv = libuv_new(process->tasks);
    node->events = node_events_new(host, process->tasks, node->libuv);
    bool has_pool = false;
    for (size_t i = 0; i < node->parts->len; i++) {
        const struct part *part = &g_array_index(node->parts, struct part, i);
        const struct node_program *program = program_of(host, part->module);
        if (program->sites->len)
            host_attach(host, process, "on_probe", part->module,
                        (struct probe_site *)program->sites->data, program->sites->len);
        has_pool |= shows_pool(program);
        node->frames = node->frames ?: js_frames_new(host, process, program, part->bias);
    }
    if (!has_pool)
        host_warn(host, "this Node's libuv has no symbols, so its thread pool is shown as threads");
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *record, size_t size)
{
    struct node *node = *state;
    if (record->cookie == COOKIE_MARKS) {
        if (node && !node->events)
            begin(host, process, node);
        host_release_module(host, process);
    }
    if (!node || !node->events)
        return;
    if (record->cookie == COOKIE_FRAMES) {
        size_t count = (size - sizeof(*record)) / sizeof(struct listed_frame);
        const struct listed_frame *listed = ((const struct frames_record *)record)->frames;
        host_show_stack(host, node->frames ? js_frames_stack(node->frames, listed, count) : 0);
    } else if (record->cookie <= PROBE_ON_MESSAGE) {
        libuv_on_probe(node->libuv, at, (const struct probe_record *)record);
    } else {
        node_events_read(node->events, at, record);
    }
}

static void process_ending(void *state)
{
    const struct node *node = state;
    if (node->events)
        node_events_end_idle(node->events);
}

static void free_state(struct host *host, void *state)
{
    struct node *node = state;
    if (node->is_named_node && !node->events)
        host_warn(host, "Node's tasks can only be seen in versions 20 to 26, run with NODE_OPTIONS "
                        "kept and without the permission model or another root, so threads are "
                        "shown instead; if Node did not start, record with --no-modules");
    js_frames_free(node->frames);
    node_events_free(node->events);
    libuv_free(node->libuv);
    g_array_unref(node->parts);
    g_free(node);
}

static void finish(struct host *host)
{
    g_clear_pointer((GHashTable **)host_state(host), g_hash_table_unref);
}

const struct adapter node_adapter = {.name = "node",
                                     .prepare_launch = node_prepare_launch,
                                     .code_mapped = code_mapped,
                                     .record = on_record,
                                     .process_ending = process_ending,
                                     .free_state = free_state,
                                     .finish = finish};
