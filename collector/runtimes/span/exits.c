#include "collector/runtimes/span/exits.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_FUNCTION = 4 << 20, MOST_CALLERS = 256, MOST_JUMPERS = 4 };

struct instruction {
    uint64_t address, next;
    uint64_t target; // of a direct branch
    ZydisMnemonic mnemonic;
    bool jumps;
};

static uint8_t *read_code(const struct module *module, uint64_t start, uint64_t size)
{
    uint64_t offset, last;
    if (!size || size > LARGEST_FUNCTION || !module_file_offset(module, start, &offset) ||
        !module_file_offset(module, start + size - 1, &last))
        return NULL;
    g_autofree uint8_t *bytes = g_malloc(size);
    return pread(module->file, bytes, size, (off_t)offset) == (ssize_t)size
               ? g_steal_pointer(&bytes)
               : NULL;
}

// Empty unless all of it decodes.
static GArray *decode(const uint8_t *bytes, uint64_t start, uint64_t size)
{
    GArray *code = g_array_new(false, false, sizeof(struct instruction));
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    for (uint64_t at = 0; bytes && at < size; at += decoded.length) {
        if (!ZYAN_SUCCESS(
                ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + at, size - at, &decoded)))
            return g_array_set_size(code, 0);
        uint64_t next = start + at + decoded.length;
        struct instruction instruction = {
            start + at, next,
            decoded.raw.imm[0].is_relative ? next + decoded.raw.imm[0].value.s : 0,
            decoded.mnemonic,
            decoded.meta.category == ZYDIS_CATEGORY_COND_BR ||
                decoded.meta.category == ZYDIS_CATEGORY_UNCOND_BR};
        g_array_append_val(code, instruction);
    }
    return code;
}

static bool is_part_of_stack_check(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_CMP || mnemonic == ZYDIS_MNEMONIC_LEA ||
           mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_SUB ||
           mnemonic == ZYDIS_MNEMONIC_JB;
}

static uint64_t entry_of(const struct function *function, const GArray *code)
{
    enum { LONGEST_STACK_CHECK = 6 };
    const struct instruction *at = (struct instruction *)code->data;
    // Go first checks its stack, and starts again from the top if that had to grow.
    for (size_t i = 0; function->is_go && i < MIN(code->len - 1, LONGEST_STACK_CHECK); i++) {
        if (at[i].mnemonic == ZYDIS_MNEMONIC_JBE)
            return at[i].next;
        if (!is_part_of_stack_check(at[i].mnemonic))
            break;
    }
    // What follows is usually a push, which the kernel emulates rather than steps over.
    bool skips = at->mnemonic == ZYDIS_MNEMONIC_ENDBR64 && code->len > 1 &&
                 at[1].mnemonic == ZYDIS_MNEMONIC_PUSH;
    return skips ? at->next : at->address;
}

// Whether some of its bytes look like a call of `callee`, or a jump there.
static bool may_reach(const uint8_t *bytes, const struct symbol *caller, uint64_t callee)
{
    enum { CALL = 0xe8, JUMP = 0xe9, LENGTH = 5, SHORT_JUMP_REACH = 128 };
    for (uint64_t at = 0; bytes && at + LENGTH <= caller->size; at++) {
        if (bytes[at] != CALL && bytes[at] != JUMP)
            continue;
        int32_t distance;
        memcpy(&distance, bytes + at + 1, sizeof(distance));
        if (caller->address + at + LENGTH + distance == callee)
            return true;
    }
    return callee + SHORT_JUMP_REACH - caller->address <=
           caller->size + SHORT_JUMP_REACH + SHORT_JUMP_REACH;
}

// A function that jumps to `callee` is added to `callees`, since its own callers are returned to.
static void find_callers(struct module *module, uint64_t callee, GArray *callees,
                         GArray *after_calls)
{
    const GArray *symbols = module_symbols(module);
    const struct symbol *caller = (struct symbol *)symbols->data;
    for (size_t i = 0; i < symbols->len && after_calls->len < MOST_CALLERS; i++, caller++) {
        if (!caller->is_function || (i && caller[-1].address == caller->address))
            continue;
        g_autofree uint8_t *bytes = read_code(module, caller->address, caller->size);
        if (!may_reach(bytes, caller, callee))
            continue;
        g_autoptr(GArray) code = decode(bytes, caller->address, caller->size);
        bool jumps = false;
        for (size_t j = 0; j < code->len; j++) {
            const struct instruction *at = &g_array_index(code, struct instruction, j);
            jumps |= at->jumps && at->target == callee;
            if (at->mnemonic == ZYDIS_MNEMONIC_CALL && at->target == callee && j + 1 < code->len)
                g_array_append_val(after_calls, at->next);
        }
        if (jumps && caller->address != callee)
            g_array_append_val(callees, caller->address);
    }
}

bool exits_find(struct module *module, const struct function *function, struct exits *exits)
{
    *exits = (struct exits){.returns = g_array_new(false, false, sizeof(uint64_t)),
                            .after_calls = g_array_new(false, false, sizeof(uint64_t))};
    g_autofree uint8_t *bytes = read_code(module, function->start, function->size);
    g_autoptr(GArray) code = decode(bytes, function->start, function->size);
    if (!code->len)
        return false;
    exits->entry = entry_of(function, code);
    for (size_t i = 0; i < code->len; i++) {
        const struct instruction *at = &g_array_index(code, struct instruction, i);
        if (at->mnemonic == ZYDIS_MNEMONIC_RET && at->address != exits->entry)
            g_array_append_val(exits->returns, at->address);
        // Only in Go is a jump through a register known to be a switch.
        bool leaves =
            at->target ? at->target - function->start >= function->size : !function->is_go;
        exits->jumps_away |= at->jumps && leaves;
    }
    exits->jumps_away |= !exits->returns->len;
    g_autoptr(GArray) callees = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(callees, function->start);
    for (size_t i = 0; exits->jumps_away && i < MIN(callees->len, MOST_JUMPERS + 1); i++)
        find_callers(module, g_array_index(callees, uint64_t, i), callees, exits->after_calls);
    return true;
}

void exits_clear(struct exits *exits)
{
    g_clear_pointer(&exits->returns, g_array_unref);
    g_clear_pointer(&exits->after_calls, g_array_unref);
}

bool follows_a_call(const struct module *module, uint64_t address)
{
    enum { SHORTEST_CALL = 2, LONGEST_CALL = 8 };
    for (uint64_t size = SHORTEST_CALL; size <= LONGEST_CALL; size++) {
        g_autofree uint8_t *bytes = read_code(module, address - size, size);
        g_autoptr(GArray) code = decode(bytes, address - size, size);
        if (code->len == 1 &&
            g_array_index(code, struct instruction, 0).mnemonic == ZYDIS_MNEMONIC_CALL)
            return true;
    }
    return false;
}
