// For inputs that are all that a binary loads.
#pragma once

#include "collector/module.h"

enum { LOADED_AT = 0x10000 };

// An x86-64 ELF file in which one segment, and each section that is looked for, is the input.
struct module *module_around(const char *input, size_t size);
// Overwrites a word with a small number, or with an address in the input.
void scribble(GString *input, GRand *random);

#define ADDRESS_OF(image, part) (LOADED_AT + offsetof(typeof(image), part))
