#include <string.h>

#include "bpf/span_records.h"
#include "collector/runtimes/host.h"
#include "collector/runtimes/span/exits.h"
#include "collector/runtimes/span/span.h"
#include "store/id_map.h"

enum { MOST_FUNCTIONS_PER_MODULE = 64, MOST_LEARNT_SITES = 256 };

struct probed_function {
    char *name;
    bool jumps_away;
};

struct probed_module {
    GArray *sites;       // struct probe_site: entries and returns
    GArray *after_calls; // the same. They are tried apart, since the kernel may refuse any of them
    uint64_t matched;    // bit N: it has a function of the Nth name
};

struct spans {
    char *const *names;
    uint64_t matched, all;
    GArray *functions;   // struct probed_function, by number
    GHashTable *modules; // struct module -> struct probed_module
    GPtrArray *searched; // the same modules, in order
};

struct placement {
    struct module *module;
    uint64_t bias;
};

struct span_process {
    GArray *placements;
    GHashTable *return_sites; // set of those that have a probe; see site_key()
    unsigned learnt;
    uint64_t matched;
    bool is_dynamic, has_libc;
};

static struct spans *spans_of(struct host *host)
{
    return *host_state_of(host, ADAPTER_SPAN);
}

static void free_module(void *data)
{
    struct probed_module *probed = data;
    g_array_unref(probed->sites);
    g_array_unref(probed->after_calls);
    g_free(probed);
}

void spans_choose(struct host *host, char *const *names)
{
    struct spans *spans = g_new(struct spans, 1);
    *spans = (struct spans){.names = names,
                            .all = (UINT64_C(1) << g_strv_length((char **)names)) - 1,
                            .functions = g_array_new(false, false, sizeof(struct probed_function)),
                            .modules = g_hash_table_new_full(NULL, NULL, NULL, free_module),
                            .searched = g_ptr_array_new()};
    *host_state_of(host, ADAPTER_SPAN) = spans;
}

void spans_free(struct host *host)
{
    struct spans *spans = g_steal_pointer(host_state_of(host, ADAPTER_SPAN));
    if (!spans)
        return;
    for (size_t i = 0; i < spans->functions->len; i++)
        g_free(g_array_index(spans->functions, struct probed_function, i).name);
    g_array_unref(spans->functions);
    g_hash_table_unref(spans->modules);
    g_ptr_array_unref(spans->searched);
    g_free(spans);
}

bool spans_check(struct host *host, GError **error)
{
    const struct spans *spans = spans_of(host);
    for (size_t i = 0; spans && spans->names[i]; i++) {
        if (spans->matched >> i & 1)
            continue;
        g_autofree char *near = nearest_names(spans->searched, spans->names[i]);
        return fail(error, "--span: no function is called '%s'; %s%s", spans->names[i],
                    near ? "the nearest are " : "it may have been inlined, or its symbol stripped",
                    near ?: "");
    }
    return true;
}

// Functions of one name share a number, so that one overload calling another is one call.
static uint32_t number_of(struct spans *spans, const struct function *function, bool jumps_away)
{
    uint32_t number = 0;
    while (number < spans->functions->len &&
           strcmp(g_array_index(spans->functions, struct probed_function, number).name,
                  function->name) != 0)
        number++;
    if (number == spans->functions->len)
        g_array_append_val(spans->functions,
                           ((struct probed_function){.name = g_strdup(function->name)}));
    g_array_index(spans->functions, struct probed_function, number).jumps_away |= jumps_away;
    return number;
}

static void add_sites(GArray *sites, const GArray *addresses, uint32_t cookie)
{
    for (size_t i = 0; i < addresses->len; i++)
        g_array_append_val(sites,
                           ((struct probe_site){g_array_index(addresses, uint64_t, i), cookie}));
}

static void add_function(struct host *host, struct module *module, const struct function *function,
                         struct probed_module *probed)
{
    struct spans *spans = spans_of(host);
    g_auto(exits_t) exits = {0};
    if (!exits_find(module, function, &exits) || spans->functions->len > SPAN_FUNCTION_MASK) {
        host_warn(host, "--span: the code of %s is not understood, so it is not probed",
                  function->name);
        return;
    }
    uint32_t cookie =
        number_of(spans, function, exits.jumps_away) | (function->is_go ? SPAN_IN_GO : 0);
    add_sites(probed->after_calls, exits.after_calls, cookie | SPAN_AFTER_CALL);
    // The entry goes on last, so that no call begins that cannot be seen to end.
    add_sites(probed->sites, exits.returns, cookie | SPAN_AT_RETURN);
    g_array_append_val(probed->sites, ((struct probe_site){exits.entry, cookie}));
}

static const struct probed_module *examine(struct host *host, struct module *module)
{
    struct spans *spans = spans_of(host);
    struct probed_module *probed = g_hash_table_lookup(spans->modules, module);
    if (probed)
        return probed;
    probed = g_new(struct probed_module, 1);
    *probed = (struct probed_module){g_array_new(false, false, sizeof(struct probe_site)),
                                     g_array_new(false, false, sizeof(struct probe_site)), 0};
    g_hash_table_insert(spans->modules, module, probed);
    g_ptr_array_add(spans->searched, module);
    g_autoptr(GHashTable) taken = id_map_new(NULL);
    for (size_t i = 0; spans->names[i]; i++) {
        g_autoptr(GArray) found = functions_named(module, spans->names[i]);
        probed->matched |= (uint64_t)(found->len > 0) << i;
        if (found->len > MOST_FUNCTIONS_PER_MODULE)
            host_warn(host, "--span: %u functions are called %s, and only %d are probed",
                      found->len, spans->names[i], MOST_FUNCTIONS_PER_MODULE);
        for (size_t j = 0; j < MIN(found->len, MOST_FUNCTIONS_PER_MODULE); j++) {
            const struct function *function = &g_array_index(found, struct function, j);
            if (g_hash_table_add(taken, GSIZE_TO_POINTER(function->start)))
                add_function(host, module, function, probed);
        }
    }
    spans->matched |= probed->matched;
    return probed;
}

static void *site_key(uint64_t address, uint32_t cookie)
{
    return GSIZE_TO_POINTER(address << 16 | (cookie & SPAN_FUNCTION_MASK));
}

static void attach(struct host *host, struct traced_process *process, struct module *module,
                   const GArray *sites)
{
    if (sites->len)
        host_attach(host, process, "on_span_probe", module, (struct probe_site *)sites->data,
                    sites->len);
}

static void code_mapped(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias)
{
    if (!spans_of(host) || module->file < 0)
        return;
    struct span_process *own = *state;
    if (!own) {
        *state = own = g_new0(struct span_process, 1);
        own->placements = g_array_new(false, false, sizeof(struct placement));
        own->return_sites = id_map_new(NULL);
    }
    g_array_append_val(own->placements, ((struct placement){module, bias}));
    const struct probed_module *probed = examine(host, module);
    attach(host, process, module, probed->after_calls);
    attach(host, process, module, probed->sites);
    for (size_t i = 0; i < probed->after_calls->len; i++) {
        const struct probe_site *site = &g_array_index(probed->after_calls, struct probe_site, i);
        g_hash_table_add(own->return_sites, site_key(site->address + bias, site->cookie));
    }
    own->matched |= probed->matched;
    own->has_libc |= module_is_libc(module);
    own->is_dynamic |= module->interpreter != NULL;
}

static bool keeps_holding(struct host *host, void *state)
{
    const struct span_process *own = state;
    return own && own->is_dynamic && !own->has_libc && own->matched != spans_of(host)->all;
}

// Where a call through a pointer returns to shows only once it is made.
static void learn_return_site(struct host *host, struct traced_process *process,
                              struct span_process *own, const struct span_record *record)
{
    uint32_t cookie = record->runtime.cookie;
    if (own->learnt == MOST_LEARNT_SITES ||
        !g_hash_table_add(own->return_sites, site_key(record->return_address, cookie)))
        return;
    for (size_t i = own->placements->len; i--;) {
        const struct placement *placed = &g_array_index(own->placements, struct placement, i);
        struct probe_site site = {record->return_address - placed->bias, cookie | SPAN_AFTER_CALL};
        if (follows_a_call(placed->module, site.address)) {
            own->learnt++;
            host_attach(host, process, "on_span_probe", placed->module, &site, 1);
            return;
        }
    }
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *runtime, size_t size)
{
    const struct span_record *record = (const struct span_record *)runtime;
    const struct spans *spans = spans_of(host);
    uint32_t number = runtime->cookie & SPAN_FUNCTION_MASK;
    if (!*state || size != sizeof(*record) || number >= spans->functions->len)
        return;
    if (runtime->cookie & (SPAN_AT_RETURN | SPAN_AFTER_CALL)) {
        at.thread = host_actor_on(host, process, at.thread);
        request_end(process->tasks, at, record->call);
        return;
    }
    const struct probed_function *function =
        &g_array_index(spans->functions, struct probed_function, number);
    request_begin(process->tasks, at, record->call, function->name);
    if (function->jumps_away)
        learn_return_site(host, process, *state, record);
}

static void free_state(struct host *host, void *state)
{
    (void)host;
    struct span_process *own = state;
    g_array_unref(own->placements);
    g_hash_table_unref(own->return_sites);
    g_free(own);
}

const struct adapter span_adapter = {.name = "span",
                                     .follows_forks = true,
                                     .code_mapped = code_mapped,
                                     .keeps_holding = keeps_holding,
                                     .record = on_record,
                                     .free_state = free_state};
