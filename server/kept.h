// The last few results that are slow to make and that a zoom needs again. Threads share them.
#pragma once

#include "causal/analysis.h"

// The box of g_atomic_rc_box_new() that is kept under `key`, with a reference for the caller; or
// NULL.
void *kept_find(const struct analysis *analysis, const char *key);
// Takes a reference of its own, and later gives it to `release`. The box must not change again.
void kept_add(const struct analysis *analysis, const char *key, void *box, GDestroyNotify release);
