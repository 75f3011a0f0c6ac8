// A subject in the formats of other tools. docs/formats.md describes them.
#pragma once

#include <stdio.h>

#include "causal/analysis.h"

void write_perfetto(FILE *out, struct analysis *analysis, const struct path *path);
void write_folded(FILE *out, struct analysis *analysis, const struct path *path);
