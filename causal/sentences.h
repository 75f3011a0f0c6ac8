// Says in plain words what the steps of a path did.
#pragma once

#include "causal/fold.h"

// One sentence, without the box's own duration.
char *box_sentence(struct catalog *names, const struct path *path, const struct box *box);

// What the tallied steps did, as the predicate of a sentence: "slept on a timer in poll_disk".
void append_deeds(GString *text, struct catalog *names, const struct tally *tally);
// " in function (file.c:12)", or nothing.
void append_site(GString *text, struct catalog *names, uint32_t stack);
// What tells this run of a program from another: its files, or else its operands. Or NULL.
char *command_gist(const char *command);
// The actor's name, with the gist of its command line if it has one.
void append_actor(GString *text, struct catalog *names, uint32_t actor);
// " behind a, b" for a ready step, or nothing.
void append_behind(GString *text, struct catalog *names, const struct step *step);
void append_shortened(GString *text, const char *whole, long max_characters);

// If the step's chain leaves the capture: where to, and the flag that would include it. Or NULL.
char *beyond_capture(struct catalog *names, const struct step *step);
