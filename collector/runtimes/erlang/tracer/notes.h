// This thread's buffer of marks, which the kernel side collects. With no recorder, nothing does.
#pragma once

#include <stdbool.h>

#include "collector/runtimes/erlang/vocabulary.h"

// On CLOCK_MONOTONIC.
uint64_t notes_now(void);
// The thread's number; 0 if it can have no buffer.
uint32_t notes_thread(void);
void note(struct mark mark);
// For the next mark.
void note_text(const char *text);
// Has them collected now, before any that another thread writes from here on.
void notes_flush(void);
