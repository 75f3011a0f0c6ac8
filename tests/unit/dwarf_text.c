#include "tests/unit/dwarf_text.h"

#include <dwarf.h>
#include <string.h>

enum { IDS = 256 };

static const struct word {
    const char *text;
    uint8_t code, form;
} tags[] = {{"unit", DW_TAG_compile_unit, 0},
            {"namespace", DW_TAG_namespace, 0},
            {"function", DW_TAG_subprogram, 0},
            {"inlined", DW_TAG_inlined_subroutine, 0},
            {"block", DW_TAG_lexical_block, 0},
            {"variable", DW_TAG_variable, 0},
            {"parameter", DW_TAG_template_type_parameter, 0},
            {"struct", DW_TAG_structure_type, 0},
            {"member", DW_TAG_member, 0},
            {"variants", DW_TAG_variant_part, 0},
            {"variant", DW_TAG_variant, 0},
            {"base", DW_TAG_base_type, 0}},
  attributes[] = {
      {"name=", DW_AT_name, DW_FORM_string},     {"type=", DW_AT_type, DW_FORM_ref4},
      {"discr=", DW_AT_discr, DW_FORM_ref4},     {"origin=", DW_AT_abstract_origin, DW_FORM_ref4},
      {"sibling=", DW_AT_sibling, DW_FORM_ref4}, {"pc=", DW_AT_low_pc, DW_FORM_addr},
      {"length=", DW_AT_high_pc, DW_FORM_data8}, {"at=", DW_AT_data_member_location, DW_FORM_data8},
      {"size=", DW_AT_byte_size, DW_FORM_data8}, {"value=", DW_AT_discr_value, DW_FORM_data8},
      {"line=", DW_AT_decl_line, DW_FORM_data8}};

struct unit {
    GString *entries, *forms;
    uint32_t count;
    uint32_t places[IDS];
};

static void append_number(GString *bytes, uint64_t number, size_t size)
{
    g_string_append_len(bytes, (const char *)&number, (gssize)size);
}

static void add_attribute(struct unit *unit, const char *text)
{
    for (const struct word *word = attributes; word < attributes + G_N_ELEMENTS(attributes);
         word++) {
        if (!g_str_has_prefix(text, word->text))
            continue;
        const char *value = text + strlen(word->text);
        uint64_t number = g_ascii_strtoull(value, NULL, 10);
        append_number(unit->forms, word->code | word->form << 8, 2);
        if (word->form == DW_FORM_string)
            g_string_append_len(unit->entries, value, (gssize)strlen(value) + 1);
        else if (word->form == DW_FORM_ref4)
            append_number(unit->entries, unit->places[number % IDS], 4);
        else
            append_number(unit->entries, number + (word->form == DW_FORM_addr ? LOADED_AT : 0), 8);
    }
}

// Each has an abbreviation of its own, whose number takes three bytes.
static void add_entry(struct unit *unit, const char *line, bool has_children)
{
    g_auto(GStrv) words = g_strsplit_set(line, " ", -1);
    uint32_t place = unit->entries->len, number = ++unit->count;
    uint32_t code = 0x8080 | (number & 0x7f) | (number >> 7 & 0x7f) << 8 | number >> 14 << 16;
    uint8_t tag = DW_TAG_base_type;
    for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
        tag = g_strcmp0(words[0], tags[i].text) == 0 ? tags[i].code : tag;
    append_number(unit->entries, code, 3);
    append_number(unit->forms, code, 3);
    append_number(unit->forms, tag | has_children << 8, 2);
    for (char **word = words; *word; word++) {
        if (g_str_has_prefix(*word, "id="))
            unit->places[g_ascii_strtoull(*word + strlen("id="), NULL, 10) % IDS] = place;
        add_attribute(unit, *word);
    }
    append_number(unit->forms, 0, 2);
}

static void encode(struct unit *unit, char **lines)
{
    static const char head[] = {0, 0, 0, 0, /* version */ 4, 0, 0, 0, 0, 0, /* address size */ 8};
    g_string_append_len(g_string_truncate(unit->entries, 0), head, sizeof(head));
    g_string_truncate(unit->forms, 0);
    unit->count = 0;
    add_entry(unit, "unit pc=0 length=4096", true);
    for (size_t depth = 0; *lines; lines++) {
        size_t next = lines[1] ? strspn(lines[1], " ") : 0;
        add_entry(unit, *lines + strspn(*lines, " "), next > depth);
        for (depth += next > depth; depth > next; depth--)
            append_number(unit->entries, 0, 1);
    }
    append_number(unit->entries, 0, 1);
    append_number(unit->forms, 0, 1);
    memcpy(unit->entries->str, &(uint32_t){unit->entries->len - 4}, 4);
}

struct module *module_described(const char *text)
{
    g_auto(GStrv) lines = g_strsplit_set(text, "\n", -1);
    g_autoptr(GString) entries = g_string_new(NULL), forms = g_string_new(NULL);
    struct unit unit = {.entries = entries, .forms = forms};
    // The first time only finds where each entry is.
    encode(&unit, lines);
    encode(&unit, lines);
    const struct section sections[] = {{".debug_info", entries->str, entries->len},
                                       {".debug_abbrev", forms->str, forms->len}};
    return module_of_sections(sections, G_N_ELEMENTS(sections));
}
