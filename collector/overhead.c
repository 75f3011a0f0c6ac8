#include "collector/overhead.h"

#include <stdio.h>
#include <unistd.h>

#include "store/trace.h"

// What a record costs the traced thread, with the hooks that run for it and record nothing.
// `./dev bench` prints the estimate beside the measured cost.
static const uint16_t record_ns[] = {
    [RECORD_SWITCH] = 800,      [RECORD_WAKE] = 600,          [RECORD_SEND] = 550,
    [RECORD_SENT] = 300,        [RECORD_CONSUME] = 550,       [RECORD_POLLED] = 200,
    [RECORD_FUTEX] = 150,       [RECORD_FILE] = 600,          [RECORD_MAPPING] = 300,
    [RECORD_STACK_COPY] = 2000, [RECORD_KERNEL_STACK] = 2000, [RECORD_SAMPLE] = 40000,
    [RECORD_COUNTERS] = 100,
};
enum { PROBE_NS = 1900, MARKED_EVENT_NS = 400, BARE_RECORD_NS = 200 };

struct overhead {
    int64_t spent_ns, cpu_ns, stolen_before_ns;
    uint64_t counted_until[MAX_CPUS]; // 0 unless a traced thread is on that CPU
};

// The whole machine's, since it started.
static int64_t stolen_ns(void)
{
    enum { STEAL_FIELD = 8 };
    char line[256] = "", *rest = line + strlen("cpu");
    FILE *statistics = fopen("/proc/stat", "re");
    if (!statistics)
        return 0;
    int64_t ticks = 0;
    if (fgets(line, sizeof(line), statistics))
        for (int field = 1; field <= STEAL_FIELD; field++)
            ticks = g_ascii_strtoll(rest, &rest, 10);
    fclose(statistics);
    return ticks * (1000000000 / sysconf(_SC_CLK_TCK));
}

struct overhead *overhead_new(void)
{
    struct overhead *overhead = g_new0(struct overhead, 1);
    overhead->stolen_before_ns = stolen_ns();
    return overhead;
}

void overhead_free(struct overhead *overhead)
{
    g_free(overhead);
}

void overhead_add_record(struct overhead *overhead, const struct record *record)
{
    if (record->type < G_N_ELEMENTS(record_ns))
        overhead->spent_ns += record_ns[record->type];
    bool is_switch = record->type == RECORD_SWITCH;
    if (!is_switch && record->type != RECORD_SAMPLE)
        return;
    uint64_t *until = &overhead->counted_until[record->cpu % MAX_CPUS];
    if (*until && record->ts > *until && (!is_switch || record->flags & SWITCH_PREV_TRACED))
        overhead->cpu_ns += (int64_t)(record->ts - *until);
    *until = !is_switch || record->flags & SWITCH_NEXT_TRACED ? record->ts : 0;
}

void overhead_add_runtime(struct overhead *overhead, const struct runtime_record *record,
                          int64_t events)
{
    bool is_probe = record->cookie < COOKIE_WRITES;
    overhead->spent_ns += is_probe                         ? PROBE_NS
                          : record->cookie == COOKIE_MARKS ? events * MARKED_EVENT_NS
                                                           : BARE_RECORD_NS;
}

void overhead_store(const struct overhead *overhead, struct db *trace)
{
    // It is spent in the traced threads' own time, so on a faster machine it is at most that.
    trace_set(trace, "overhead_ns", DB_INT(MIN(overhead->spent_ns, overhead->cpu_ns)));
    trace_set(trace, "cpu_ns", DB_INT(overhead->cpu_ns));
    trace_set(trace, "stolen_ns", DB_INT(MAX(stolen_ns() - overhead->stolen_before_ns, 0)));
}
