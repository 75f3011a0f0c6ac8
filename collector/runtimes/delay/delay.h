// --inject-delay: slows chosen functions and locks of the traced processes.
#pragma once

#include "collector/runtimes/adapter.h"
#include "store/selector.h"

struct probes;

struct delay {
    struct selector selector; // a function or a lock
    int64_t ns;
};

// Needs privileges, to look up the kernel's locks. The struct delays must outlast the capture.
void delays_choose(struct host *host, struct probes *probes, const GArray *delays);
void delays_free(struct host *host);
// Fails, and offers near names, if a selector has matched nothing so far.
bool delays_check(struct host *host, GError **error);
// Says what was delayed, in the trace too.
void delays_report(struct host *host);
