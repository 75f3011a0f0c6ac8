// What may distort a capture's times: the cost of recording, and time that a hypervisor took.
#pragma once

#include "bpf/runtime_records.h"
#include "store/db.h"

struct overhead;

struct overhead *overhead_new(void);
void overhead_free(struct overhead *overhead);

void overhead_add_record(struct overhead *overhead, const struct record *record);
// Also call this for a runtime's record, with the number of events that its adapter made of it.
void overhead_add_runtime(struct overhead *overhead, const struct runtime_record *record,
                          int64_t events);

// Sets the capture's keys to the sums so far.
void overhead_store(const struct overhead *overhead, struct db *trace);
