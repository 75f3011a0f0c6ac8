// Turns an unfinished trace into a finished one.
#pragma once

#include "store/db.h"

// Builds the tables in a new file, and puts that in the place of `path` only once it is whole.
bool finish_trace(const char *path, GError **error);
