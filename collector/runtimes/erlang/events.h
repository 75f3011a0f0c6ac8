// Turns the tracer's marks into what tasks did.
#pragma once

#include "collector/runtimes/adapter.h"

struct erlang_events;

struct erlang_events *erlang_events_new(struct host *host, struct tasks *tasks);
void erlang_events_free(struct erlang_events *events);
void erlang_events_read(struct erlang_events *events, struct moment at,
                        const struct runtime_record *record);
// The emulator is ending.
void erlang_events_end(struct erlang_events *events);
