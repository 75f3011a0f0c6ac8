#include "collector/unwind.h"

#include <dwarf.h>
#include <string.h>

enum { WORD = sizeof(uint64_t), EXPRESSION_DEPTH = 8 };

static bool read_word(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->address;
    if (stack->size < WORD || offset > stack->size - WORD)
        return false;
    memcpy(word, stack->bytes + offset, WORD);
    return true;
}

static bool apply_binary(unsigned operation, uint64_t *left, uint64_t right)
{
    switch (operation) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right % 64;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

// The value that an operation pushes, if it is one that only pushes.
static bool operand_of(const struct unwinder *unwinder, const Dwarf_Op *op, uint64_t cfa,
                       uint64_t *value)
{
    unsigned atom = op->atom;
    uint64_t base = REGISTER_COUNT, offset = 0;
    if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        base = atom - DW_OP_breg0;
        offset = op->number;
    } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
        base = op->number;
        offset = atom == DW_OP_bregx ? op->number2 : 0;
    }
    if (base < REGISTER_COUNT)
        *value = unwinder->registers[base] + offset;
    else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
        *value = atom - DW_OP_lit0;
    else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
        *value = op->number;
    else if (atom == DW_OP_call_frame_cfa)
        *value = cfa;
    else
        return false;
    return true;
}

// Covers what compilers, PLTs, signal frames and hand-written assembly use.
static bool evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops, size_t count,
                     uint64_t cfa, uint64_t *result)
{
    uint64_t stack[EXPRESSION_DEPTH] = {0};
    int top = -1;
    for (const Dwarf_Op *op = ops; count-- && op->atom != DW_OP_stack_value; op++) {
        if (top + 1 < EXPRESSION_DEPTH && operand_of(unwinder, op, cfa, &stack[top + 1]))
            top++;
        else if (top >= 0 && op->atom == DW_OP_plus_uconst)
            stack[top] += op->number;
        else if (top >= 1 && apply_binary(op->atom, &stack[top - 1], stack[top]))
            top--;
        else if (top < 0 || op->atom != DW_OP_deref ||
                 !read_word(&unwinder->stack, stack[top], &stack[top]))
            return false;
    }
    if (top >= 0)
        *result = stack[top];
    return top >= 0;
}

// Leaves *value alone if the rules do not say that it changed. Returns false if it is lost.
static bool recover(const struct unwinder *unwinder, Dwarf_Frame *rules, int number, uint64_t cfa,
                    uint64_t *value, uint64_t *slot)
{
    Dwarf_Op space[3], *ops;
    size_t count;
    if (dwarf_frame_register(rules, number, space, &ops, &count))
        return false;
    if (!count)
        return !ops;
    if (ops[count - 1].atom == DW_OP_stack_value || ops[0].atom == DW_OP_regx)
        return evaluate(unwinder, ops, count, cfa, value);
    return evaluate(unwinder, ops, count, cfa, slot) && read_word(&unwinder->stack, *slot, value);
}

static bool commit(struct unwinder *unwinder, struct unwinder *caller)
{
#ifdef __aarch64__
    const uint64_t without_signature = (UINT64_C(1) << 48) - 1;
    caller->registers[REGISTER_PC] = caller->raw & without_signature;
#else
    caller->registers[REGISTER_PC] = caller->raw;
#endif
    uint64_t sp = unwinder->registers[REGISTER_SP], caller_sp = caller->registers[REGISTER_SP];
    bool moved = caller_sp > sp || (caller_sp == sp && unwinder->interrupted);
    if (caller->raw && moved)
        *unwinder = *caller;
    return caller->raw && moved;
}

bool unwind_by_table(struct unwinder *unwinder, Dwarf_Frame *rules)
{
    struct unwinder caller = *unwinder;
    int return_column = dwarf_frame_info(rules, NULL, NULL, &caller.interrupted);
    Dwarf_Op *ops;
    size_t count;
    uint64_t cfa, unused;
    if (return_column < 0 || return_column >= REGISTER_COUNT ||
        dwarf_frame_cfa(rules, &ops, &count) || !evaluate(unwinder, ops, count, 0, &cfa))
        return false;
    caller.slot = 0;
    caller.raw = unwinder->registers[return_column];
    if (!recover(unwinder, rules, return_column, cfa, &caller.raw, &caller.slot))
        return false;
    caller.registers[REGISTER_SP] = cfa;
    for (int number = 0; number < REGISTER_PC; number++)
        recover(unwinder, rules, number, cfa, &caller.registers[number], &unused);
    return commit(unwinder, &caller);
}

bool unwind_by_frame_pointer(struct unwinder *unwinder)
{
    struct unwinder caller = *unwinder;
    uint64_t frame = unwinder->registers[REGISTER_FP];
    caller.interrupted = false;
    caller.slot = frame + WORD;
    caller.registers[REGISTER_SP] = caller.slot + WORD;
    return frame >= unwinder->registers[REGISTER_SP] && frame % WORD == 0 &&
           read_word(&unwinder->stack, frame, &caller.registers[REGISTER_FP]) &&
           read_word(&unwinder->stack, caller.slot, &caller.raw) && commit(unwinder, &caller);
}

bool unwind_by_frame_size(struct unwinder *unwinder, int size)
{
    struct unwinder caller = *unwinder;
    caller.interrupted = false;
    caller.slot = unwinder->registers[REGISTER_SP] + size;
    caller.registers[REGISTER_SP] = caller.slot + WORD;
    return size >= 0 && read_word(&unwinder->stack, caller.slot, &caller.raw) &&
           commit(unwinder, &caller);
}

bool unwind_leaf(struct unwinder *unwinder)
{
    struct unwinder caller = *unwinder;
    caller.interrupted = false;
#ifdef __aarch64__
    caller.slot = 0;
    caller.raw = unwinder->registers[REGISTER_LR];
#else
    caller.slot = unwinder->registers[REGISTER_SP];
    caller.registers[REGISTER_SP] += WORD;
    if (!read_word(&unwinder->stack, caller.slot, &caller.raw))
        return false;
#endif
    return commit(unwinder, &caller);
}
