// Puts probes on one process's instructions, through the broker, and takes them off again.
#pragma once

#include "collector/broker.h"
#include "collector/probes.h"
#include "collector/runtimes/adapter.h"

struct uprobes;

struct uprobe_request {
    int pid;
    const char *program;
    struct module *module;
    const struct probe_site *sites;
    size_t count;
    enum adapter_id adapter;
};

struct uprobes *uprobes_new(struct broker *broker, struct probes *probes,
                            void (*tell)(const char *message));
// Waits until every probe is off.
void uprobes_free(struct uprobes *uprobes);

// All or none. Appends descriptors to `links`. Sets no error if the process has already ended.
bool uprobes_attach(struct uprobes *uprobes, const struct uprobe_request *request, GArray *links,
                    GError **error);
// Empties `links`. Each takes the kernel a while, so they are closed on other threads.
void uprobes_detach(struct uprobes *uprobes, GArray *links);
// The same for a process that has ended. Taking probes off delays the next that go on, so these
// wait until there are many, or until uprobes_detach_retired().
void uprobes_retire(struct uprobes *uprobes, GArray *links);
void uprobes_detach_retired(struct uprobes *uprobes);
