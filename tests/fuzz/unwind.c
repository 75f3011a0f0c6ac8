// One function's unwind rules. The input is also the stack that they are applied to.
#include <dwarf.h>

#include "tests/fuzz/binaries.h"
#include "tests/fuzz/target.h"

enum { PLACES = 3, RETURN_COLUMN = 16 };

// Returns at how many places a caller was found.
static int unwind(const char *input, size_t size)
{
    // Its length and version; a step of code is 1, and a word is -8.
    const uint8_t common[16] = {12, [8] = 1, 0, 1, 0x78, RETURN_COLUMN};
    const struct {
        uint32_t length, back_to_common;
        uint64_t start, size;
    } own = {sizeof(own) - sizeof(own.length) + size, sizeof(common) + sizeof(own.length),
             LOADED_AT, PLACES};
    g_autoptr(GString) table = g_string_new_len((const char *)common, sizeof(common));
    g_string_append_len(table, (const char *)&own, sizeof(own));
    g_string_append_len(table, input, (gssize)size);
    struct module *module =
        module_of_sections(&(struct section){".eh_frame", table->str, table->len}, 1);
    int found = 0;
    for (int place = 0; place < PLACES; place++)
        found += check_unwinding(module, LOADED_AT + place, input, size);
    module_free(module);
    return found;
}

static void run(const char *input, size_t size)
{
    unwind(input, size);
}

static void add_expression(GString *input, GRand *random)
{
    static const uint8_t operations[] = {
        DW_OP_breg7, DW_OP_breg6, DW_OP_bregx,       DW_OP_regx,  DW_OP_lit8,  DW_OP_lit0,
        DW_OP_deref, DW_OP_plus,  DW_OP_plus_uconst, DW_OP_minus, DW_OP_mul,   DW_OP_and,
        DW_OP_shl,   DW_OP_ge,    DW_OP_const1s,     8,           REGISTER_SP, DW_OP_stack_value};
    int length = below(random, 12);
    g_string_append_c(input, (char)length);
    while (length--)
        g_string_append_c(input, (char)PICK(random, operations));
}

static void grow(GString *input, GRand *random)
{
    static const uint8_t rules[] = {
        DW_CFA_def_cfa,    DW_CFA_offset_extended, DW_CFA_register,          DW_CFA_val_offset,
        DW_CFA_expression, DW_CFA_val_expression,  DW_CFA_def_cfa_expression};
    if (!input->len) {
        const uint8_t plain[8] = {
            DW_CFA_def_cfa,        REGISTER_SP, 8, DW_CFA_offset | RETURN_COLUMN, 1,
            DW_CFA_advance_loc | 1};
        g_string_append_len(input, (const char *)plain, sizeof(plain));
        g_assert(unwind(input->str, input->len) == PLACES);
    }
    uint8_t rule = PICK(random, rules);
    g_string_append_c(input, (char)rule);
    if (rule != DW_CFA_def_cfa_expression)
        g_string_append_c(input, (char)below(random, REGISTER_COUNT + 2));
    if (rule == DW_CFA_def_cfa_expression || rule == DW_CFA_expression ||
        rule == DW_CFA_val_expression)
        add_expression(input, random);
    else
        g_string_append_c(input, (char)below(random, 40));
}

const struct target unwind_target = {"unwind", run, .grow = grow};
