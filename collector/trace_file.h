// Puts a new trace in its place without ever losing an older file.
#pragma once

#include "store/db.h"

// Creates an empty, private file beside `path`, which proves that the place can be written.
// Returns its name, for g_free().
char *trace_file_reserve(const char *path, GError **error);

// Renames the reserved file to `path`. What was there moves to `path.1`, or the first free
// number; *kept_as is then that name, for g_free().
bool trace_file_claim(const char *reserved, const char *path, char **kept_as, GError **error);
