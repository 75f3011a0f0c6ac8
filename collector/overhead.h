// What may distort a capture's times: the cost of recording, and time that a hypervisor took.
#pragma once

#include "bpf/records.h"
#include "store/db.h"

struct overhead;

struct overhead *overhead_new(void);
void overhead_free(struct overhead *overhead);

void overhead_add_record(struct overhead *overhead, const struct record *record);
// Events that a runtime's adapter made of its probes or marks.
void overhead_add_task_events(struct overhead *overhead, int64_t count);

// Sets the capture's keys to the sums so far.
void overhead_store(const struct overhead *overhead, struct db *trace);
