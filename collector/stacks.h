// Turns copies of stacks into the trace's stacks, and teaches the kernel side to recognise them.
//
// A frame gets its symbol's name at once, which is cheap and survives a crash. Files, lines and
// inlined frames, and the names of kernel and JIT frames, wait until the program is out of the way.
#pragma once

#include "collector/address_space.h"
#include "collector/locks/styles.h"
#include "collector/unwind.h"
#include "store/writer.h"

struct stacks;

// `memo` is the kernel side's. `kernel_symbols` is /proc/kallsyms, opened with privileges, or -1.
struct stacks *stacks_new(struct writer *writer, struct modules *modules, uint64_t *memo,
                          int kernel_symbols);
void stacks_free(struct stacks *stacks);

// With a `memo_seed` of 0, the kernel side is not taught this stack.
uint32_t stacks_unwind(struct stacks *stacks, struct address_space *space, const __u64 *registers,
                       struct stack_copy copy, uint64_t memo_seed);

// `user` with the kernel's frames on top; with no `addresses`, one frame that stands for them all.
uint32_t stacks_add_kernel(struct stacks *stacks, uint32_t user, const __u64 *addresses);

// What a futex wait at this stack is for.
enum cause stacks_futex_purpose(struct stacks *stacks, uint32_t stack);
// Whether a thread that waits at this stack is a runtime's worker with nothing to do.
bool stacks_is_idle(struct stacks *stacks, uint32_t stack);
enum lock_style stacks_lock_style(struct stacks *stacks, uint32_t stack);

// A stack of the one frame that a return address leads to, or 0.
uint32_t stacks_of_caller(struct stacks *stacks, struct address_space *space, uint64_t address);

// Names the frames of the kernel and of JIT-compiled code.
void stacks_name_listed(struct stacks *stacks);
// Adds files, lines and inlined frames. Returns false if `should_stop` cut that short.
bool stacks_add_lines(struct stacks *stacks, bool (*should_stop)(void *data), void *data);
