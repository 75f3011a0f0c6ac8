// Finds locks by the names that `whywait locks` gives them.
#pragma once

#include "bpf/delay_records.h"
#include "collector/module.h"
#include "store/selector.h"

// Appends a struct delay_target, in the module's own addresses, for each match.
void find_user_locks(struct module *module, const char *name, GArray *targets);
// Its kind is TARGET_NONE unless the kernel has exactly one lock of that name.
struct delay_target find_kernel_lock(const char *name);
void offer_lock_names(struct module *module, struct near_names *near);
