// A small file must not cost the recorder much memory or time, or have it read beyond a section.
#include <dwarf.h>
#include <unistd.h>

#include "collector/runtimes/tokio/binary.h"
#include "tests/unit/elf_files.h"
#include "tests/unit/fixture.h"

enum { CONTENTS = 1 << 16 };

// Its contents begin with an empty table of functions, and each segment loads all of them.
static struct module *module_with_segments(int count)
{
    static const char contents[CONTENTS] = "\x01\x1b\x03\x3b";
    struct module *plain = module_around(contents, CONTENTS);
    int file = dup(plain->file);
    off_t end = (off_t)plain->identity.size;
    Elf64_Phdr segment = g_array_index(plain->segments, Elf64_Phdr, 0);
    module_free(plain);
    Elf64_Ehdr header;
    assert_int_equal(pread(file, &header, sizeof(header), 0), sizeof(header));
    header.e_phoff = end;
    header.e_phnum = count;
    assert_int_equal(pwrite(file, &header, sizeof(header), 0), sizeof(header));
    for (; count--; end += sizeof(segment), segment.p_vaddr += CONTENTS)
        assert_int_equal(pwrite(file, &segment, sizeof(segment), end), sizeof(segment));
    return module_new("program", file);
}

static void segments_that_overlap_are_not_all_read(void **state)
{
    (void)state;
    struct module *module = module_with_segments(100);
    struct binary *binary = binary_new(module);
    assert_non_null(binary);
    assert_non_null(binary_bytes(binary, LOADED_AT, CONTENTS));
    assert_in_range(binary->regions->len, 1, 2);
    binary_free(binary);
    module_free(module);
}

static void a_file_with_too_many_segments_is_not_read(void **state)
{
    (void)state;
    for (int count = 1024; count <= 1025; count++) {
        struct module *module = module_with_segments(count);
        assert_int_equal(module->segments->len, count == 1024 ? count : 0);
        module_free(module);
    }
}

// Two functions of one byte. The second has a rule for the register of this number.
static struct module *module_with_rule_for(uint32_t number)
{
    const struct {
        uint8_t common[24];
        struct {
            uint32_t length, back_to_common;
            uint64_t start, size;
            uint8_t rules[8];
        } own[2];
    } table = {{20, [8] = 1, 0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8},
               {{28, 28, LOADED_AT, 1, {DW_CFA_nop}},
                {28,
                 60,
                 LOADED_AT + 1,
                 1,
                 {DW_CFA_undefined, number | 0x80, number >> 7 | 0x80, number >> 14}}}};
    return module_of_sections(&(struct section){".eh_frame", (char *)&table, sizeof(table)}, 1);
}

static bool has_rules(struct module *module, uint64_t address)
{
    Dwarf_Frame *rules = module_frame(module, address);
    bool found = rules;
    free(rules);
    return found;
}

static void a_table_that_names_absurd_registers_is_dropped(void **state)
{
    (void)state;
    for (int absurd = false; absurd <= true; absurd++) {
        struct module *module = module_with_rule_for(absurd ? 100000 : 127);
        assert_true(has_rules(module, LOADED_AT));
        assert_int_equal(has_rules(module, LOADED_AT + 1), !absurd);
        assert_int_equal(has_rules(module, LOADED_AT), !absurd);
        module_free(module);
    }
}

static void debug_strings_must_end_within_their_section(void **state)
{
    (void)state;
    static const char *const names[] = {".debug_str", ".debug_line_str"};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(names); i++) {
        bool ends = i % 2;
        const struct section sections[] = {{".debug_info", "", 1},
                                           {names[i / 2], "main", 4 + ends}};
        struct module *module = module_of_sections(sections, G_N_ELEMENTS(sections));
        assert_int_equal(module_dwarf(module) != NULL, ends);
        module_free(module);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_that_overlap_are_not_all_read),
        cmocka_unit_test(a_file_with_too_many_segments_is_not_read),
        cmocka_unit_test(a_table_that_names_absurd_registers_is_dropped),
        cmocka_unit_test(debug_strings_must_end_within_their_section),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
