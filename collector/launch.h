// Starts the command in two steps, so that the probes can be told its pid before it runs.
// If the recorder dies in between, the command is never run.
#pragma once

#include "store/db.h"

enum { STATUS_OWN_FAILURE = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

struct launch {
    int pid; // 0 once it has been reaped
    int gate;
    int status; // as a shell gives it
};

bool launch_prepare(struct launch *launch, char *const *command, char **environment,
                    GError **error);
// Whether the command exists and may be run. If not, it is cancelled, and `status` is the shell's.
bool launch_check(struct launch *launch, const char *name, GError **error);
// Returns once the command has been executed. On failure, `status` says how the shell would exit.
bool launch_release(struct launch *launch, const char *name, GError **error);
// Returns whether the command has ended.
bool launch_reap(struct launch *launch, bool block);
// Ends a command that was never released.
void launch_cancel(struct launch *launch);
