// The events of a scenario, from text. tests/scenarios/README.md gives the format.
#pragma once

#include "store/writer.h"

// The words of a line, without its comment. The caller frees them.
char **split_words(const char *line);
// Milliseconds as text, to nanoseconds.
int64_t parse_time(const char *word);
void write_script(struct writer *writer, char **lines, size_t count);
