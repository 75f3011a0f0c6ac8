// A question is a command without its trace, such as `path --actor 2`, or a route with names and
// values in turn, such as `/graph node 4`.
#pragma once

#include <glib.h>

// Adds a line: `? ` and a question.
void add_question(GString *input, GRand *random);
// Asks those of the lines that are questions; if none is, some of every kind. Each may be refused.
void ask_questions(const char *path, char **lines);
