#include <inttypes.h>
#include <string.h>

#include "collector/runtimes/delay/delay.h"
#include "collector/runtimes/delay/locks.h"
#include "collector/runtimes/host.h"
#include "collector/runtimes/span/functions.h"

enum { MOST_FUNCTIONS = 64 };

struct injection {
    const struct delay *delay;
    char *selector;
    struct delay_target in_kernel; // used only while no program has a lock of that name
    struct delay_target *armed;    // its place in the plan
    bool in_program;
    uint64_t hits;
};

struct delays {
    struct delay_plan *plan;
    struct injection injections[MAX_DELAYS];
    size_t count;
    GPtrArray *searched; // of struct module
};

struct delayed_process {
    uint32_t pid;
    struct module *pthreads;
    bool has_locks, has_takers, probes_unlocks, probes_locks;
    bool is_dynamic, has_libc;
};

static struct delays *delays_of(struct host *host)
{
    return *host_state_of(host, ADAPTER_DELAY);
}

static struct delay_target *arm(struct host *host, struct delay_target target, size_t delay)
{
    struct delay_target *slots = delays_of(host)->plan->targets;
    for (struct delay_target *slot = slots; slot < slots + MAX_DELAY_TARGETS; slot++) {
        if (slot->kind != TARGET_NONE)
            continue;
        *slot = (struct delay_target){target.start, target.end, target.pid, .delay = delay};
        __atomic_store_n(&slot->kind, target.kind, __ATOMIC_RELEASE);
        return slot;
    }
    host_warn(host, "--inject-delay: only %d locks are delayed at once", MAX_DELAY_TARGETS);
    return NULL;
}

void delays_choose(struct host *host, struct probes *probes, const GArray *chosen)
{
    struct delays *delays = *host_state_of(host, ADAPTER_DELAY) = g_new0(struct delays, 1);
    delays->plan = probes_delay_plan(probes);
    delays->searched = g_ptr_array_new();
    for (; delays->count < MIN(chosen->len, MAX_DELAYS); delays->count++) {
        struct injection *injection = &delays->injections[delays->count];
        injection->delay = &g_array_index(chosen, struct delay, delays->count);
        injection->selector = selector_text(injection->delay->selector);
        delays->plan->ns[delays->count] = injection->delay->ns;
        if (injection->delay->selector.kind == SELECT_LOCK && probes_contentions(probes).queue)
            injection->in_kernel = find_kernel_lock(injection->delay->selector.name);
    }
}

void delays_free(struct host *host)
{
    struct delays *delays = g_steal_pointer(host_state_of(host, ADAPTER_DELAY));
    if (!delays)
        return;
    for (size_t i = 0; i < delays->count; i++)
        g_free(delays->injections[i].selector);
    g_ptr_array_unref(delays->searched);
    g_free(delays);
}

static bool refuse(const struct delays *delays, struct selector selector, GError **error)
{
    if (selector.kind == SELECT_FUNCTION) {
        g_autofree char *near = nearest_names(delays->searched, selector.name);
        return fail(error, "--inject-delay: no function is called '%s'; %s%s", selector.name,
                    near ? "the nearest are " : "it may have been inlined, or its symbol stripped",
                    near ?: "");
    }
    g_autoptr(near_names_t) near = near_names_new(selector.name);
    near_names_offer(near, "mmap_lock");
    near_names_offer(near, "siglock");
    for (size_t i = 0; i < delays->searched->len; i++)
        offer_lock_names(delays->searched->pdata[i], near);
    return fail(error,
                "--inject-delay: neither the program nor the kernel has a lock called '%s'%s",
                selector.name, near_names_hint(near));
}

bool delays_check(struct host *host, GError **error)
{
    const struct delays *delays = delays_of(host);
    for (size_t i = 0; delays && i < delays->count; i++)
        if (!delays->injections[i].in_program && !delays->injections[i].in_kernel.kind)
            return refuse(delays, delays->injections[i].delay->selector, error);
    return true;
}

static const char *why_never_hit(const struct host *host, const struct injection *injection)
{
    if (!injection->in_program)
        return "no traced thread contended for it";
    if (host_probed_late(host))
        return "it was not reached once the probes were on";
    return injection->delay->selector.kind == SELECT_FUNCTION
               ? "it was not called"
               : "it was never released through pthreads";
}

void delays_report(struct host *host)
{
    const struct delays *delays = delays_of(host);
    for (size_t i = 0; delays && i < delays->count; i++) {
        const struct injection *injection = &delays->injections[i];
        if (injection->hits)
            host_warn(host, "a delay of %g µs was injected %" PRIu64 " time%s at %s",
                      (double)injection->delay->ns / 1000, injection->hits,
                      injection->hits == 1 ? "" : "s", injection->selector);
        else if (injection->in_program || injection->in_kernel.kind)
            host_warn(host, "no delay was injected at %s: %s", injection->selector,
                      why_never_hit(host, injection));
    }
}

static bool probe_functions(struct host *host, struct traced_process *process,
                            struct module *module, const char *const *names, uint32_t cookie)
{
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct probe_site));
    for (; *names; names++) {
        g_autoptr(GArray) found = functions_named(module, *names);
        for (size_t i = 0; i < MIN(found->len, MOST_FUNCTIONS); i++) {
            struct probe_site site = {g_array_index(found, struct function, i).start, cookie};
            g_array_append_val(sites, site);
        }
    }
    if (sites->len)
        host_attach(host, process, "on_delay_probe", module, (struct probe_site *)sites->data,
                    sites->len);
    return sites->len;
}

static bool arm_locks(struct host *host, struct delayed_process *own, struct module *module,
                      uint64_t bias, size_t delay)
{
    g_autoptr(GArray) targets = g_array_new(false, false, sizeof(struct delay_target));
    find_user_locks(module, delays_of(host)->injections[delay].delay->selector.name, targets);
    for (size_t i = 0; i < targets->len; i++) {
        struct delay_target found = g_array_index(targets, struct delay_target, i);
        arm(host,
            (struct delay_target){found.start + bias, found.end + bias, own->pid, found.kind, 0},
            delay);
        own->has_locks = true;
        own->has_takers |= found.kind == TARGET_TAKER;
    }
    return targets->len;
}

static void probe_pthreads(struct host *host, struct traced_process *process,
                           struct delayed_process *own, struct module *module)
{
    static const char *const unlocks[] = {"pthread_mutex_unlock", "pthread_rwlock_unlock", NULL};
    static const char *const locks[] = {"pthread_mutex_lock", "pthread_rwlock_rdlock",
                                        "pthread_rwlock_wrlock", NULL};
    g_autoptr(GArray) found = functions_named(module, unlocks[0]);
    // One that is preloaded passes its calls on to the C library's, which is mapped later.
    if (found->len && (own->has_libc || !own->is_dynamic || strstr(module->path, "/libpthread")))
        own->pthreads = own->pthreads ?: module;
    if (own->pthreads && own->has_locks && !own->probes_unlocks)
        own->probes_unlocks =
            probe_functions(host, process, own->pthreads, unlocks, DELAY_AT_UNLOCK);
    if (own->pthreads && own->has_takers && !own->probes_locks)
        own->probes_locks = probe_functions(host, process, own->pthreads, locks, DELAY_AT_LOCK);
}

// A kernel lock holds up everybody, so a program's own lock of the same name comes first.
static void choose_side(struct host *host, size_t delay)
{
    struct injection *injection = &delays_of(host)->injections[delay];
    if (injection->in_program && injection->armed)
        ((struct delay_target *)g_steal_pointer(&injection->armed))->kind = TARGET_NONE;
    else if (!injection->in_program && !injection->armed && injection->in_kernel.kind)
        injection->armed = arm(host, injection->in_kernel, delay);
}

static void code_mapped(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias)
{
    struct delays *delays = delays_of(host);
    if (!delays || module->file < 0)
        return;
    struct delayed_process *own = *state = *state ?: g_new0(struct delayed_process, 1);
    own->pid = process->pid;
    own->is_dynamic |= module->interpreter != NULL;
    own->has_libc |= module_is_libc(module);
    if (!g_ptr_array_find(delays->searched, module, NULL))
        g_ptr_array_add(delays->searched, module);
    for (size_t i = 0; i < delays->count; i++) {
        struct selector selector = delays->injections[i].delay->selector;
        delays->injections[i].in_program |=
            selector.kind == SELECT_LOCK
                ? arm_locks(host, own, module, bias, i)
                : probe_functions(host, process, module, (const char *[]){selector.name, NULL}, i);
        choose_side(host, i);
    }
    probe_pthreads(host, process, own, module);
}

static bool keeps_holding(struct host *host, void *state)
{
    (void)host;
    const struct delayed_process *own = state;
    return own && own->is_dynamic && !own->has_libc;
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *runtime, size_t size)
{
    (void)process;
    (void)state;
    const struct delay_record *record = (const struct delay_record *)runtime;
    struct delays *delays = delays_of(host);
    if (!delays || size != sizeof(*record) || runtime->cookie >= delays->count)
        return;
    struct injection *injection = &delays->injections[runtime->cookie];
    injection->hits++;
    db_run(host_trace(host), "INSERT INTO delays VALUES (?, ?, ?, ?)", DB_INT(at.ts),
           DB_INT(record->spent_ns), DB_INT(at.thread), DB_TEXT(injection->selector));
}

static void free_state(struct host *host, void *state)
{
    struct delay_target *slots = delays_of(host) ? delays_of(host)->plan->targets : NULL;
    for (size_t i = 0; slots && i < MAX_DELAY_TARGETS; i++)
        if (slots[i].pid == ((struct delayed_process *)state)->pid)
            slots[i].kind = TARGET_NONE;
    g_free(state);
}

const struct adapter delay_adapter = {.name = "delay",
                                      .follows_forks = true,
                                      .code_mapped = code_mapped,
                                      .keeps_holding = keeps_holding,
                                      .record = on_record,
                                      .free_state = free_state};
