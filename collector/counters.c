#include "collector/counters.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf/counter_records.h"
#include "store/trace.h"

static const struct kind {
    const char *word;
    unsigned count, type, events[COUNTER_SLOTS - 1];
} kinds[] = {
    [COUNTERS_AUTO] = {"auto"},
    [COUNTERS_NONE] = {"none"},
    [COUNTERS_HARDWARE] = {"hardware",
                           3,
                           PERF_TYPE_HARDWARE,
                           {PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES,
                            PERF_COUNT_HW_CACHE_MISSES}},
    [COUNTERS_SOFTWARE] = {"software", 1, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_CPU_CLOCK}},
};

struct counters {
    const struct kind *kind;
    GArray *descriptors; // as the kernel side's array has them; -1 for none
    char *absence;       // why they are not the hardware's
};

bool counter_set_parse(const char *text, enum counter_set *set, GError **error)
{
    for (*set = 0; *set < G_N_ELEMENTS(kinds); (*set)++)
        if (g_ascii_strcasecmp(text, kinds[*set].word) == 0)
            return true;
    return fail_usage(error, "--counters takes auto, hardware, software or none, not '%s'", text);
}

static void close_descriptor(void *descriptor)
{
    if (*(int *)descriptor >= 0)
        close(*(int *)descriptor);
}

// Returns 0 or an errno.
static int open_all(struct counters *counters, int cpus)
{
    const struct kind *kind = counters->kind;
    for (int cpu = 0; cpu < cpus; cpu++) {
        for (unsigned slot = 0; slot < COUNTER_SLOTS; slot++) {
            int event = -1;
            if (slot && slot <= kind->count) {
                // Pinned, since one that took turns with others would count only a part.
                struct perf_event_attr counter = {.type = kind->type,
                                                  .size = sizeof(counter),
                                                  .config = kind->events[slot - 1],
                                                  .pinned = true};
                event =
                    (int)syscall(SYS_perf_event_open, &counter, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
                if (event < 0 && (errno != ENODEV || !cpu)) // ENODEV: the CPU is offline
                    return errno;
            }
            g_array_append_val(counters->descriptors, event);
        }
    }
    return 0;
}

struct counters *counters_open(enum counter_set set, int cpus, GError **error)
{
    struct counters *counters = g_new0(struct counters, 1);
    counters->kind = &kinds[set == COUNTERS_AUTO ? COUNTERS_HARDWARE : set];
    counters->descriptors = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(counters->descriptors, close_descriptor);
    int refusal = open_all(counters, cpus);
    if (refusal == ENOENT || refusal == EOPNOTSUPP || refusal == ENODEV)
        counters->absence = g_strdup("the machine has no hardware counters");
    else if (refusal)
        counters->absence = g_strdup_printf("the kernel refused counters: %s", g_strerror(refusal));
    else if (counters->kind != &kinds[COUNTERS_HARDWARE])
        counters->absence = g_strdup_printf("it was recorded with --counters %s", kinds[set].word);
    if (refusal && set != COUNTERS_AUTO) {
        fail(error, "cannot use --counters %s: %s", kinds[set].word, counters->absence);
        g_clear_pointer(&counters, counters_free);
    } else if (refusal) {
        counters->kind = &kinds[COUNTERS_NONE];
        g_array_set_size(counters->descriptors, 0);
    }
    return counters;
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    g_array_unref(counters->descriptors);
    g_free(counters->absence);
    g_free(counters);
}

unsigned counters_per_cpu(const struct counters *counters)
{
    return counters->kind->count;
}

int counters_install(const struct counters *counters, int map)
{
    for (uint32_t i = 0; i < counters->descriptors->len; i++) {
        const int *event = &g_array_index(counters->descriptors, int, i);
        if (*event >= 0 && bpf_map_update_elem(map, &i, event, BPF_ANY) < 0)
            return -errno;
    }
    return 0;
}

void counters_describe(const struct counters *counters, struct db *trace)
{
    trace_set(trace, "counters", DB_TEXT(counters->kind->word));
    trace_set(trace, "counters_absent_because", DB_TEXT(counters->absence));
}

void counters_disown(struct db *trace)
{
    trace_set(trace, "counters", DB_TEXT("none"));
    trace_set(trace, "counters_absent_because",
              DB_TEXT("the counters could not always be read; something else may have held them"));
}
