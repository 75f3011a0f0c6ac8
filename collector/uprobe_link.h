// The system calls that attach a BPF program to instructions of one process. They need privileges.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// libbpf 1.1 has neither the name nor a wrapper.
enum { ATTACH_UPROBE_MULTI = 48, MAX_UPROBES_PER_LINK = 2048 };

struct uprobe_batch {
    int pid;
    // Probes in one link come off together, in a tenth of a second; others take that long each.
    bool as_one_link;
    uint32_t count;
    uint64_t offsets[MAX_UPROBES_PER_LINK], cookies[MAX_UPROBES_PER_LINK];
};

// Returns the link's descriptor, or a negative errno.
int uprobe_link_create(const struct uprobe_batch *batch, int program, int file);
