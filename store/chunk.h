// Events as an unfinished trace holds them: in the order they were collected, which is not quite
// the order they happened in. Each is a varint mask of its non-zero fields, then those fields.
#pragma once

#include "store/db.h"
#include "store/vocabulary.h"

// Events that are told this long after their time get chunks of their own. Otherwise a replay would
// have to hold everything in between.
enum { LATE_NS = 200000000 };

// Times are cut to between 0 and about nine years.
void chunk_append(GByteArray *chunk, const struct event *given);

// Calls `handle` for every event in `raw`'s chunks, by time, then CPU, then order of collection.
// It holds only the events that a later chunk might precede.
bool chunks_replay(struct db *raw, void (*handle)(const struct event *, void *), void *data,
                   GError **error);
