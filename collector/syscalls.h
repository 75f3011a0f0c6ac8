// This architecture's system calls, as far as they matter to a wait.
#pragma once

#include "bpf/records.h"

struct syscall {
    const char *name; // NULL if whywait knows nothing of it
    enum call_class class;
};

const struct syscall *syscall_numbered(int number);
