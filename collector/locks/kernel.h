// Waits for the kernel's own locks, which come through a queue of their own.
#pragma once

#include "collector/probes.h"

struct translator;

// NULL if the kernel has no contention tracepoints.
struct kernel_locks *kernel_locks_new(struct probes *probes);
void kernel_locks_free(struct kernel_locks *kernel);

// Takes the waits that had ended by then. Their threads must not have been forgotten yet.
void kernel_locks_drain(struct translator *translator, uint64_t up_to_ns);
// Also takes those still going on. The hooks must still be attached.
void kernel_locks_stop(struct translator *translator, uint64_t end_ns);
// After the stacks have their names.
void kernel_locks_finish(struct translator *translator);
