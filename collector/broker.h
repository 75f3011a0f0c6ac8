// The one process that stays privileged. It opens files of traced processes, attaches probes to
// them, and passes back the descriptors; it parses nothing. It exits when the recorder does.
#pragma once

#include "bpf/records.h"
#include "collector/uprobe_link.h"
#include "store/db.h"

struct broker;

struct broker *broker_start(GError **error);
void broker_stop(struct broker *broker);
int broker_pid(const struct broker *broker);

// These return a descriptor, or -1.

struct mapped_file {
    int pid;
    const char *path;
    uint64_t start, end;           // where it is mapped, if known
    struct file_identity identity; // zero fields match anything
};

// The very file that was mapped, even if its path now leads elsewhere; never another.
int broker_open_mapped(struct broker *broker, const struct mapped_file *file);

enum process_file { PROCESS_MAPS, PROCESS_MEMORY, PROCESS_COMMAND, PROCESS_PERF_MAP };

int broker_open_process(struct broker *broker, int pid, enum process_file file);

// Returns 0 or a negative errno. Either way, appends the descriptors of the links that it made.
// Calls `meanwhile` every few milliseconds until then.
int broker_attach(struct broker *broker, const struct uprobe_batch *batch, int program, int file,
                  GArray *links, void (*meanwhile)(void *data), void *data);

bool identity_of(int descriptor, struct file_identity *identity);
// Opens for reading without following a last symlink, or blocking on a FIFO or device.
int open_regular(const char *path, bool follow);

typedef struct broker broker_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(broker_t, broker_stop)
