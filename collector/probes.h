// The kernel programs: loading, attaching and draining them.
//
// Only probes_attach() and probes_switch_on() need privileges. Everything is tied to this
// process's descriptors, so nothing stays attached if it dies.
#pragma once

#include <sched.h>

#include "bpf/runtime_records.h"
#include "collector/counters.h"

struct probes;

// A stretch in which records were lost, on the monotonic clock.
struct loss {
    uint64_t count, first_ns, last_ns;
};

typedef void record_handler(const struct record *record, void *data);

// Fills in the settings that depend on this machine. A `sample_hz` of 0 takes no samples.
struct probes *probes_attach(struct settings settings, unsigned sample_hz,
                             enum counter_set counters, GError **error);
// Starts tracing. Threads that already exist and are in scope each get a snapshot record.
bool probes_switch_on(struct probes *probes, GError **error);
void probes_detach(struct probes *probes);
void probes_free(struct probes *probes);

// Why there are no samples, or NULL.
const char *probes_sampling_failure(const struct probes *probes);

// Sleeps until the ring wants draining early, `other` is readable, or the time is up.
void probes_wait(struct probes *probes, int other, int milliseconds);
// Handles a bounded number of records. Returns whether the ring is now empty.
bool probes_drain(struct probes *probes, record_handler *handle, void *data);

// Takes one loss not yet reported. `thorough` also asks the kernel which runs it skipped, which is
// slower.
bool probes_take_loss(struct probes *probes, bool thorough, struct loss *loss);
uint64_t probes_lost_stacks(const struct probes *probes);

// The descriptor of a program that adapters attach.
int probes_program(struct probes *probes, const char *name);
bool probes_use_multi_links(const struct probes *probes);
// Ends, or prevents, the start-up hold of an image or of a program's file.
void probes_release(struct probes *probes, uint64_t key);
// NULL if the program has not come to be held.
const struct hold_start *probes_hold(const struct probes *probes, uint32_t pid, uint64_t image);
// Those on which a program is being held at this moment.
void probes_holding_cpus(const struct probes *probes, cpu_set_t *cpus);
uint64_t probes_held_ns(const struct probes *probes);

// See bpf/lock_records.h. All are NULL if the kernel has no contention tracepoints.
struct contention_arrays {
    struct contention_queue *queue;
    const struct queued_contention *entries;
    const struct contention *sleepers;
};

struct contention_arrays probes_contentions(struct probes *probes);

const struct counters *probes_counters(const struct probes *probes);
struct delay_plan *probes_delay_plan(struct probes *probes);
uint64_t *probes_memo(struct probes *probes);

uint64_t monotonic_ns(void);

typedef struct probes probes_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(probes_t, probes_free)
