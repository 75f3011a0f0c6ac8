// Where an x86-64 function begins and ends. Code is only ever decoded forward from a function's
// start, so every address is on an instruction boundary.
#pragma once

#include "collector/runtimes/span/functions.h"

struct exits {
    uint64_t entry;  // reached once per call, with the return address on top of the stack
    GArray *returns; // of uint64_t: its return instructions
    // It may leave by a jump, and then ends only at the instruction after the call.
    bool jumps_away;
    GArray *after_calls; // of uint64_t: in that case, those after direct calls in its module
};

// False unless all of the function decodes. Either way, `exits` is to be cleared.
bool exits_find(struct module *module, const struct function *function, struct exits *exits);
void exits_clear(struct exits *exits);

// Whether the address is in the module's code, straight after a call instruction.
bool follows_a_call(const struct module *module, uint64_t address);

typedef struct exits exits_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(exits_t, exits_clear)
