// Waits for CPython's global interpreter lock, which are futex waits inside `_PyRuntime`.
//
// A waiter times out every few milliseconds to ask for the lock, and learns nothing of its holder.
// Those wakeups are kept back until the next release shows who that was.
#pragma once

#include "store/writer.h"

// One process's. It starts as zeroes.
struct gil {
    uint32_t resource;
    GArray *timeouts; // struct event
};

// The lock's resource if `variable`, the name of a futex, is part of it. Otherwise 0.
uint32_t gil_resource(struct gil *gil, struct writer *writer, const char *variable);
// Writes the event that ends a wait for the lock, now or once the holder is known.
void gil_wake(struct gil *gil, struct writer *writer, const struct event *wake);
void gil_clear(struct gil *gil);
