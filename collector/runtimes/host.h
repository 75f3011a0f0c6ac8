// Runs the adapters: shows them each process's code, and routes their records back to them.
#pragma once

#include "bpf/runtime_records.h"
#include "collector/address_space.h"
#include "collector/files.h"
#include "collector/probes.h"
#include "collector/runtimes/adapter.h"

struct host *host_new(void (*tell)(const char *message));
void host_free(struct host *host);

// What host_state() gives that adapter.
void **host_state_of(struct host *host, enum adapter_id adapter);

// The environment for a launched command, for g_strfreev().
char **host_environment(struct host *host, char *const *command);

// `start_ns` is read whenever a time is converted, since a launch sets it late.
void host_start(struct host *host, struct writer *writer, struct files *files,
                struct broker *broker, struct probes *probes, const uint64_t *start_ns);

// The file that is about to be launched.
void host_code_expected(struct host *host, struct module *module);

// A process has begun with the code in `space`: by exec of the file `program_key`, by fork, or
// before the capture.
enum process_origin { ORIGIN_EXEC, ORIGIN_FORK, ORIGIN_ATTACH };
void host_process_began(struct host *host, const struct address_space *space,
                        enum process_origin origin, uint64_t program_key, uint64_t began_ns);
void host_code_mapped(struct host *host, const struct address_space *space,
                      const struct mapping *mapping);
void host_record(struct host *host, const struct address_space *space, struct moment moment,
                 const struct runtime_record *record);
// What the last record gave to host_show_stack(), or 0.
uint32_t host_take_stack(struct host *host);
// The thread has called exit.
void host_process_exits(struct host *host, const struct address_space *space, struct moment at);
// Also for a process that calls exec.
void host_process_ended(struct host *host, const struct address_space *space, int64_t ts);

// Whether any program got ahead of its probes.
bool host_probed_late(const struct host *host);

// Takes every probe off.
void host_detach(struct host *host);
void host_finish(struct host *host);
