// Translates the kernel side's records into the trace's vocabulary.
#pragma once

#include "collector/broker.h"
#include "collector/probes.h"
#include "collector/runtimes/host.h"
#include "store/writer.h"

struct translator;

// The trace begins at `start_ns`; or, if that is 0, at the first exec.
// Takes over `kernel_symbols`, which is /proc/kallsyms or -1.
struct translator *translator_new(struct writer *writer, struct broker *broker, struct host *host,
                                  struct probes *probes, int kernel_symbols, uint64_t start_ns);
void translator_free(struct translator *translator);

// Examines the file that the process is about to execute, so that it need not be held for that.
void translator_expect(struct translator *translator, int pid, const char *command);

struct lock_counts;
void translator_count_locks(struct translator *translator, struct lock_counts *counts);
// Every record up to `ns` has been translated. With `look`, also finds whom open waits are for.
void translator_caught_up(struct translator *translator, uint64_t ns, bool look, bool at_end);

record_handler translate_record;
void translate_loss(struct translator *translator, const struct loss *loss);

// A time on the monotonic clock as the trace counts it.
int64_t trace_time(const struct translator *translator, uint64_t ns);
size_t translator_live_threads(const struct translator *translator);
// Whether every thread of the launched process has made its last switch.
bool translator_command_is_gone(const struct translator *translator);

// Records after this time are dropped.
void translator_stop_at(struct translator *translator, uint64_t ns);
// The time of the latest record.
uint64_t translator_reached(const struct translator *translator);
void translator_store_overhead(struct translator *translator);
// Looks up what was too slow to look up while the program ran. Returns false if `should_stop` cut
// that short, which loses only source lines and inlined frames.
bool translator_finish(struct translator *translator, bool (*should_stop)(void *data), void *data);
