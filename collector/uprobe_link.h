// The system calls that attach a BPF program to instructions of one process. They need privileges.
//
// Without multi-links, each probe has a link of its own, which takes two RCU grace periods to
// close, one link after another. An event of tracefs could hold many probes, but it would outlive a
// killed recorder, and some kernels free its probes if anyone deletes it while it is in use.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// libbpf 1.1 has neither the name nor a wrapper.
enum { ATTACH_UPROBE_MULTI = 48 };
// A message carries at most 253 descriptors.
enum { MAX_UPROBES_PER_LINK = 2048, MAX_LINKS_PER_BATCH = 250 };

struct uprobe_batch {
    int pid;
    bool as_one_link;
    uint32_t count;
    uint64_t offsets[MAX_UPROBES_PER_LINK], cookies[MAX_UPROBES_PER_LINK];
};

struct uprobe_links {
    uint32_t count;
    int descriptors[MAX_LINKS_PER_BATCH];
};

// Whether one link can hold many probes, and lets every thread of its process through.
bool uprobe_multi_links_work(void);

// Returns 0 or a negative errno. Even then, `links` has those that were made.
int uprobe_links_create(const struct uprobe_batch *batch, int program, int file,
                        struct uprobe_links *links);
