// Turns the marks of one process's loops into tasks.
#pragma once

#include "collector/runtimes/node/libuv.h"

struct node_events;

struct node_events *node_events_new(struct host *host, struct tasks *tasks, struct libuv *libuv);
void node_events_free(struct node_events *events);

// For a record of marks, or of a loop's call.
void node_events_read(struct node_events *events, struct moment at,
                      const struct runtime_record *record);
// A callback's task that was never called again ended with its last call.
void node_events_end_idle(struct node_events *events);
