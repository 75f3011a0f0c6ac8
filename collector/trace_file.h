// Puts a new trace in its place without ever losing an older file.
#pragma once

#include "store/db.h"

// A trace that is marked as being recorded, until this is released or the process dies.
struct trace_file {
    int descriptor; // or -1
    char *reserved; // its name until it is claimed
};

// Creates an empty, private file beside `path`, which proves that the place can be written.
bool trace_file_reserve(struct trace_file *file, const char *path, GError **error);

// Renames the reserved file to `path`. What was there moves to `path.1`, or the first free
// number; *kept_as is then that name, for g_free().
bool trace_file_claim(struct trace_file *file, const char *path, char **kept_as, GError **error);

bool trace_file_is_at(const struct trace_file *file, const char *path);

// Removes the file if it was never claimed.
void trace_file_release(struct trace_file *file);

// Fails if some recorder is still at work on it.
bool trace_file_check_idle(const char *path, GError **error);
