#include "collector/runtimes/span/exits.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_FUNCTION = 4 << 20, MOST_CALLERS = 256, CALL_OPCODE = 0xe8, CALL_BYTES = 5 };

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

static uint64_t entry_of(const struct function *function, const GArray *code)
{
    enum { LONGEST_STACK_CHECK = 6 };
    const struct instruction *at = (struct instruction *)code->data;
    // Go first checks its stack, and starts again from the top if that had to grow.
    for (size_t i = 0; function->is_go && i < MIN(code->len - 1, LONGEST_STACK_CHECK); i++) {
        if (at[i].mnemonic == ZYDIS_MNEMONIC_JBE)
            return at[i].next;
        if (at[i].mnemonic != ZYDIS_MNEMONIC_CMP && at[i].mnemonic != ZYDIS_MNEMONIC_LEA)
            break;
    }
    // What follows is usually a push, which the kernel emulates rather than steps over.
    bool skips = at->mnemonic == ZYDIS_MNEMONIC_ENDBR64 && code->len > 1 &&
                 at[1].mnemonic == ZYDIS_MNEMONIC_PUSH;
    return skips ? at->next : at->address;
}

static bool may_call(const uint8_t *bytes, const struct symbol *caller, uint64_t callee)
{
    for (uint64_t at = 0; bytes && at + CALL_BYTES <= caller->size; at++) {
        if (bytes[at] != CALL_OPCODE)
            continue;
        int32_t distance;
        memcpy(&distance, bytes + at + 1, sizeof(distance));
        if (caller->address + at + CALL_BYTES + distance == callee)
            return true;
    }
    return false;
}

static void find_callers(struct module *module, uint64_t callee, GArray *after_calls)
{
    const GArray *symbols = module_symbols(module);
    const struct symbol *caller = (struct symbol *)symbols->data;
    for (size_t i = 0; i < symbols->len && after_calls->len < MOST_CALLERS; i++, caller++) {
        if (!caller->is_function || (i && caller[-1].address == caller->address))
            continue;
        g_autofree uint8_t *bytes = read_code(module, caller->address, caller->size);
        if (!may_call(bytes, caller, callee))
            continue;
        g_autoptr(GArray) code = decode(bytes, caller->address, caller->size);
        for (size_t j = 0; j + 1 < code->len; j++) {
            const struct instruction *at = &g_array_index(code, struct instruction, j);
            if (at->mnemonic == ZYDIS_MNEMONIC_CALL && at->target == callee)
                g_array_append_val(after_calls, at->next);
        }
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
    if (exits->jumps_away)
        find_callers(module, function->start, exits->after_calls);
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
