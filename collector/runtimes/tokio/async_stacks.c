#include "collector/runtimes/tokio/async_stacks.h"

#include <dwarf.h>
#include <string.h>

#include "store/id_map.h"

enum { DEEPEST_TYPE = 96 };
// A program can make its entries overlap, or repeat a long name, so the work is kept in proportion
// to their size. Passing over a byte is one unit of effort.
enum { LEAST_EFFORT = 16 << 20, EFFORT_PER_BYTE = 64, EFFORT_TO_KEEP_A_BYTE = 8 };

// A type, reduced to the parts that can hold an async function's state.
struct shape {
    GArray *parts;
    uint64_t tag_offset, tag_size; // an enum has one of its parts, and a struct has all of them
    const char *function;          // set if it is such a state
};

struct part {
    const struct shape *shape; // may be NULL in an enum
    uint64_t offset, tag;
    bool is_default;
    struct frame frame; // where the function is suspended in this state, if it is
    uint32_t last_caller, last_stack;
};

struct task_shape {
    const struct shape *shape;
    const char *future;
};

// DIEs are keyed by their `addr`.
struct async_stacks {
    struct module *module;
    GHashTable *indexed;   // units
    GHashTable *paths;     // the state of an async function -> its path
    GHashTable *functions; // address -> Dwarf_Die
    GHashTable *shapes;    // type -> struct shape, or NULL
    GHashTable *tasks;     // poll function -> struct task_shape
    GStringChunk *text;
    uint64_t size, effort; // of all the units, and so far
};

static void free_shape(void *data)
{
    struct shape *shape = data;
    if (shape)
        g_array_unref(shape->parts);
    g_free(shape);
}

struct async_stacks *async_stacks_new(struct module *module)
{
    struct async_stacks *stacks = g_new(struct async_stacks, 1);
    *stacks = (struct async_stacks){.module = module,
                                    .indexed = id_map_new(NULL),
                                    .paths = id_map_new(NULL),
                                    .functions = id_map_new(g_free),
                                    .shapes = id_map_new(free_shape),
                                    .tasks = id_map_new(g_free),
                                    .text = g_string_chunk_new(4096)};
    return stacks;
}

void async_stacks_free(struct async_stacks *stacks)
{
    if (!stacks)
        return;
    GHashTable *maps[] = {stacks->indexed, stacks->paths, stacks->functions, stacks->shapes,
                          stacks->tasks};
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++)
        g_hash_table_unref(maps[i]);
    g_string_chunk_free(stacks->text);
    g_free(stacks);
}

static bool gave_up(const struct async_stacks *stacks)
{
    return stacks->effort > LEAST_EFFORT + EFFORT_PER_BYTE * stacks->size;
}

static void note_kept(struct async_stacks *stacks, size_t bytes)
{
    stacks->effort += EFFORT_TO_KEEP_A_BYTE * bytes;
}

static bool next_child(struct async_stacks *stacks, Dwarf_Die *child)
{
    // After the last one, `addr` is still where the list ends, unless that could not be found.
    Dwarf_Die next = {0};
    bool found = dwarf_siblingof(child, &next) == 0;
    stacks->effort +=
        next.addr ? (uint64_t)((char *)next.addr - (char *)child->addr) : stacks->size;
    *child = next;
    return found;
}

#define FOR_EACH_CHILD(child, parent)                                              \
    for (bool more = dwarf_child(parent, &(child)) == 0; more && !gave_up(stacks); \
         more = next_child(stacks, &(child)))

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *result)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, name, &attribute), result);
}

static uint64_t number(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
    return value;
}

static bool first_child(struct async_stacks *stacks, Dwarf_Die *die, int tag, Dwarf_Die *found)
{
    Dwarf_Die child;
    FOR_EACH_CHILD(child, die)
    {
        if (dwarf_tag(&child) == tag) {
            *found = child;
            return true;
        }
    }
    return false;
}

static bool type_of_child(struct async_stacks *stacks, Dwarf_Die *die, int tag, Dwarf_Die *type)
{
    Dwarf_Die child;
    return first_child(stacks, die, tag, &child) && follow(&child, DW_AT_type, type);
}

// The poll function has one variable, a harness, whose one field is a NonNull<Cell<..>>.
static bool find_cell(struct async_stacks *stacks, Dwarf_Die *poll, Dwarf_Die *cell)
{
    Dwarf_Die block, harness, pointer;
    return first_child(stacks, poll, DW_TAG_lexical_block, &block) &&
           type_of_child(stacks, &block, DW_TAG_variable, &harness) &&
           type_of_child(stacks, &harness, DW_TAG_member, &pointer) &&
           type_of_child(stacks, &pointer, DW_TAG_template_type_parameter, cell) &&
           g_str_has_prefix(dwarf_diename(cell) ?: "", "Cell<");
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static void index_scope(struct async_stacks *stacks, Dwarf_Die *scope, const char *path, int depth)
{
    Dwarf_Die child;
    Dwarf_Addr address;
    FOR_EACH_CHILD(child, scope)
    {
        int tag = dwarf_tag(&child);
        const char *name = dwarf_diename(&child) ?: "";
        bool is_state = tag == DW_TAG_structure_type && g_str_has_prefix(name, "{async_");
        if (tag == DW_TAG_namespace && depth < DEEPEST_TYPE) {
            bool is_body = g_str_has_prefix(name, "{async_fn#");
            g_autofree char *inner =
                is_body ? g_strdup(path) : g_strconcat(path, *path ? "::" : "", name, NULL);
            note_kept(stacks, strlen(inner));
            index_scope(stacks, &child, inner, depth + 1);
        } else if (is_state) {
            g_autofree char *full = g_strconcat(
                path, g_str_has_prefix(name, "{async_fn_env") ? "" : "::{async block}", NULL);
            note_kept(stacks, strlen(full));
            g_hash_table_insert(stacks->paths, child.addr,
                                g_string_chunk_insert_const(stacks->text, full));
        } else if (tag == DW_TAG_subprogram && g_str_has_prefix(name, "poll<") &&
                   dwarf_lowpc(&child, &address) == 0) {
            id_map_put(stacks->functions, address, g_memdup2(&child, sizeof(child)));
        }
    }
}

static void index_unit_of(struct async_stacks *stacks, Dwarf_Die *die)
{
    Dwarf_Die unit;
    if (dwarf_diecu(die, &unit, NULL, NULL) && g_hash_table_add(stacks->indexed, unit.addr))
        index_scope(stacks, &unit, "", 0);
}

static const struct shape *shape_of(struct async_stacks *stacks, Dwarf_Die *type, int depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static struct part part_of(struct async_stacks *stacks, Dwarf_Die *member, int depth)
{
    Dwarf_Die type;
    return (struct part){
        .shape = follow(member, DW_AT_type, &type) ? shape_of(stacks, &type, depth + 1) : NULL,
        .offset = number(member, DW_AT_data_member_location)};
}

static void add_part(struct async_stacks *stacks, struct shape *shape, struct part part)
{
    note_kept(stacks, sizeof(part));
    g_array_append_val(shape->parts, part);
}

// Of all that a suspended function keeps, only what it awaits is on its stack.
// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static struct part state_part(struct async_stacks *stacks, Dwarf_Die *member, const char *function,
                              int depth)
{
    Dwarf_Die state, field;
    struct part part = {0};
    if (!follow(member, DW_AT_type, &state) ||
        !g_str_has_prefix(dwarf_diename(&state) ?: "", "Suspend"))
        return part;
    FOR_EACH_CHILD(field, &state)
    {
        if (g_strcmp0(dwarf_diename(&field), "__awaitee") == 0)
            part = part_of(stacks, &field, depth);
    }
    part.offset += number(member, DW_AT_data_member_location);
    part.frame = (struct frame){.function = function,
                                .file = dwarf_decl_file(member),
                                .line = (int)number(member, DW_AT_decl_line),
                                .library = g_str_has_prefix(function, "tokio::")};
    return part;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static void add_variants(struct async_stacks *stacks, struct shape *shape, Dwarf_Die *variants,
                         int depth)
{
    Dwarf_Die tag, tag_type, variant, member;
    if (!follow(variants, DW_AT_discr, &tag) || !follow(&tag, DW_AT_type, &tag_type))
        return;
    shape->tag_offset = number(&tag, DW_AT_data_member_location);
    shape->tag_size = number(&tag_type, DW_AT_byte_size);
    if (!shape->tag_size || shape->tag_size > sizeof(uint64_t))
        return;
    FOR_EACH_CHILD(variant, variants)
    {
        if (dwarf_tag(&variant) != DW_TAG_variant || dwarf_child(&variant, &member) != 0)
            continue;
        struct part part = shape->function ? state_part(stacks, &member, shape->function, depth)
                                           : part_of(stacks, &member, depth);
        part.is_default = !dwarf_hasattr(&variant, DW_AT_discr_value);
        part.tag = number(&variant, DW_AT_discr_value);
        add_part(stacks, shape, part);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static const struct shape *shape_of(struct async_stacks *stacks, Dwarf_Die *type, int depth)
{
    void *known = NULL;
    if (dwarf_tag(type) != DW_TAG_structure_type || depth > DEEPEST_TYPE ||
        g_hash_table_lookup_extended(stacks->shapes, type->addr, NULL, &known))
        return known;
    g_hash_table_insert(stacks->shapes, type->addr, NULL);
    if (g_str_has_prefix(dwarf_diename(type) ?: "", "{async_"))
        index_unit_of(stacks, type);
    struct shape *shape = g_new0(struct shape, 1);
    shape->parts = g_array_new(false, false, sizeof(struct part));
    shape->function = g_hash_table_lookup(stacks->paths, type->addr);
    Dwarf_Die child;
    FOR_EACH_CHILD(child, type)
    {
        struct part part = {0};
        if (dwarf_tag(&child) == DW_TAG_variant_part)
            add_variants(stacks, shape, &child, depth);
        else if (dwarf_tag(&child) == DW_TAG_member)
            part = part_of(stacks, &child, depth);
        if (part.shape)
            add_part(stacks, shape, part);
    }
    bool useful = shape->function;
    for (size_t i = 0; i < shape->parts->len; i++)
        useful |= g_array_index(shape->parts, struct part, i).shape != NULL;
    if (!useful)
        g_clear_pointer(&shape, free_shape);
    g_hash_table_insert(stacks->shapes, type->addr, shape);
    return shape;
}

static const struct task_shape *task_shape_of(struct async_stacks *stacks, uint64_t poll)
{
    struct task_shape *task = id_map_get(stacks->tasks, poll);
    if (task)
        return task;
    task = g_new0(struct task_shape, 1);
    id_map_put(stacks->tasks, poll, task);
    Dwarf *dwarf = module_dwarf(stacks->module);
    for (Dwarf_Off next; dwarf_nextcu(dwarf, stacks->size, &next, NULL, NULL, NULL, NULL) == 0;)
        stacks->size = next;
    Dwarf_Die unit, future, cell;
    for (Dwarf_CU *each = NULL;
         dwarf && dwarf_get_units(dwarf, each, &each, NULL, NULL, &unit, NULL) == 0;)
        if (dwarf_haspc(&unit, poll) == 1)
            index_unit_of(stacks, &unit);
    const Dwarf_Die *concrete = id_map_get(stacks->functions, poll);
    if (!concrete)
        return task;
    Dwarf_Die function = *concrete;
    follow(&function, DW_AT_abstract_origin, &function);
    if (!type_of_child(stacks, &function, DW_TAG_template_type_parameter, &future))
        return task;
    index_unit_of(stacks, &future);
    const struct shape *shape =
        find_cell(stacks, &function, &cell) ? shape_of(stacks, &cell, 0) : NULL;
    // An enum that lacks some of its variants would show the wrong one.
    task->shape = gave_up(stacks) ? NULL : shape;
    task->future = g_hash_table_lookup(stacks->paths, future.addr);
    return task;
}

const char *async_future_name(struct async_stacks *stacks, uint64_t poll)
{
    return task_shape_of(stacks, poll)->future;
}

static struct part *active_part(const struct shape *shape, const uint8_t *bytes, size_t size)
{
    struct part *parts = (struct part *)shape->parts->data, *fallback = NULL;
    if (!shape->tag_size)
        return shape->parts->len == 1 ? parts : NULL;
    uint64_t tag = 0;
    if (!shape->parts->len || shape->tag_size > sizeof(tag) || shape->tag_offset > size ||
        shape->tag_size > size - shape->tag_offset)
        return NULL;
    memcpy(&tag, bytes + shape->tag_offset, shape->tag_size);
    for (size_t i = 0; i < shape->parts->len; i++) {
        if (parts[i].is_default)
            fallback = &parts[i];
        else if (parts[i].tag == tag)
            return &parts[i];
    }
    return fallback;
}

uint32_t async_stack(struct async_stacks *stacks, struct tasks *tasks, uint64_t poll,
                     const uint8_t *task, size_t size)
{
    uint32_t stack = 0;
    for (const struct shape *shape = task_shape_of(stacks, poll)->shape; shape;) {
        struct part *part = active_part(shape, task, size);
        if (!part || part->offset > size)
            break;
        if (part->frame.function) {
            if (!part->last_stack || part->last_caller != stack)
                part->last_stack = tasks_stack(tasks, stack, &part->frame);
            part->last_caller = stack;
            stack = part->last_stack;
        }
        task += part->offset;
        size -= part->offset;
        shape = part->shape;
    }
    return stack;
}
