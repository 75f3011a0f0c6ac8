// The x86-64 instructions of a Go function. They are only ever decoded forward from its start, so
// every address given out is on an instruction boundary.
#pragma once

#include "collector/runtimes/go/table.h"

// Go passes its first arguments in these.
enum go_register { GO_AX = 1 << 0, GO_BX = 1 << 1, GO_CX = 1 << 2 };

struct go_instruction {
    uint64_t address;
    uint64_t target; // of a direct branch, or the address of a rip-relative operand
    int64_t constant;
    enum { GO_OTHER, GO_CALL, GO_JUMP, GO_SET_CONSTANT, GO_LOAD_ADDRESS, GO_LOAD } kind;
    unsigned writes; // enum go_register bits
};

// struct go_instruction elements, up to the address `until`. Empty unless all of that decodes.
GArray *go_decode(const struct go_table *table, const struct go_function *function, uint64_t until);
// The end of the last bytes in it that look like a call of `callee`, or 0. Only decoding can
// confirm that they are one.
uint64_t go_last_call(const uint8_t *bytes, const struct go_function *function, uint64_t callee);

static inline const struct go_instruction *go_instruction(const GArray *code, size_t index)
{
    return &g_array_index(code, struct go_instruction, index);
}
