// Names a type of task after its future, and tells the runtime's own tasks from the program's.
#include <string.h>

#include "collector/names.h"
#include "collector/runtimes/tokio/program.h"
#include "store/id_map.h"

enum visit { VISIT_SKIP, VISIT_ENTER, VISIT_FOUND };

// Breadth first through direct calls. Returns the function that was found, or 0.
static uint64_t search_calls(struct program *program, uint64_t start, size_t budget,
                             enum visit (*visit)(struct program *, uint64_t))
{
    g_autoptr(GHashTable) seen = id_map_new(NULL);
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(queue, start);
    for (size_t i = 0; i < queue->len && g_hash_table_size(seen) < budget; i++) {
        uint64_t function = g_array_index(queue, uint64_t, i);
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(function)))
            continue;
        enum visit verdict = visit(program, function);
        if (verdict == VISIT_FOUND)
            return function;
        if (verdict == VISIT_ENTER) {
            const GArray *callees = program_function(program, function)->callees;
            g_array_append_vals(queue, callees->data, callees->len);
        }
    }
    return 0;
}

static enum visit look_for(struct program *program, uint64_t function, unsigned trait)
{
    unsigned traits = program_function(program, function)->traits;
    return traits & trait ? VISIT_FOUND : traits & TRAIT_ELSEWHERE ? VISIT_SKIP : VISIT_ENTER;
}

static enum visit find_blocking(struct program *program, uint64_t function)
{
    return look_for(program, function, TRAIT_BLOCKING);
}

static enum visit find_worker_loop(struct program *program, uint64_t function)
{
    return look_for(program, function, TRAIT_WORKER_LOOP);
}

static bool is_blocking(struct program *program, const struct task_type *type)
{
    return search_calls(program, program_slot(program, type, TOKIO_SLOT_POLL), 40, find_blocking);
}

bool task_type_is_worker(struct program *program, struct task_type *type)
{
    if (!type->examined)
        type->worker = is_blocking(program, type) &&
                       search_calls(program, program_slot(program, type, TOKIO_SLOT_POLL), 600,
                                    find_worker_loop);
    type->examined = true;
    return type->worker;
}

static char *function_name(struct program *program, uint64_t function)
{
    const struct symbol *symbol = module_symbol(program->module, function);
    return symbol ? readable_name(symbol->name) : g_strdup("");
}

static bool is_library_name(const char *name)
{
    static const char *const crates[] = {
        "tokio::", "core::", "std::", "alloc::", "futures_util::", "tracing::"};
    name += strspn(name, "<&");
    for (size_t i = 0; i < G_N_ELEMENTS(crates); i++)
        if (g_str_has_prefix(name, crates[i]))
            return true;
    return !*name;
}

// The first generic argument of `wrapper` in `text`, or NULL.
static char *argument_of(const char *text, const char *wrapper)
{
    const char *start = strstr(text, wrapper);
    if (!start)
        return NULL;
    start += strlen(wrapper);
    int depth = 0;
    for (const char *at = start; *at; at++) {
        bool closes = *at == ')' || *at == ']' || (*at == '>' && at[-1] != '-');
        if (!depth && (closes || *at == ','))
            return g_strndup(start, at - start);
        depth += closes ? -1 : *at == '<' || *at == '(' || *at == '[';
    }
    return NULL;
}

// Only the names of destructors, and those of v0 mangling, spell out their type arguments.
static char *future_in_name(struct program *program, uint64_t function)
{
    static const char *const holders[] = {"task::raw::poll::<", "task::core::Cell<",
                                          "task::core::Stage<", "task::core::CoreStage<"};
    g_autofree char *name = function_name(program, function);
    for (size_t i = 0; i < G_N_ELEMENTS(holders); i++) {
        char *future = argument_of(name, holders[i]);
        if (future && strcmp(future, "T") != 0)
            return future;
        g_free(future);
    }
    return NULL;
}

static enum visit find_future_in_name(struct program *program, uint64_t function)
{
    g_autofree char *future = future_in_name(program, function);
    g_autofree char *name = function_name(program, function);
    return future ? VISIT_FOUND : strstr(name, "runtime::task::") ? VISIT_ENTER : VISIT_SKIP;
}

static const char *future_of(struct program *program, struct task_type *type)
{
    static const unsigned slots[] = {TOKIO_SLOT_DEALLOC, TOKIO_SLOT_POLL};
    for (size_t i = 0; i < G_N_ELEMENTS(slots) && !type->future; i++) {
        uint64_t named =
            search_calls(program, program_slot(program, type, slots[i]), 40, find_future_in_name);
        type->future = named ? future_in_name(program, named) : NULL;
    }
    type->future = type->future ?: g_strdup("");
    return type->future;
}

// The compiler merges destructors that are alike, and one name then stands for several futures.
// A future has one type of task for each of the two schedulers. A third may be a LocalSet's.
static bool shares_destructor(struct program *program, struct task_type *type)
{
    unsigned others = 0;
    GHashTableIter each;
    g_hash_table_iter_init(&each, program->types);
    for (void *other; g_hash_table_iter_next(&each, NULL, &other);) {
        if (other == type || strcmp(future_of(program, other), future_of(program, type)) != 0)
            continue;
        if (program_slot(program, other, TOKIO_SLOT_SCHEDULE) ==
                program_slot(program, type, TOKIO_SLOT_SCHEDULE) ||
            strstr(type->future, "BlockingTask<"))
            return true;
        others++;
    }
    return others > (strstr(type->future, "{closure") ? 1 : 2);
}

// `serve<A, B>::f` becomes `serve::f`, and `<impl A>::f` stays.
static void drop_type_arguments(char *name)
{
    char *kept = name;
    int depth = 0;
    for (char before = '\0'; *name; name++) {
        char letter = *name;
        if (letter == '<' && (depth || g_ascii_isalnum(before)))
            depth++;
        else if (depth)
            depth -= letter == '>' && before != '-';
        else
            *kept++ = letter;
        before = letter;
    }
    *kept = '\0';
}

static char *name_from_future(const char *future)
{
    static const char *const wrappers[] = {"core::pin::Pin<", "alloc::boxed::Box<",
                                           "tracing::instrument::Instrumented<",
                                           "tokio::runtime::blocking::task::BlockingTask<"};
    char *name = g_strdup(future);
    for (size_t i = 0; i < G_N_ELEMENTS(wrappers);) {
        char *inner = g_str_has_prefix(name, wrappers[i]) ? argument_of(name, wrappers[i]) : NULL;
        i = inner ? 0 : i + 1;
        if (inner) {
            g_free(name);
            name = inner;
        }
    }
    drop_type_arguments(name);
    static const char *const endings[] = {"::{{closure}}", "::{closure#0}"};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        if (g_str_has_suffix(name, endings[i])) {
            name[strlen(name) - strlen(endings[i])] = '\0';
            break;
        }
    }
    return name;
}

// `file:line` of a core::panic::Location, unless that is in the runtime.
static char *place_at(const struct binary *binary, uint64_t location)
{
    g_autofree char *file = binary_location_file(binary, location);
    if (!file || strstr(file, "src/runtime/"))
        return NULL;
    const char *registry = strstr(file, "/registry/src/");
    const char *crate = registry ? strchr(registry + strlen("/registry/src/"), '/') : NULL;
    return g_strdup_printf("%s:%u", crate ? crate + 1 : file,
                           (uint32_t)binary_word(binary, location + 16));
}

// An async function begins with a switch on its state. Case 1, that it has already returned,
// panics with the place where the function is written.
static char *place_in_switch(const struct binary *binary, const GArray *code, uint64_t table)
{
    const uint8_t *entries = binary_bytes(binary, table, 2 * sizeof(int32_t));
    int32_t distance = 0;
    if (!entries)
        return NULL;
    memcpy(&distance, entries + sizeof(distance), sizeof(distance));
    for (size_t i = instruction_index(code, table + distance); i < code->len; i++) {
        const struct instruction *at = instruction_at(code, i);
        g_autofree char *file =
            at->mnemonic == ZYDIS_MNEMONIC_LEA ? binary_location_file(binary, at->target) : NULL;
        if (file)
            return place_at(binary, at->target);
        if (instruction_branches(at))
            break;
    }
    return NULL;
}

static enum visit find_own_code(struct program *program, uint64_t function)
{
    unsigned traits = program_function(program, function)->traits;
    if (traits & TRAIT_ELSEWHERE)
        return VISIT_FOUND;
    return traits & ~TRAIT_TASK & ~TRAIT_TASK_STATE ? VISIT_SKIP : VISIT_ENTER;
}

// Where the async function that is polled from the instruction `start` on is written, or NULL.
static char *place_from(struct program *program, uint64_t start)
{
    g_autoptr(GArray) code =
        binary_decode(program->binary, binary_function(program->binary, start));
    char *place = NULL;
    for (size_t i = instruction_index(code, start); i + 1 < code->len && !place; i++) {
        const struct instruction *at = instruction_at(code, i);
        if (at->mnemonic == ZYDIS_MNEMONIC_LEA && at->target)
            place = place_in_switch(program->binary, code, at->target);
    }
    return place;
}

// One that never awaits has too few states for a switch, but has the same panic.
static char *only_place_in(struct program *program, uint64_t function)
{
    g_autoptr(GArray) code = binary_decode(program->binary, function);
    uint64_t location = 0;
    for (size_t i = 1; i < code->len; i++) {
        const struct instruction *call = instruction_at(code, i), *load = call - 1;
        uint64_t callee = binary_callee(program->binary, call);
        if (!(id_map_number(program->referrers, callee) & TRAIT_RESUMED_LATE))
            continue;
        if (load->mnemonic != ZYDIS_MNEMONIC_LEA || (location && location != load->target))
            return NULL;
        location = load->target;
    }
    return location ? place_at(program->binary, location) : NULL;
}

// NULL unless the function is the body of an async function or block of the program's own.
static char *name_of_body(struct program *program, uint64_t function)
{
    g_autofree char *name = function_name(program, function);
    return !is_library_name(name) && strstr(name, "{closure") ? name_from_future(name) : NULL;
}

static char *label_of(struct program *program, const struct task_type *type)
{
    bool blocking = is_blocking(program, type);
    uint64_t poll = program_slot(program, type, TOKIO_SLOT_POLL);
    uint64_t body = blocking ? 0 : search_calls(program, poll, 40, find_own_code);
    char *name = name_of_body(program, body);
    if (name)
        return name;
    g_autofree char *place = place_from(program, body) ?: only_place_in(program, body);
    if (place)
        return g_strdup_printf("task<%s>", place);
    return g_strdup_printf("%s<%#" G_GINT64_MODIFIER "x>", blocking ? "blocking" : "task",
                           type->vtable);
}

const char *task_type_name(struct program *program, struct task_type *type)
{
    if (type->name)
        return type->name;
    if (module_has_symbol_table(program->module) && *future_of(program, type) &&
        !shares_destructor(program, type))
        type->name = name_from_future(type->future);
    else
        type->name = label_of(program, type);
    return type->name;
}

// The one function of the program's own that leads to this one through library code, or NULL.
static char *only_caller(struct program *program, uint64_t function)
{
    enum { MOST_FUNCTIONS = 12 };
    g_autoptr(GHashTable) seen = id_map_new(NULL);
    g_autoptr(GArray) queue = g_array_new(false, false, sizeof(uint64_t));
    g_autofree char *found = NULL;
    g_array_append_val(queue, function);
    for (size_t i = 0; i < queue->len; i++) {
        function = g_array_index(queue, uint64_t, i);
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(function)))
            continue;
        g_autofree char *name = function_name(program, function);
        if (g_hash_table_size(seen) > MOST_FUNCTIONS || (found && !is_library_name(name)))
            return NULL;
        if (is_library_name(name)) {
            g_autoptr(GArray) callers = binary_callers(program->binary, function);
            g_array_append_vals(queue, callers->data, callers->len);
        } else {
            found = name_from_future(name);
        }
    }
    return g_steal_pointer(&found);
}

// The function that the code from `start` on calls before it does anything else, or 0.
static uint64_t first_callee(const struct binary *binary, uint64_t start)
{
    g_autoptr(GArray) code = binary_decode(binary, binary_function(binary, start));
    for (size_t i = instruction_index(code, start); i < code->len; i++)
        if (instruction_branches(instruction_at(code, i)))
            return binary_callee(binary, instruction_at(code, i));
    return 0;
}

// A future that is inlined has no symbol. The function that calls block_on is then the best name,
// and with #[tokio::main] it is the same one.
static char *name_root(struct program *program, uint64_t site)
{
    uint64_t body = first_callee(program->binary, site);
    if (module_has_symbol_table(program->module)) {
        char *best = name_of_body(program, body)
                         ?: only_caller(program, binary_function(program->binary, site));
        if (best)
            return best;
    }
    g_autofree char *place = place_from(program, body ?: site);
    return place ? g_strdup_printf("block_on<%s>", place) : g_strdup("block_on");
}

const char *root_name(struct program *program, uint64_t site)
{
    if (!id_map_get(program->root_names, site))
        id_map_put(program->root_names, site, name_root(program, site));
    return id_map_get(program->root_names, site);
}
