// Steps from a frame to its caller in a copy of a stack, and says where each return address lay.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "bpf/records.h"

struct stack_copy {
    uint64_t address;
    size_t size;
    const uint8_t *bytes;
};

struct unwinder {
    struct stack_copy stack;
    uint64_t registers[REGISTER_COUNT];
    uint64_t slot;    // where the last step found its return address; 0 if in a register
    uint64_t raw;     // that word, as it lay there
    bool interrupted; // the pc is that of the next instruction to run, not a return address
};

// Each returns false, and changes nothing, if there is no caller to be found.
bool unwind_by_table(struct unwinder *unwinder, Dwarf_Frame *rules);
bool unwind_by_frame_pointer(struct unwinder *unwinder);
// On x86-64, where the return address lies this far above the stack pointer.
bool unwind_by_frame_size(struct unwinder *unwinder, int size);
// For a function that has not touched the stack.
bool unwind_leaf(struct unwinder *unwinder);
