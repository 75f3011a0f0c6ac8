// Waits that never ended, whom they were for, and cycles of them.
#pragma once

#include "causal/json.h"
#include "causal/locks/track.h"

struct hang {
    int64_t start, end;
    uint32_t actor, resource, stack;
    uint32_t owner; // 0 if unknown
    enum cause cause;
};

struct deadlock {
    int64_t start, end; // while the whole cycle stood
    enum cycle_outcome outcome;
    int times;     // that the same code met in it; the longest is given
    GArray *waits; // struct hang; each is for the next one's actor
};

// The struct deadlock elements that stood at some time between `from` and `to`, longest first.
GArray *deadlocks_between(struct analysis *analysis, int64_t from, int64_t to);
// The cycle in sentences, with each member's stack.
char *deadlock_text(struct catalog *names, const struct deadlock *deadlock);

// Whom a span's wait was for, if it never ended; 0 if that is unknown, gone, or in a cycle with it.
// `until` is the last moment at which both were still there.
uint32_t awaited_in_hang(struct db *db, const struct span *span, int64_t *until);

cJSON *deadlocks_json(struct analysis *analysis, int64_t from, int64_t to);
// Those for locks come first. Empty unless something looks stuck.
cJSON *hangs_json(struct analysis *analysis, int64_t from, int64_t to);
