#include "collector/runtimes/node/program.h"

#include <string.h>

static const struct {
    const char *name;
    enum node_probe probe;
} probed[] = {
    {"uv__work_submit", PROBE_SUBMIT},
    {"uv_queue_work", PROBE_QUEUE_WORK}, // which has a copy of uv__work_submit inlined
    {"uv__fs_work", PROBE_WORK},
    {"uv__queue_work", PROBE_WORK},
    {"uv__getaddrinfo_work", PROBE_WORK},
    {"uv__getnameinfo_work", PROBE_WORK},
    {"uv__fs_done", PROBE_DONE},
    {"uv__queue_done", PROBE_DONE},
    {"uv__getaddrinfo_done", PROBE_DONE},
    {"uv__getnameinfo_done", PROBE_DONE},
    {"uv_async_send", PROBE_ASYNC_SEND},
    {"_ZN4node6worker11MessagePort9OnMessageENS1_21MessageProcessingModeE", PROBE_ON_MESSAGE},
};

// The rest of each name is a type, which changes between versions.
static const char *const constants[V8_CONSTANT_COUNT] = {
    [V8_MAP_TYPE] = "v8dbg_class_Map__instance_type__",
    [V8_FUNCTION_SHARED] = "v8dbg_class_JSFunction__shared__",
    [V8_SHARED_TYPE] = "v8dbg_type_SharedFunctionInfo__",
    [V8_SHARED_SCOPE] = "v8dbg_class_SharedFunctionInfo__name_or_scope_info__",
    [V8_SHARED_SCRIPT] = "v8dbg_class_SharedFunctionInfo__script",
    [V8_SCOPE_TYPE] = "v8dbg_type_ScopeInfo__",
    [V8_SCOPE_LOCAL_COUNT] = "v8dbg_scopeinfo_idx_ncontextlocals",
    [V8_SCOPE_LOCALS] = "v8dbg_scopeinfo_idx_first_vars",
    [V8_SCRIPT_TYPE] = "v8dbg_type_Script__",
    [V8_SCRIPT_NAME] = "v8dbg_class_Script__name__",
    [V8_SCRIPT_SOURCE] = "v8dbg_class_Script__source__",
};

static bool is_probed(const GArray *sites, uint64_t address)
{
    return sites->len && g_array_index(sites, struct probe_site, sites->len - 1).address == address;
}

static void consider(struct node_program *program, const struct symbol *symbol)
{
    for (size_t i = 0; symbol->name[0] == 'v' && i < G_N_ELEMENTS(constants); i++)
        if (g_str_has_prefix(symbol->name, constants[i]))
            program->constants[i] = symbol->address;
    if (!g_str_has_prefix(symbol->name, "uv_") && !g_str_has_prefix(symbol->name, "_ZN4node6w"))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(probed); i++) {
        struct probe_site site = {symbol->address, probed[i].probe};
        if (g_str_equal(symbol->name, probed[i].name) && !is_probed(program->sites, site.address))
            g_array_append_val(program->sites, site);
    }
}

// A stripped libuv shows some jobs being queued, but none being run.
static void drop_half_a_pool(GArray *sites)
{
    for (size_t i = 0; i < sites->len; i++)
        if (g_array_index(sites, struct probe_site, i).cookie == PROBE_WORK)
            return;
    for (size_t i = sites->len; i--;)
        if (g_array_index(sites, struct probe_site, i).cookie < PROBE_ASYNC_SEND)
            g_array_remove_index(sites, i);
}

struct node_program *node_program_new(struct module *module)
{
    struct node_program *program = g_new0(struct node_program, 1);
    program->sites = g_array_new(false, false, sizeof(struct probe_site));
    const GArray *symbols = module_symbols(module);
    for (size_t i = 0; i < symbols->len; i++)
        consider(program, &g_array_index(symbols, struct symbol, i));
    drop_half_a_pool(program->sites);
    return program;
}

void node_program_free(void *data)
{
    struct node_program *program = data;
    g_array_unref(program->sites);
    g_free(program);
}
