// --span: each outermost call of a chosen function is a request.
#pragma once

#include "collector/runtimes/adapter.h"

// Before the capture begins. The names, fewer than 64, must outlast it.
void spans_choose(struct host *host, char *const *names);
void spans_free(struct host *host);
// Fails, and offers near names, if one of them has matched nothing so far.
bool spans_check(struct host *host, GError **error);
