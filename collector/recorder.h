// One capture, from loading the kernel programs to an unfinished trace on disk.
#pragma once

#include "collector/counters.h"
#include "collector/trace_file.h"

enum { MOST_SPANS = 16 };

struct recording_options {
    const char *output;
    // Exactly one of these four.
    char *const *command;
    const GArray *pids; // of int
    const char *cgroup;
    bool everything;

    char *const *spans;  // names of functions, or NULL
    int64_t duration_ns; // 0 for no limit
    int64_t max_bytes;   // likewise
    int64_t buffer_bytes;
    unsigned sample_hz;
    bool count_locks;
    bool no_modules;      // the command's environment stays as it is
    const GArray *delays; // of struct delay; may be empty
    enum counter_set counters;
    void (*tell)(const char *message); // progress and warnings
};

struct recording_result {
    int status;             // the command's, or the shell's for one that could not run
    bool has_trace;         // even after a failure, what was written opens
    struct trace_file file; // to be released once the trace is finished
};

// Drops the process's privileges on the way. Returns once the command, if any, has ended.
bool record_trace(const struct recording_options *options, struct recording_result *result,
                  GError **error);
