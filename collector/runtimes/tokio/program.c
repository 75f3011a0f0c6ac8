#include "collector/runtimes/tokio/program.h"

#include <string.h>

#include "collector/runtimes/adapter.h"
#include "store/id_map.h"

static unsigned trait_of_file(const char *file)
{
    static const struct {
        const char *part;
        unsigned trait;
    } known[] = {
        {"src/runtime/task/state.rs", TRAIT_TASK_STATE},
        {"src/runtime/task/", TRAIT_TASK},
        {"src/runtime/blocking/task.rs", TRAIT_BLOCKING},
        {"src/runtime/scheduler/", TRAIT_SCHEDULER},
        {"src/runtime/time/", TRAIT_TIME},
        {"src/runtime/io/driver.rs", TRAIT_IO_DRIVER},
        {"src/runtime/io/mod.rs", TRAIT_IO_DRIVER},
        {"src/sync/batch_semaphore.rs", TRAIT_SEMAPHORE},
        {"src/util/wake_list.rs", TRAIT_WAKE_LIST},
        {"src/runtime/park.rs", TRAIT_THREAD_PARK},
        {"src/sync/mpsc/", TRAIT_CHANNEL | TRAIT_ELSEWHERE},
        {"src/runtime/", 0},
        {"src/util/", 0},
        {"src/loom/", 0},
        {"src/task/coop/", 0},
        {"/tokio-", TRAIT_ELSEWHERE},
    };
    for (size_t i = 0; strstr(file, "tokio") && i < G_N_ELEMENTS(known); i++)
        if (strstr(file, known[i].part))
            return known[i].trait;
    return strstr(file, "library/") ? 0 : TRAIT_ELSEWHERE | TRAIT_OWN_CODE;
}

static unsigned trait_of_constant(const struct binary *binary, uint64_t address)
{
    static const char only_in_workers[] = "park missing";
    const uint8_t *text = binary_bytes(binary, address, strlen(only_in_workers));
    if (text && memcmp(text, only_in_workers, strlen(only_in_workers)) == 0)
        return TRAIT_WORKER_LOOP;
    g_autofree char *file = binary_location_file(binary, address);
    return file ? trait_of_file(file) : 0;
}

const struct function *program_function(struct program *program, uint64_t address)
{
    struct function *function = id_map_get(program->functions, address);
    if (function)
        return function;
    function = g_new0(struct function, 1);
    function->callees = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) code = binary_decode(program->binary, address);
    for (size_t i = 0; i < code->len; i++) {
        const struct instruction *instruction = instruction_at(code, i);
        uint64_t callee = binary_callee(program->binary, instruction);
        if (callee && callee != address)
            g_array_append_val(function->callees, callee);
        else if (instruction->mnemonic == ZYDIS_MNEMONIC_LEA && instruction->target)
            function->traits |= trait_of_constant(program->binary, instruction->target);
    }
    id_map_put(program->functions, address, function);
    return function;
}

uint64_t program_slot(const struct program *program, const struct task_type *type, unsigned slot)
{
    return binary_word(program->binary, type->vtable + slot * sizeof(uint64_t));
}

// Seven functions, then three offsets that describe a header followed by a scheduler and an id.
static bool is_task_vtable(const struct binary *binary, const uint64_t *slots)
{
    enum { SMALLEST_HEADER = 32, LARGEST_HEADER = 256, LARGEST_SCHEDULER = 64 };
    uint64_t scheduler = slots[TOKIO_SLOT_SCHEDULER_OFFSET], id = slots[TOKIO_SLOT_ID_OFFSET];
    uint64_t trailer = slots[TOKIO_SLOT_TRAILER_OFFSET];
    if (scheduler < SMALLEST_HEADER || scheduler > LARGEST_HEADER ||
        id - scheduler > LARGEST_SCHEDULER || trailer <= id || trailer > UINT32_MAX ||
        (scheduler | id | trailer) % 8)
        return false;
    for (int slot = 0; slot < TOKIO_SLOT_TRAILER_OFFSET; slot++)
        if (!slots[slot] || binary_function(binary, slots[slot]) != slots[slot])
            return false;
    return true;
}

// Four functions, of which the first clones the waker by adding a reference to the task's state.
static bool is_waker_vtable(const struct binary *binary, const uint64_t *slots)
{
    enum { CLONE_START = 24 };
    const uint8_t *start = binary_bytes(binary, slots[0], CLONE_START);
    for (int slot = 0; slot < 4; slot++)
        if (!start || !binary_is_code(binary, slots[slot]))
            return false;
    if (!memmem(start, CLONE_START, "\xf0\x48\x0f\xc1", 4)) // lock xadd, to spare most decoding
        return false;
    g_autoptr(GArray) code = binary_decode(binary, slots[0]);
    for (size_t i = 1; i < code->len && !instruction_branches(instruction_at(code, i)); i++) {
        const struct instruction *add = instruction_at(code, i), *load = add - 1;
        if (add->mnemonic == ZYDIS_MNEMONIC_XADD)
            return add->rm == RDI && !add->displacement && load->mnemonic == ZYDIS_MNEMONIC_MOV &&
                   load->immediate == TOKIO_ONE_REFERENCE;
    }
    return false;
}

// Four functions, of which the first only counts up the word that lies before an Arc's contents.
static bool is_arc_waker_vtable(const struct binary *binary, const uint64_t *slots)
{
    enum { CLONE_START = 24 };
    const uint8_t *start = binary_bytes(binary, slots[0], CLONE_START);
    for (int slot = 0; slot < 4; slot++)
        if (!start || !binary_is_code(binary, slots[slot]))
            return false;
    // lock inc, or lock add, at a short distance from the first argument
    const uint8_t *add = memmem(start, CLONE_START - 1, "\xf0\x48\xff\x47", 4)
                             ?: memmem(start, CLONE_START - 1, "\xf0\x48\x83\x47", 4);
    return add && (int8_t)add[4] < 0;
}

static void note_referrer(uint64_t function, void *traits, void *referrers)
{
    id_map_put_number(referrers, function,
                      id_map_number(referrers, function) | GPOINTER_TO_SIZE(traits));
}

// Finds the vtables, and the functions that are worth decoding.
static void scan_constants(struct program *program)
{
    enum { SEARCHED = TRAIT_TASK_STATE | TRAIT_TIME | TRAIT_IO_DRIVER | TRAIT_SEMAPHORE };
    const struct binary *binary = program->binary;
    g_autoptr(GHashTable) targets = id_map_new(NULL);
    program_find_texts(program);
    for (size_t i = 0; i < binary->regions->len; i++) {
        const struct region *region = &g_array_index(binary->regions, struct region, i);
        uint64_t slots[TOKIO_SLOTS];
        for (uint64_t at = -region->start % 8;
             region->writable && at + sizeof(slots) <= region->size; at += 8) {
            uint64_t address = region->start + at;
            memcpy(slots, region->bytes + at, sizeof(slots));
            g_autofree char *file = binary_location_file(binary, address);
            unsigned trait = file ? trait_of_file(file) & SEARCHED : 0;
            if (is_task_vtable(binary, slots)) {
                struct task_type *type = g_new0(struct task_type, 1);
                type->vtable = address;
                id_map_put(program->types, address, type);
                trait = TRAIT_TASK;
            } else if (is_waker_vtable(binary, slots)) {
                id_map_put_number(program->wakers, address, true);
            } else if (is_arc_waker_vtable(binary, slots)) {
                id_map_put_number(program->arc_wakers, address, true);
            } else if (!file && id_map_get(program->texts, slots[0])) {
                // Older compilers reach a formatted text through a list of its pieces.
                id_map_put_number(program->texts, address, id_map_number(program->texts, slots[0]));
            }
            if (trait)
                id_map_put_number(targets, address, trait);
        }
    }
    GHashTableIter each;
    g_hash_table_iter_init(&each, program->texts);
    for (void *text, *trait; g_hash_table_iter_next(&each, &text, &trait);)
        g_hash_table_insert(targets, text, trait);
    binary_find_references(binary, targets, note_referrer, program->referrers);
}

static void free_type(void *data)
{
    struct task_type *type = data;
    g_free(type->future);
    g_free(type->name);
    g_free(type);
}

static void free_function(void *data)
{
    struct function *function = data;
    g_array_unref(function->callees);
    g_free(function);
}

struct program *program_new(struct module *module, const char **reason)
{
    struct binary *binary = binary_new(module);
    if (!binary) {
        *reason = "it is not an x86-64 file with unwind tables";
        return NULL;
    }
    struct program *program = g_new(struct program, 1);
    *program = (struct program){.module = module,
                                .binary = binary,
                                .sites = g_array_new(false, false, sizeof(struct probe_site)),
                                .types = id_map_new(free_type),
                                .wakers = id_map_new(NULL),
                                .referrers = id_map_new(NULL),
                                .functions = id_map_new(free_function),
                                .return_sites = id_map_new(g_free),
                                .texts = id_map_new(NULL),
                                .arc_wakers = id_map_new(NULL),
                                .timer_fields = id_map_new(NULL),
                                .spawns = id_map_new(NULL),
                                .root_names = id_map_new(g_free)};
    scan_constants(program);
    *reason = program_find_sites(program);
    if (*reason)
        g_clear_pointer(&program, program_free);
    return program;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    GHashTable *maps[] = {program->types,      program->wakers,       program->referrers,
                          program->functions,  program->return_sites, program->texts,
                          program->arc_wakers, program->timer_fields, program->root_names,
                          program->spawns};
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++)
        g_hash_table_unref(maps[i]);
    g_array_unref(program->sites);
    binary_free(program->binary);
    g_free(program);
}
