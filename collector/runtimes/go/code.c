#include "collector/runtimes/go/code.h"

#include <Zydis/Zydis.h>
#include <string.h>

static unsigned registers_written(const ZydisDecodedInstruction *decoded,
                                  const ZydisDecodedOperand *operands)
{
    unsigned written = 0;
    for (unsigned i = 0; i < decoded->operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        ZydisRegister whole =
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value);
        written |= whole == ZYDIS_REGISTER_RAX   ? GO_AX
                   : whole == ZYDIS_REGISTER_RBX ? GO_BX
                   : whole == ZYDIS_REGISTER_RCX ? GO_CX
                                                 : 0;
    }
    return written;
}

static struct go_instruction describe(uint64_t address, const ZydisDecodedInstruction *decoded,
                                      const ZydisDecodedOperand *operands)
{
    struct go_instruction instruction = {address, .writes = registers_written(decoded, operands)};
    const ZydisDecodedOperand *source = decoded->operand_count_visible == 2 ? &operands[1] : NULL;
    bool moves = source && decoded->mnemonic == ZYDIS_MNEMONIC_MOV;
    uint64_t next = address + decoded->length;
    // The kernel emulates a direct call or jump only if it has no prefix.
    if (decoded->raw.imm[0].is_relative && !decoded->raw.prefix_count) {
        instruction.kind = decoded->mnemonic == ZYDIS_MNEMONIC_CALL ? GO_CALL : GO_JUMP;
        instruction.target = next + decoded->raw.imm[0].value.s;
    } else if (moves && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        instruction.kind = GO_SET_CONSTANT;
        instruction.constant = source->imm.value.s;
    } else if (source && source->type == ZYDIS_OPERAND_TYPE_MEMORY &&
               source->mem.base == ZYDIS_REGISTER_RIP) {
        instruction.kind = decoded->mnemonic == ZYDIS_MNEMONIC_LEA ? GO_LOAD_ADDRESS
                           : moves                                 ? GO_LOAD
                                                                   : GO_OTHER;
        instruction.target = next + source->mem.disp.value;
    }
    if (decoded->mnemonic == ZYDIS_MNEMONIC_CALL || decoded->mnemonic == ZYDIS_MNEMONIC_RET)
        instruction.writes = GO_AX | GO_BX | GO_CX;
    return instruction;
}

GArray *go_decode(const struct go_table *table, const struct go_function *function, uint64_t until)
{
    GArray *code = g_array_new(false, false, sizeof(struct go_instruction));
    uint64_t size = function->end - function->start;
    g_autofree uint8_t *bytes = go_image_load(go_table_image(table), function->start, size);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    for (uint64_t at = 0; bytes && at < size && function->start + at < until;
         at += decoded.length) {
        if (!ZYAN_SUCCESS(
                ZydisDecoderDecodeFull(&decoder, bytes + at, size - at, &decoded, operands)))
            return g_array_set_size(code, 0);
        struct go_instruction instruction = describe(function->start + at, &decoded, operands);
        g_array_append_val(code, instruction);
    }
    return code;
}

uint64_t go_last_call(const uint8_t *bytes, const struct go_function *function, uint64_t callee)
{
    enum { CALL = 0xe8, LENGTH = 5 };
    uint64_t size = function->end - function->start, last = 0;
    for (const uint8_t *at = bytes; (at = memchr(at, CALL, bytes + size - at)); at++) {
        int32_t distance;
        if (at + LENGTH > bytes + size)
            break;
        memcpy(&distance, at + 1, sizeof(distance));
        uint64_t next = function->start + (at - bytes) + LENGTH;
        last = next + distance == callee ? next : last;
    }
    return last;
}
