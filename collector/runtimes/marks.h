// What the modules that write marks have in common: text, stacks, and the system
// calls with which their loop polls and reads.
#pragma once

#include "collector/runtimes/adapter.h"
#include "collector/runtimes/mark.h"

// A system call that reads or writes; or one that polls, after which no earlier one explains a
// wakeup.
struct loop_call {
    int64_t ts;
    uint32_t cookie;
    int64_t claimed_until; // it has been given to a task
};

// One thread's.
struct marks;

struct marks *marks_new(void);
void marks_free(struct marks *marks);

// `text` is empty for a mark that has none.
typedef void mark_handler(const struct mark *mark, const char *text, struct moment at, void *data);

// Takes a record of marks or of a loop's call, and hands on every mark but text and frames.
void marks_read(struct marks *marks, struct tasks *tasks, struct moment at,
                const struct runtime_record *record, mark_handler *handle, void *data);

// The stack that the module gave this number, or 0.
uint32_t marks_stack(const struct marks *marks, uint32_t number);
// The loop's last read or write between these times, unless it has polled since.
struct loop_call *marks_read_between(const struct marks *marks, int64_t from, int64_t to);
struct loop_call *marks_write_between(const struct marks *marks, int64_t from, int64_t to);
