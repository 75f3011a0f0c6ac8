#include "collector/source_lines.h"

#include <dwarf.h>
#include <stdbool.h>

#include "store/id_map.h"

enum { MAX_DEPTH = 200 };

struct range {
    uint64_t low, high;
    Dwarf_Die die;
};

struct source_lines {
    struct module *module;
    GArray *units;         // struct range, sorted
    GHashTable *functions; // a unit's offset -> GArray of struct range, sorted
};

static void add_ranges(GArray *ranges, Dwarf_Die *covering, const Dwarf_Die *die)
{
    struct range range = {.die = *die};
    Dwarf_Addr base;
    for (ptrdiff_t next = 0;
         (next = dwarf_ranges(covering, next, &base, &range.low, &range.high)) > 0;)
        if (range.low > 1) // code that the linker dropped is left at 0 or 1
            g_array_append_val(ranges, range);
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->low > b->low) - (a->low < b->low);
}

static struct range *range_at(GArray *ranges, uint64_t address)
{
    struct range *first = (struct range *)ranges->data;
    size_t low = 0, high = ranges->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (first[middle].low <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < first[low - 1].high ? &first[low - 1] : NULL;
}

struct source_lines *source_lines_new(struct module *module)
{
    Dwarf *dwarf = module_dwarf(module);
    struct source_lines *lines = g_new(struct source_lines, 1);
    lines->module = module;
    lines->units = g_array_new(false, false, sizeof(struct range));
    lines->functions = id_map_new((GDestroyNotify)g_array_unref);
    Dwarf_Die unit;
    for (Dwarf_CU *next = NULL; dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL) == 0;)
        add_ranges(lines->units, &unit, &unit);
    g_array_sort(lines->units, by_start);
    return lines;
}

void source_lines_free(struct source_lines *lines)
{
    if (!lines)
        return;
    g_array_unref(lines->units);
    g_hash_table_unref(lines->functions);
    g_free(lines);
}

// Functions can be nested in namespaces, classes and other functions.
static GArray *index_functions(const struct module *module, Dwarf_Die *unit)
{
    GArray *functions = g_array_new(false, false, sizeof(struct range));
    Dwarf_Die trail[MAX_DEPTH], split;
    bool is_split = module_split_unit(module, unit, &split);
    int depth = dwarf_child(is_split ? &split : unit, &trail[0]) == 0 ? 0 : -1;
    // An entry that named one of its children as its sibling would double the work at each level.
    for (uintptr_t reached = 0; depth >= 0 && (uintptr_t)trail[depth].addr > reached;) {
        Dwarf_Die *die = &trail[depth];
        reached = (uintptr_t)die->addr;
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram)
            add_ranges(functions, die, die);
        if (tag != DW_TAG_inlined_subroutine && depth + 1 < MAX_DEPTH &&
            dwarf_child(die, &trail[depth + 1]) == 0) {
            depth++;
            continue;
        }
        while (depth >= 0 && dwarf_siblingof(&trail[depth], &trail[depth]) != 0)
            depth--;
    }
    g_array_sort(functions, by_start);
    return functions;
}

static const char *function_name(Dwarf_Die *die)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    Dwarf_Attribute attribute;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *name = dwarf_formstring(dwarf_attr_integrate(die, names[i], &attribute));
        // In C, a linkage name is only an assembler alias.
        if (name && (names[i] == DW_AT_name || g_str_has_prefix(name, "_Z") ||
                     g_str_has_prefix(name, "_R")))
            return name;
    }
    return NULL;
}

static void set_call_site(struct source_frame *caller, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line = 0;
    Dwarf_Files *files;
    Dwarf_Die unit;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
        dwarf_diecu(inlined, &unit, NULL, NULL) && dwarf_getsrcfiles(&unit, &files, NULL) == 0)
        caller->file = dwarf_filesrc(files, file, NULL, NULL);
    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
    caller->line = (int)line;
}

// Moves `scope` to its child that covers the address.
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
             tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
            dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

GArray *source_lines_at(struct source_lines *lines, uint64_t address)
{
    GArray *frames = g_array_new(false, false, sizeof(struct source_frame));
    struct range *unit = range_at(lines->units, address);
    if (!unit)
        return frames;
    GArray *functions = id_map_get(lines->functions, dwarf_dieoffset(&unit->die));
    if (!functions) {
        functions = index_functions(lines->module, &unit->die);
        id_map_put(lines->functions, dwarf_dieoffset(&unit->die), functions);
    }
    struct range *function = range_at(functions, address);
    Dwarf_Attribute attribute;
    struct source_frame frame = {
        .function = function ? function_name(&function->die) : NULL,
        .folder = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute))};
    Dwarf_Die scope = function ? function->die : unit->die;
    for (int depth = 0; function && depth < MAX_DEPTH && enter_scope(&scope, address); depth++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        set_call_site(&frame, &scope);
        g_array_prepend_val(frames, frame);
        frame = (struct source_frame){.function = function_name(&scope), .folder = frame.folder};
    }
    Dwarf_Line *line = dwarf_getsrc_die(&unit->die, address);
    if (line && dwarf_lineno(line, &frame.line) == 0)
        frame.file = dwarf_linesrc(line, NULL, NULL);
    return g_array_prepend_val(frames, frame);
}
