// An x86-64 Rust binary as it lies in memory: its pointers, functions and instructions.
//
// Nothing here needs symbols. Functions come from .eh_frame, and instructions are only ever decoded
// forward from the start of a function, so every address given out is on an instruction boundary.
#pragma once

#include <Zydis/Zydis.h>

#include "collector/module.h"

struct region {
    uint64_t start, size;
    uint8_t *bytes; // with relative relocations applied
    bool executable, writable;
};

struct binary {
    GArray *regions;
    uint64_t constants, constants_size; // .rodata
    uint64_t function_table, function_table_base, function_count;
    ZydisDecoder decoder;
};

// Registers have the numbers of their encoding.
enum { RAX = 0, RDX = 2, RBX = 3, RSP = 4, RBP = 5, RDI = 7, R12 = 12, NO_REGISTER = 16 };

struct instruction {
    uint64_t address;
    uint64_t target; // of a direct branch, or the address of a rip-relative operand; else 0
    int64_t immediate, displacement;
    ZydisMnemonic mnemonic;
    uint8_t length;
    uint8_t reg, rm; // from ModRM, or NO_REGISTER. With `in_memory`, `rm` is the base
    bool in_memory, wide, locked, has_immediate, conditional;
};

// Whether the file's constants hold `text`. Large files that rustc did not build are not searched.
bool rust_file_mentions(struct module *module, const char *text);
uint64_t section_size(struct module *module, const char *name);

// NULL unless the file is for x86-64 and has a table of its functions.
struct binary *binary_new(struct module *module);
void binary_free(struct binary *binary);

// NULL unless all of the range is in the file.
const uint8_t *binary_bytes(const struct binary *binary, uint64_t address, uint64_t size);
uint64_t binary_word(const struct binary *binary, uint64_t address);
bool binary_is_code(const struct binary *binary, uint64_t address);
// The file that the `core::panic::Location` at `address` names, for g_free(); or NULL.
char *binary_location_file(const struct binary *binary, uint64_t address);

// The start of the function that holds `address`, or 0.
uint64_t binary_function(const struct binary *binary, uint64_t address);
// struct instruction elements. Empty if no function starts there.
GArray *binary_decode(const struct binary *binary, uint64_t function);
// The index of the instruction at `address`, or the length of `code`.
size_t instruction_index(const GArray *code, uint64_t address);
// The function that a call or jump leads to, directly or through the GOT; or 0.
uint64_t binary_callee(const struct binary *binary, const struct instruction *instruction);

enum { WRITES_FLAGS = 1 << NO_REGISTER };
// One bit for each register that the instruction may change.
uint32_t binary_writes(const struct binary *binary, const struct instruction *instruction);

// Calls `found` for what looks like a `lea` of an address in `targets`, with the function that
// holds it and the target's value in that table. Only decoding the function can confirm it.
void binary_find_references(const struct binary *binary, GHashTable *targets,
                            void (*found)(uint64_t function, void *value, void *data), void *data);

// The functions that call or jump to this one directly. uint64_t elements.
GArray *binary_callers(const struct binary *binary, uint64_t function);

static inline const struct instruction *instruction_at(const GArray *code, size_t index)
{
    return &g_array_index(code, struct instruction, index);
}

static inline bool instruction_branches(const struct instruction *instruction)
{
    return instruction->conditional || instruction->mnemonic == ZYDIS_MNEMONIC_JMP ||
           instruction->mnemonic == ZYDIS_MNEMONIC_CALL ||
           instruction->mnemonic == ZYDIS_MNEMONIC_RET;
}
