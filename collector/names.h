// What a function's name says: how people write it, whose it is, and what a futex under it is for.
#pragma once

#include "store/vocabulary.h"

// A symbol is cut to this. One that would be longer once demangled stays mangled.
enum { LONGEST_NAME = 16 << 10 };

// Demangled, without parameters, symbol version or the compiler's clone suffix. For g_free().
char *readable_name(const char *symbol);

// Whether a frame belongs to libc or a standard library. `function` and `file` may be NULL.
bool is_library_frame(const char *module_path, const char *function, const char *file);

// LOCK, CONDITION or JOIN if the function gives a futex wait that meaning, else FUTEX.
enum cause futex_purpose(const char *function);
// Whether it is a lock that sleeps by parking its thread.
bool is_parking_lock(const char *function);
// Whether a task's stack ends here. The frames beyond are its thread's, and say nothing about it.
bool polls_a_task(const char *function);
