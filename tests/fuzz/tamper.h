// Makes the traces that `events` and `rows` start from, and changes them.
//
// A script's first line names a scenario or a trace. The others are SQL, with these functions:
//   every(N, R)                 true of the rows whose number leaves R when divided by N
//   poke(PAGE, OFFSET, BYTE)    overwrites a byte of the file, once SQLite has closed it
//   swap(PAGE, I, J)            likewise, exchanges two rows of a leaf
//   spoil(BLOB, OFFSET, HEX)    the blob with some bytes overwritten
//   event(TS, KIND, ACTOR, OTHER, VALUE, RESOURCE, BYTES, CAUSE, CONTEXT, CPU, FLAGS)   a chunk
//   change(N, FIELD, VALUE)     sets a field of the Nth event; for `ts` and `flags`, toggles bits
//   mix(SCENARIO, NS)           adds that one's events, this much later
#pragma once

#include <glib.h>
#include <stdbool.h>

// The file that the script starts from. It is made once, and kept.
GBytes *original_trace(const char *script, bool finished);
// Skips questions, and statements that fail: one edit may make another impossible.
void tamper(const char *path, char **statements);
