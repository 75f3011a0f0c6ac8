// Batches: many jobs or calls that siblings work through side by side. The number that are busy
// rises to a plateau (the cold start), stays there (the steady state), and falls (the tail).
#pragma once

#include "causal/fanouts/families.h"
#include "causal/json.h"

// What kept the steady state from going faster.
enum limit {
    LIMIT_NONE,    // all of them ran at once
    LIMIT_WORKERS, // every member was busy, with one call after another
    LIMIT_THREADS, // tasks queued for a thread
    LIMIT_GATE,    // members waited for each other
    LIMIT_SPAWNER, // it started one only when another had ended
    LIMIT_SUPPLY,  // work came no faster
    LIMIT_CPU,
    LIMIT_UNKNOWN,
};

struct batch {
    uint32_t parent;
    uint32_t example; // the member with most time on the path
    int64_t members;
    int64_t calls; // 0 if each member is one job, or no calls were seen
    int64_t start, steady_start, tail_start, end;
    int64_t plateau, peak;
    double concurrency; // the mean in the steady state
    int64_t typical_ns; // the median job or call
    int64_t long_ns;    // three in four take no longer
    struct step call;   // one of the calls; its cause is NONE if there were none
    bool mostly_calls;  // rather than computing
    bool starts_slowly; // its first round took much longer than the rest
    bool paced;         // those calls are sleeps of one length, with no sign of a queue

    enum limit limit;
    struct step gate; // LIMIT_GATE: one of those waits
    double queued;    // LIMIT_GATE and LIMIT_THREADS: how many waited, on average

    // The member that was the last to finish.
    struct {
        uint32_t actor;
        int64_t born;
        int64_t began; // its last job; -1 if that was not seen
        int64_t alone_since;
    } last;
};

// struct batch elements, in order of time.
GArray *batches_of(struct analysis *analysis, const struct path *path, const GPtrArray *families);

// "400 calls in fetch (a.c:3) by 8 worker threads".
void append_batch(GString *text, struct catalog *names, const struct batch *batch);
// "all 8 were occupied".
void append_limit(GString *text, struct catalog *names, const struct batch *batch);
// Whether it is more than a small fan-out, or a plain sequence.
bool is_worth_telling(const struct batch *batch);
cJSON *batches_json(struct catalog *names, const GArray *batches);
