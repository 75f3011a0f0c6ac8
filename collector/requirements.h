// What recording needs of the machine and of this process, and how to get what is missing.
#pragma once

#include "store/db.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

enum verdict { VERDICT_OK, VERDICT_LIMITED, VERDICT_MISSING };

struct check {
    const char *topic;
    enum verdict verdict;
    char *finding;
    char *remedy; // NULL if all is well
};

// The first thing missing, as one message.
bool requirements_met(GError **error);

// Every check, as struct check elements that the array frees. This loads the kernel programs if
// it can. With a `pid`, it also looks at that process.
GArray *requirements_survey(int pid);
