// The recorder's side of `--locks all`: gives a command the counting library, and reads its counts.
#pragma once

#include "collector/address_space.h"

struct translator;

// For a capture with no command, nothing is counted, and the user is told so.
struct lock_counts *lock_counts_new(void (*tell)(const char *message));
void lock_counts_free(struct lock_counts *counts);

// Returns `environment`, changed with g_environ_setenv().
char **lock_counts_prepare_launch(struct lock_counts *counts, char **environment);

void lock_counts_note_process(struct lock_counts *counts, struct address_space *space,
                              const struct thread_record *record, bool after_exec);
// Before the stacks get their full names.
void lock_counts_store(struct lock_counts *counts, struct translator *translator);
