// What stands out on a critical path. Only time on a path counts: idle is not a problem.
// docs/findings.md describes each kind; inquiry.h says how to add one.
#pragma once

#include "causal/fanouts/batches.h"

struct finding {
    const char *kind;
    int64_t cost;
    char *text;             // the culprit, who was delayed, and for how long
    const char *remedy;     // a sentence
    GStrv evidence;         // a command of whywait, then the arguments that follow the trace file
    struct subject subject; // whose path it is on
    bool beside;            // that is not the subject that was asked about
    bool overrides;         // it ranks first whatever its cost, since nothing else matters
    int64_t subjects;       // how many paths it is on; the other fields are of the worst
    int64_t start, end;     // its worst instance
    uint32_t culprit, delayed; // actors; 0 for none
    uint32_t resource, stack;  // what was awaited, and where the culprit was; 0 for none
};

// struct finding pointers: those on `path` by falling cost, then those on other paths.
GPtrArray *findings_of(struct analysis *analysis, const struct path *path, const GArray *batches);
cJSON *findings_json(struct analysis *analysis, const GPtrArray *findings);
