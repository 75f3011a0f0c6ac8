#include "collector/probes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bpf/counter_records.h"
#include "bpf/runtime_records.h"
#include "collector/bpf_object.h"
#include "collector/requirements.h"
#include "collector/syscalls.h"
#include "collector/uprobe_link.h"

enum { RECORDS_PER_DRAIN = 8192 };

struct shared_array {
    void *data;
    size_t size;
};

struct probes {
    struct bpf_object *object;
    struct ring_buffer *ring;
    GPtrArray *links;
    int wakeups; // an epoll descriptor
    struct shared_array losses, memo, switched_on, released, held_ns, hold_starts;
    struct shared_array lock_queue, lock_entries, lock_sleepers;
    struct shared_array delay_plan;
    struct counters *counters;
    enum scope scope;
    int cpus;
    bool use_multi_links;
    char *sampling_failure;

    record_handler *handle;
    void *handler_data;
    int records_left;

    uint64_t *last_loss_ns; // per CPU
    uint64_t skipped_runs, skips_checked_ns;
};

uint64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static G_GNUC_PRINTF(2, 0) int log_if_asked(enum libbpf_print_level level, const char *format,
                                            va_list arguments)
{
    return level != LIBBPF_DEBUG && g_getenv("WHYWAIT_DEBUG") ? vfprintf(stderr, format, arguments)
                                                              : 0;
}

static bool kernel_is_at_least(unsigned major, unsigned minor)
{
    struct utsname system;
    uname(&system);
    char *rest;
    unsigned long own_major = strtoul(system.release, &rest, 10);
    return own_major != major ? own_major > major : strtoul(rest + 1, NULL, 10) >= minor;
}

static struct bpf_program *program(struct probes *probes, const char *name)
{
    return bpf_object__find_program_by_name(probes->object, name);
}

static struct bpf_map *map(struct probes *probes, const char *name)
{
    return bpf_object__find_map_by_name(probes->object, name);
}

static bool kernel_has(GBytes *kernel_types, const char *name)
{
    size_t size = 0;
    const void *types = kernel_types ? g_bytes_get_data(kernel_types, &size) : NULL;
    return types && memmem(types, size, name, strlen(name) + 1);
}

// Hooks that only refine the picture are left out where the kernel lacks them.
static void choose_programs(struct probes *probes, const struct settings *settings,
                            GBytes *kernel_types)
{
    static const char *const optional[] = {"io_uring_task_add", "irq_work", "contention",
                                           "call_function", "sk_data_ready"};
    struct bpf_program *hook;
    bpf_object__for_each_program(hook, probes->object)
    {
        if (strcmp(bpf_program__section_name(hook), "uprobe") == 0 && probes->use_multi_links)
            bpf_program__set_expected_attach_type(hook, (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
        const char *tracepoint = strchr(bpf_program__section_name(hook), '/');
        for (size_t i = 0; tracepoint && i < G_N_ELEMENTS(optional); i++) {
            g_autofree char *type = g_strconcat("btf_trace_", tracepoint + 1, NULL);
            if (g_str_has_prefix(tracepoint + 1, optional[i]) && !kernel_has(kernel_types, type))
                bpf_program__set_autoload(hook, false);
        }
    }
    // Its first argument was something else before.
    if (!kernel_is_at_least(6, 0))
        bpf_program__set_autoload(program(probes, "on_uring_ready"), false);
    if (!settings->has_delays) {
        bpf_program__set_autoload(program(probes, "on_delay_probe"), false);
        bpf_program__set_autoload(program(probes, "on_delay_contention"), false);
    }
    if (program(probes, "on_span_probe"))
        bpf_program__set_autoload(program(probes, "on_span_probe"), settings->has_spans);
    bpf_program__set_autoload(program(probes, "snapshot"), probes->scope != SCOPE_LAUNCH);
}

static bool refused(GError **error, const char *what, int code)
{
    if (code == EPERM)
        return fail(error, "the kernel does not allow BPF here (%s); `whywait doctor` says why",
                    g_strerror(code));
    return fail(error, "cannot %s: %s; set WHYWAIT_DEBUG=1 for the kernel's own account", what,
                g_strerror(code));
}

static bool share(struct probes *probes, const char *name, struct shared_array *array)
{
    struct bpf_map *shared = map(probes, name);
    size_t size = (size_t)bpf_map__value_size(shared) * bpf_map__max_entries(shared);
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(shared), 0);
    if (data != MAP_FAILED)
        *array = (struct shared_array){data, size};
    return data != MAP_FAILED;
}

static int on_record(void *data, void *record, size_t size)
{
    struct probes *probes = data;
    (void)size;
    probes->handle(record, probes->handler_data);
    return --probes->records_left ? 0 : -EAGAIN;
}

// Returns 0 or a negative error number.
static int load_object(struct probes *probes, const struct settings *settings, GBytes *kernel_types,
                       const char *image, size_t size)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "whywait");
    bpf_object__close(probes->object);
    probes->object = bpf_object__open_mem(image, size, &options);
    if (!probes->object)
        return -errno;
    choose_programs(probes, settings, kernel_types);
    int result = bpf_map__set_initial_value(map(probes, ".rodata"), settings, sizeof(*settings));
    result = result ?: bpf_map__set_max_entries(map(probes, "ring"), settings->ring_bytes);
    result =
        result
            ?: bpf_map__set_max_entries(map(probes, "perf_counters"), probes->cpus * COUNTER_SLOTS);
    return result ?: bpf_object__load(probes->object);
}

static bool load(struct probes *probes, struct settings *settings, GError **error)
{
    struct stat namespace = {0};
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return fail(error, "recording needs /proc: %s", g_strerror(errno));
    settings->namespace_inode = namespace.st_ino;
    for (int number = 0; number < MAX_SYSCALLS; number++)
        settings->call_classes[number] = syscall_numbered(number)->class;

    libbpf_set_print(log_if_asked);
    probes->use_multi_links = uprobe_multi_links_work();
    char *types = NULL;
    size_t size = 0;
    g_autoptr(GBytes) kernel_types = g_file_get_contents(KERNEL_TYPES, &types, &size, NULL)
                                         ? g_bytes_new_take(types, size)
                                         : NULL;
    int result = -ENOTSUP;
    if (kernel_has(kernel_types, "bpf_rdonly_cast"))
        result = load_object(probes, settings, kernel_types, embedded_whywait_direct_bpf_o,
                             embedded_whywait_direct_bpf_o_size);
    if (result)
        result = load_object(probes, settings, kernel_types, embedded_whywait_bpf_o,
                             embedded_whywait_bpf_o_size);
    if (!result)
        result = counters_install(probes->counters, bpf_map__fd(map(probes, "perf_counters")));
    if (result)
        return refused(error, "load the BPF programs", -result);
    probes->ring = ring_buffer__new(bpf_map__fd(map(probes, "ring")), on_record, probes, NULL);
    if (!probes->ring || !share(probes, "losses", &probes->losses) ||
        !share(probes, "memo", &probes->memo) || !share(probes, "released", &probes->released) ||
        !share(probes, "hold_starts", &probes->hold_starts) ||
        !share(probes, "held_ns", &probes->held_ns) ||
        !share(probes, "delay_plan", &probes->delay_plan) ||
        !share(probes, "lock_queue", &probes->lock_queue) ||
        !share(probes, "lock_entries", &probes->lock_entries) ||
        !share(probes, "lock_sleepers", &probes->lock_sleepers) ||
        !share(probes, "switched_on", &probes->switched_on))
        return refused(error, "map the kernel's buffers", errno);
    return true;
}

// One timer per CPU: a timer per thread would be restarted at every switch.
static void start_sampling(struct probes *probes, unsigned hz)
{
    struct perf_event_attr timer = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(timer),
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / hz,
                                    .exclude_idle = true};
    for (int cpu = 0; cpu < probes->cpus; cpu++) {
        int event = (int)syscall(SYS_perf_event_open, &timer, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        struct bpf_link *link =
            event < 0 ? NULL : bpf_program__attach_perf_event(program(probes, "on_sample"), event);
        if (link)
            g_ptr_array_add(probes->links, link);
        else if (errno != ENODEV && !probes->sampling_failure) // ENODEV: the CPU is offline
            probes->sampling_failure = g_strdup(g_strerror(errno));
        if (!link && event >= 0)
            close(event);
    }
}

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

struct probes *probes_attach(struct settings settings, unsigned sample_hz,
                             enum counter_set counters, GError **error)
{
    g_autoptr(probes_t) probes = g_new0(struct probes, 1);
    probes->links = g_ptr_array_new_with_free_func(destroy_link);
    probes->wakeups = -1;
    probes->scope = settings.scope;
    probes->cpus = CLAMP(libbpf_num_possible_cpus(), 1, MAX_CPUS);
    probes->last_loss_ns = g_new0(uint64_t, probes->cpus);
    probes->counters = counters_open(counters, probes->cpus, error);
    if (!probes->counters)
        return NULL;
    settings.perf_counters = counters_per_cpu(probes->counters);
    if (!load(probes, &settings, error))
        return NULL;
    struct bpf_program *hook;
    bpf_object__for_each_program(hook, probes->object)
    {
        if (!bpf_program__autoload(hook) ||
            !g_str_has_prefix(bpf_program__section_name(hook), "tp_btf/"))
            continue;
        struct bpf_link *link = bpf_program__attach(hook);
        if (!link) {
            refused(error, "attach the BPF programs", errno);
            return NULL;
        }
        g_ptr_array_add(probes->links, link);
    }
    if (sample_hz)
        start_sampling(probes, sample_hz);
    return g_steal_pointer(&probes);
}

bool probes_switch_on(struct probes *probes, GError **error)
{
    probes->skips_checked_ns = monotonic_ns();
    *(volatile uint64_t *)probes->switched_on.data = true;
    if (probes->scope == SCOPE_LAUNCH)
        return true;
    struct bpf_link *link = bpf_program__attach_iter(program(probes, "snapshot"), NULL);
    int tasks = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    ssize_t result = -1;
    char nothing;
    // The program writes to the ring, so reading only drives it.
    while (tasks >= 0 && (result = read(tasks, &nothing, 1)) < 0 && errno == EAGAIN)
        continue;
    if (result < 0)
        refused(error, "list the running threads", errno);
    if (tasks >= 0)
        close(tasks);
    bpf_link__destroy(link);
    return result >= 0;
}

void probes_detach(struct probes *probes)
{
    g_ptr_array_set_size(probes->links, 0);
}

void probes_free(struct probes *probes)
{
    if (!probes)
        return;
    g_ptr_array_unref(probes->links);
    if (probes->wakeups >= 0)
        close(probes->wakeups);
    ring_buffer__free(probes->ring);
    const struct shared_array arrays[] = {
        probes->losses,     probes->delay_plan,   probes->memo,          probes->switched_on,
        probes->lock_queue, probes->lock_entries, probes->lock_sleepers, probes->released,
        probes->held_ns,    probes->hold_starts};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        if (arrays[i].data)
            munmap(arrays[i].data, arrays[i].size);
    bpf_object__close(probes->object);
    counters_free(probes->counters);
    g_free(probes->last_loss_ns);
    g_free(probes->sampling_failure);
    g_free(probes);
}

const char *probes_sampling_failure(const struct probes *probes)
{
    return probes->sampling_failure;
}

void probes_wait(struct probes *probes, int other, int milliseconds)
{
    struct epoll_event event = {.events = EPOLLIN};
    if (probes->wakeups < 0) {
        probes->wakeups = epoll_create1(EPOLL_CLOEXEC);
        epoll_ctl(probes->wakeups, EPOLL_CTL_ADD, other, &event);
        // A busy program keeps the ring readable, so only the kernel side's own wakeups count.
        event.events |= EPOLLET;
        epoll_ctl(probes->wakeups, EPOLL_CTL_ADD, bpf_map__fd(map(probes, "ring")), &event);
    }
    epoll_wait(probes->wakeups, &event, 1, milliseconds);
}

bool probes_drain(struct probes *probes, record_handler *handle, void *data)
{
    probes->handle = handle;
    probes->handler_data = data;
    probes->records_left = RECORDS_PER_DRAIN;
    return ring_buffer__consume(probes->ring) >= 0;
}

// The others run for every process's packets and timers, and can interrupt themselves. Missing one
// costs an arrival or due time, but never makes an edge false, so it must not blank a whole
// stretch.
static bool is_essential(const struct bpf_program *hook)
{
    const char *name = bpf_program__name(hook);
    return !g_str_has_prefix(name, "on_tcp_") && !strstr(name, "timer") &&
           !strstr(name, "contention") && strcmp(name, "on_sample") != 0;
}

// The kernel skips a program that is already running on the CPU. fdinfo needs no privileges.
static uint64_t count_skipped_runs(struct probes *probes)
{
    static const char field[] = "recursion_misses:";
    uint64_t total = 0;
    struct bpf_program *hook;
    bpf_object__for_each_program(hook, probes->object)
    {
        if (!is_essential(hook))
            continue;
        g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", bpf_program__fd(hook));
        g_autofree char *text = NULL;
        const char *line =
            g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, field) : NULL;
        total += line ? g_ascii_strtoull(line + strlen(field), NULL, 10) : 0;
    }
    return total;
}

bool probes_take_loss(struct probes *probes, bool thorough, struct loss *loss)
{
    volatile struct losses *losses = probes->losses.data;
    for (int cpu = 0; cpu < probes->cpus; cpu++) {
        uint64_t total = __atomic_load_n(&losses[cpu].total, __ATOMIC_ACQUIRE);
        if (total == losses[cpu].reported)
            continue;
        // A loss that races with this acknowledgement leaves `first_ns` stale, never too late.
        uint64_t first = losses[cpu].first_ns, last = losses[cpu].last_ns;
        *loss = (struct loss){total - losses[cpu].reported, MAX(first, probes->last_loss_ns[cpu]),
                              last};
        losses[cpu].reported = total;
        probes->last_loss_ns[cpu] = last;
        return true;
    }
    if (!thorough)
        return false;
    uint64_t before = monotonic_ns(), skipped = count_skipped_runs(probes);
    if (skipped > probes->skipped_runs)
        *loss =
            (struct loss){skipped - probes->skipped_runs, probes->skips_checked_ns, monotonic_ns()};
    bool found = skipped > probes->skipped_runs;
    probes->skipped_runs = MAX(skipped, probes->skipped_runs);
    probes->skips_checked_ns = before;
    return found;
}

uint64_t probes_lost_stacks(const struct probes *probes)
{
    const struct losses *losses = probes->losses.data;
    uint64_t total = 0;
    for (int cpu = 0; cpu < probes->cpus; cpu++)
        total += losses[cpu].stacks;
    return total;
}

int probes_program(struct probes *probes, const char *name)
{
    return bpf_program__fd(program(probes, name));
}

bool probes_use_multi_links(const struct probes *probes)
{
    return probes->use_multi_links;
}

void probes_release(struct probes *probes, uint64_t key)
{
    ((volatile uint64_t *)probes->released.data)[key % RELEASE_SLOTS] = key;
}

const struct hold_start *probes_hold(const struct probes *probes, uint32_t pid, uint64_t image)
{
    const struct hold_start *hold =
        (struct hold_start *)probes->hold_starts.data + pid % HOLD_SLOTS;
    return hold->image == image ? hold : NULL;
}

void probes_holding_cpus(const struct probes *probes, cpu_set_t *cpus)
{
    const struct hold_start *holds = probes->hold_starts.data;
    uint64_t now = monotonic_ns();
    CPU_ZERO(cpus);
    for (size_t i = 0; i < HOLD_SLOTS; i++)
        if (holds[i].spins_until > now)
            CPU_SET(holds[i].cpu, cpus);
}

uint64_t probes_held_ns(const struct probes *probes)
{
    return *(const volatile uint64_t *)probes->held_ns.data;
}

struct contention_arrays probes_contentions(struct probes *probes)
{
    if (!bpf_program__autoload(program(probes, "on_contention_end")))
        return (struct contention_arrays){0};
    return (struct contention_arrays){probes->lock_queue.data, probes->lock_entries.data,
                                      probes->lock_sleepers.data};
}

const struct counters *probes_counters(const struct probes *probes)
{
    return probes->counters;
}

struct delay_plan *probes_delay_plan(struct probes *probes)
{
    return probes->delay_plan.data;
}

uint64_t *probes_memo(struct probes *probes)
{
    return probes->memo.data;
}
