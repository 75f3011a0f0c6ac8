// Puts an embedded module where a launched program can load it.
#pragma once

#include <stddef.h>

// Returns the file's folder, for g_free(); or NULL. The folder is named after the contents and is
// never removed: a program may outlive the recorder, and nobody else must be able to take a name
// that its environment still holds.
char *publish_file(const char *name, const char *contents, size_t size);
