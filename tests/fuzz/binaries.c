#include "tests/fuzz/binaries.h"

#include <malloc.h>
#include <string.h>

#include "collector/unwind.h"
#include "tests/fuzz/target.h"

// The kernel side will look for a return address where it is said to lie.
static bool check_step(bool found, const struct unwinder *from, const struct unwinder *to)
{
    uint64_t offset = to->slot - from->stack.address;
    if (!found)
        g_assert(memcmp(from->registers, to->registers, sizeof(to->registers)) == 0);
    else
        g_assert(to->raw && to->registers[REGISTER_SP] >= from->registers[REGISTER_SP]);
    if (found && to->slot)
        g_assert(memcmp(from->stack.bytes + offset, &to->raw, sizeof(to->raw)) == 0);
    return found;
}

bool check_unwinding(struct module *module, uint64_t address, const char *stack, size_t size)
{
    enum { STACK_AT = 8 };
    struct unwinder from = {{STACK_AT, size, (const uint8_t *)stack}, .interrupted = true};
    for (int i = 0; i < REGISTER_COUNT; i++)
        from.registers[i] = i == REGISTER_SP ? STACK_AT : 8UL * i;
    struct unwinder to[] = {from, from, from};
    Dwarf_Frame *rules = module_frame(module, address);
    // The recorder keeps them for every address that it meets.
    g_assert(malloc_usable_size(rules) < 1 << 16);
    bool found = check_step(rules && unwind_by_table(&to[0], rules), &from, &to[0]);
    check_step(unwind_by_frame_pointer(&to[1]), &from, &to[1]);
    check_step(unwind_leaf(&to[2]), &from, &to[2]);
    free(rules);
    return found;
}

void scribble(GString *input, GRand *random)
{
    int64_t word =
        below(random, 2) ? LOADED_AT + below(random, (int)input->len) : below(random, 300) - 20;
    size_t at = below(random, (int)input->len) / 4 * 4UL;
    memcpy(input->str + at, &word, MIN(below(random, 2) ? 4 : 8, input->len - at));
}
