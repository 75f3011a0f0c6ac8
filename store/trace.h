// The trace file: one SQLite database with whywait's application id and a format version.
#pragma once

#include "store/db.h"

enum { TRACE_APPLICATION_ID = 0x57485957 /* "WHYW" */, TRACE_FORMAT = 1 };

// Gives the empty or absent file at `path` the schema. A transaction is left open.
struct db *trace_create(const char *path, bool crash_safe, GError **error);

// Says in one message why a file is not a trace that this release can read.
bool trace_check_header(const char *path, GError **error);
// Checks the header, and opens the trace read-only.
struct db *trace_open(const char *path, GError **error);

// Copies what the collector wrote, but for the events, from the trace at `raw_path`.
void trace_copy_names(struct db *trace, const char *raw_path);

// Whether the events have been turned into tables.
bool trace_is_finished(struct db *trace);

void trace_set(struct db *trace, const char *key, struct db_value value);
int64_t trace_int(struct db *trace, const char *key, int64_t otherwise);
char *trace_text(struct db *trace, const char *key);
