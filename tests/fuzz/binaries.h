// For inputs that are parts of a binary.
#pragma once

#include "tests/unit/elf_files.h"

// Unwinds one frame of a stack from the address, in every way. Returns whether its table did.
bool check_unwinding(struct module *module, uint64_t address, const char *stack, size_t size);

// Overwrites a word with a small number, or with an address in the input.
void scribble(GString *input, GRand *random);

#define ADDRESS_OF(image, part) (LOADED_AT + offsetof(typeof(image), part))

// The smallest programs that go.c and tokio.c start from, for module_around().

enum { GO_SEED_FUNCTIONS = 16, GO_SEED_FUNCTION_BYTES = 16 };
// Returns the address of its first function.
uint64_t append_go_seed(GString *input);

struct tokio_seed {
    uint64_t code, code_size, task_vtable, waker_vtable;
};

struct tokio_seed append_tokio_seed(GString *input);
