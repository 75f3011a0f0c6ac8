// The viewer and a subject's documents in one HTML file, which needs no server.
#pragma once

#include <stdio.h>

#include "causal/analysis.h"

void write_page(FILE *out, struct analysis *analysis, const struct path *path);
