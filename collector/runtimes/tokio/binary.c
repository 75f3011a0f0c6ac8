#include "collector/runtimes/tokio/binary.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

enum { SMALL_CONSTANTS = 1 << 20, LARGEST_PART = 1 << 30, LONGEST_PATH = 1024 };

static void *read_part(const struct module *module, uint64_t offset, uint64_t size)
{
    if (!size || size > LARGEST_PART || offset > module->identity.size ||
        size > module->identity.size - offset)
        return NULL;
    void *bytes = g_try_malloc(size);
    if (bytes && pread(module->file, bytes, size, (off_t)offset) == (ssize_t)size)
        return bytes;
    g_free(bytes);
    return NULL;
}

static GElf_Shdr section_named(Elf *elf, const char *wanted)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) &&
            g_strcmp0(elf_strptr(elf, names, header.sh_name), wanted) == 0)
            return header;
    }
    return (GElf_Shdr){0};
}

static bool section_holds(const struct module *module, GElf_Shdr section, const char *text)
{
    g_autofree void *bytes = read_part(module, section.sh_offset, section.sh_size);
    return bytes && memmem(bytes, section.sh_size, text, strlen(text));
}

bool rust_file_mentions(struct module *module, const char *text)
{
    if (!module_is_native(module))
        return false;
    GElf_Shdr constants = section_named(module->elf, ".rodata");
    // Only newer versions of rustc sign their work, but all write tables for unwinding.
    bool could_be_rust = constants.sh_size <= SMALL_CONSTANTS &&
                         section_named(module->elf, ".gcc_except_table").sh_size;
    return (could_be_rust ||
            section_holds(module, section_named(module->elf, ".comment"), "rustc")) &&
           section_holds(module, constants, text);
}

uint64_t section_size(struct module *module, const char *name)
{
    return section_named(module->elf, name).sh_size;
}

static const struct region *region_at(const struct binary *binary, uint64_t address)
{
    for (size_t i = 0; i < binary->regions->len; i++) {
        const struct region *region = &g_array_index(binary->regions, struct region, i);
        if (address - region->start < region->size)
            return region;
    }
    return NULL;
}

static uint8_t *bytes_at(const struct binary *binary, uint64_t address, uint64_t size)
{
    const struct region *region = region_at(binary, address);
    return region && size <= region->size - (address - region->start)
               ? region->bytes + (address - region->start)
               : NULL;
}

const uint8_t *binary_bytes(const struct binary *binary, uint64_t address, uint64_t size)
{
    return bytes_at(binary, address, size);
}

static void copy_out(const struct binary *binary, uint64_t address, void *value, size_t size)
{
    const uint8_t *bytes = bytes_at(binary, address, size);
    if (bytes)
        memcpy(value, bytes, size);
}

uint64_t binary_word(const struct binary *binary, uint64_t address)
{
    uint64_t word = 0;
    copy_out(binary, address, &word, sizeof(word));
    return word;
}

static int64_t signed_at(const struct binary *binary, uint64_t address)
{
    int32_t value = 0;
    copy_out(binary, address, &value, sizeof(value));
    return value;
}

bool binary_is_code(const struct binary *binary, uint64_t address)
{
    const struct region *region = address ? region_at(binary, address) : NULL;
    return region && region->executable;
}

char *binary_location_file(const struct binary *binary, uint64_t address)
{
    uint64_t length = binary_word(binary, address + 8);
    const char *text = length > 3 && length < LONGEST_PATH
                           ? (char *)bytes_at(binary, binary_word(binary, address), length)
                           : NULL;
    return text && memcmp(text + length - 3, ".rs", 3) == 0 ? g_strndup(text, length) : NULL;
}

// Packed relocations need nothing: their targets already hold the address.
static void relocate(struct binary *binary, Elf *elf)
{
    GElf_Shdr table = section_named(elf, ".rela.dyn");
    if (!bytes_at(binary, table.sh_addr, table.sh_size))
        return;
    for (uint64_t at = 0; at + sizeof(Elf64_Rela) <= table.sh_size; at += sizeof(Elf64_Rela)) {
        Elf64_Rela entry = {0};
        copy_out(binary, table.sh_addr + at, &entry, sizeof(entry));
        uint8_t *place = bytes_at(binary, entry.r_offset, sizeof(uint64_t));
        if (place && ELF64_R_TYPE(entry.r_info) == R_X86_64_RELATIVE &&
            !binary_is_code(binary, entry.r_offset))
            memcpy(place, &entry.r_addend, sizeof(uint64_t));
    }
}

// .eh_frame_hdr, in the one encoding that linkers use: a sorted table of (function, FDE) offsets.
static bool find_function_table(struct binary *binary, Elf *elf)
{
    uint64_t header = section_named(elf, ".eh_frame_hdr").sh_addr;
    const uint8_t *bytes = bytes_at(binary, header, 12);
    if (!bytes || memcmp(bytes, "\x01\x1b\x03\x3b", 4) != 0)
        return false;
    binary->function_table_base = header;
    binary->function_table = header + 12;
    binary->function_count = (uint32_t)signed_at(binary, header + 8);
    return bytes_at(binary, binary->function_table, binary->function_count * 8);
}

struct binary *binary_new(struct module *module)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(module->elf, &header) || header.e_machine != EM_X86_64)
        return NULL;
    struct binary *binary = g_new0(struct binary, 1);
    binary->regions = g_array_new(false, false, sizeof(struct region));
    ZydisDecoderInit(&binary->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    GElf_Phdr segment;
    uint64_t room = 2 * MIN(module->identity.size, (uint64_t)LARGEST_PART);
    for (int i = 0; i < header.e_phnum && gelf_getphdr(module->elf, i, &segment); i++) {
        // Every segment could be the whole file.
        if (segment.p_type != PT_LOAD || segment.p_filesz > room)
            continue;
        room -= segment.p_filesz;
        struct region region = {segment.p_vaddr, segment.p_filesz,
                                read_part(module, segment.p_offset, segment.p_filesz),
                                segment.p_flags & PF_X, segment.p_flags & PF_W};
        if (region.bytes)
            g_array_append_val(binary->regions, region);
    }
    relocate(binary, module->elf);
    GElf_Shdr constants = section_named(module->elf, ".rodata");
    binary->constants = constants.sh_addr;
    binary->constants_size = constants.sh_size;
    if (!find_function_table(binary, module->elf))
        g_clear_pointer(&binary, binary_free);
    return binary;
}

void binary_free(struct binary *binary)
{
    if (!binary)
        return;
    for (size_t i = 0; i < binary->regions->len; i++)
        g_free(g_array_index(binary->regions, struct region, i).bytes);
    g_array_unref(binary->regions);
    g_free(binary);
}

static uint64_t function_around(const struct binary *binary, uint64_t address, uint64_t *size)
{
    uint64_t low = 0, high = binary->function_count, base = binary->function_table_base;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (base + signed_at(binary, binary->function_table + middle * 8) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return 0;
    uint64_t entry = binary->function_table + (low - 1) * 8;
    uint64_t start = base + signed_at(binary, entry), fde = base + signed_at(binary, entry + 4);
    *size = (uint32_t)signed_at(binary, fde + 12);
    bool agrees = fde + 8 + signed_at(binary, fde + 8) == start;
    return agrees && address - start < *size && binary_is_code(binary, start) ? start : 0;
}

uint64_t binary_function(const struct binary *binary, uint64_t address)
{
    uint64_t size = 0;
    return function_around(binary, address, &size);
}

static void read_operands(const ZydisDecodedInstruction *decoded, struct instruction *instruction)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    uint64_t next = instruction->address + decoded->length;
    if (raw->imm[0].is_relative) {
        instruction->target = next + raw->imm[0].value.s;
    } else if (raw->imm[0].size) {
        instruction->has_immediate = true;
        instruction->immediate = raw->imm[0].value.s;
    }
    if (!(decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM))
        return;
    enum { HAS_SIB = 4, NO_INDEX = 4, NO_BASE = 5, REGISTER_DIRECT = 3 };
    instruction->reg = raw->modrm.reg | raw->rex.R << 3;
    instruction->rm = raw->modrm.rm | raw->rex.B << 3;
    instruction->in_memory = raw->modrm.mod != REGISTER_DIRECT;
    instruction->displacement = raw->disp.value;
    if (raw->modrm.mod == 0 && raw->modrm.rm == NO_BASE) {
        instruction->target = next + raw->disp.value;
        instruction->rm = NO_REGISTER;
    } else if (instruction->in_memory && raw->modrm.rm == HAS_SIB) {
        bool plain = raw->sib.index == NO_INDEX && !raw->rex.X &&
                     (raw->modrm.mod != 0 || raw->sib.base != NO_BASE);
        instruction->rm = plain ? raw->sib.base | raw->rex.B << 3 : NO_REGISTER;
    }
}

GArray *binary_decode(const struct binary *binary, uint64_t function)
{
    GArray *code = g_array_new(false, false, sizeof(struct instruction));
    uint64_t size = 0;
    const uint8_t *bytes = function && function_around(binary, function, &size) == function
                               ? bytes_at(binary, function, size)
                               : NULL;
    ZydisDecodedInstruction decoded;
    for (uint64_t at = 0; bytes && at < size; at += decoded.length) {
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&binary->decoder, NULL, bytes + at,
                                                        size - at, &decoded))) {
            // Code that does not decode to its very end may have been misread before that.
            g_array_set_size(code, 0);
            break;
        }
        struct instruction instruction = {
            .address = function + at,
            .mnemonic = decoded.mnemonic,
            .length = decoded.length,
            .reg = NO_REGISTER,
            .rm = NO_REGISTER,
            .wide = decoded.operand_width == 64,
            .locked = decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK,
            .conditional = decoded.meta.category == ZYDIS_CATEGORY_COND_BR,
        };
        read_operands(&decoded, &instruction);
        g_array_append_val(code, instruction);
    }
    return code;
}

size_t instruction_index(const GArray *code, uint64_t address)
{
    size_t low = 0, high = code->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (instruction_at(code, middle)->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < code->len && instruction_at(code, low)->address == address ? low : code->len;
}

uint64_t binary_callee(const struct binary *binary, const struct instruction *instruction)
{
    if (!instruction_branches(instruction) || !instruction->target)
        return 0;
    uint64_t target =
        instruction->in_memory ? binary_word(binary, instruction->target) : instruction->target;
    return binary_function(binary, target) == target ? target : 0;
}

uint32_t binary_writes(const struct binary *binary, const struct instruction *instruction)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const uint8_t *bytes = bytes_at(binary, instruction->address, instruction->length);
    if (!bytes || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&binary->decoder, bytes, instruction->length,
                                                       &decoded, operands)))
        return UINT32_MAX;
    uint32_t written = 0;
    for (unsigned i = 0; i < decoded.operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        ZydisRegister part = operands[i].reg.value;
        ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
        if (ZydisRegisterGetClass(part) == ZYDIS_REGCLASS_FLAGS)
            written |= WRITES_FLAGS;
        else if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
            written |= 1U << (whole - ZYDIS_REGISTER_RAX);
    }
    return written;
}

void binary_find_references(const struct binary *binary, GHashTable *targets,
                            void (*found)(uint64_t function, void *value, void *data), void *data)
{
    enum { LEA = 0x8d, LENGTH = 6, MODE_AND_BASE = 0xc7, RIP_RELATIVE = 5 };
    for (size_t i = 0; i < binary->regions->len; i++) {
        const struct region *region = &g_array_index(binary->regions, struct region, i);
        if (!region->executable || region->size < LENGTH)
            continue;
        const uint8_t *end = region->bytes + region->size - LENGTH;
        for (const uint8_t *at = region->bytes; (at = memchr(at, LEA, end - at)); at++) {
            if ((at[1] & MODE_AND_BASE) != RIP_RELATIVE)
                continue;
            int32_t distance;
            memcpy(&distance, at + 2, sizeof(distance));
            uint64_t address = region->start + (at - region->bytes);
            void *value =
                g_hash_table_lookup(targets, GSIZE_TO_POINTER(address + LENGTH + distance));
            uint64_t function = value ? binary_function(binary, address) : 0;
            if (function)
                found(function, value, data);
        }
    }
}

GArray *binary_callers(const struct binary *binary, uint64_t function)
{
    enum { CALL = 0xe8, JUMP = 0xe9, LENGTH = 5 };
    GArray *callers = g_array_new(false, false, sizeof(uint64_t));
    for (size_t i = 0; i < binary->regions->len; i++) {
        const struct region *region = &g_array_index(binary->regions, struct region, i);
        for (uint64_t at = 0; region->executable && at + LENGTH <= region->size; at++) {
            if (region->bytes[at] != CALL && region->bytes[at] != JUMP)
                continue;
            int32_t distance;
            memcpy(&distance, region->bytes + at + 1, sizeof(distance));
            uint64_t caller = region->start + at + LENGTH + distance == function
                                  ? binary_function(binary, region->start + at)
                                  : 0;
            if (caller && caller != function)
                g_array_append_val(callers, caller);
        }
    }
    return callers;
}
