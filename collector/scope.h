// What to trace, checked and put in the kernel side's terms.
#pragma once

#include "bpf/records.h"
#include "collector/recorder.h"

bool scope_settings(const struct recording_options *options, int launched_pid,
                    struct settings *settings, GError **error);
// As the flags would say it, for g_free().
char *scope_text(const struct recording_options *options);
