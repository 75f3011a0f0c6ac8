// Finds where block_on polls its future, and where a timer is set.
//
// Neither touches a task's state, and both are often inlined. But each makes a check that can panic
// with a text of its own, and the jump to that panic is on the way every time.
#include <string.h>

#include "collector/runtimes/tokio/sites.h"
#include "store/id_map.h"

void program_find_texts(struct program *program)
{
    // Newer compilers put its length before each piece of a formatted text.
    static const struct {
        const char *text;
        unsigned trait;
    } known[] = {
        {"Timer already fired", TRAIT_SETS_TIMER},
        {"Cannot start a runtime from within a runtime", TRAIT_ENTERS},
        {"assertion failed: c.runtime.get().is_entered()", TRAIT_LEAVES},
        {"driver missing", TRAIT_TAKES_DRIVER},
        {"inconsistent park state; actual = ", TRAIT_PARKS},
        {"inconsistent state in unpark", TRAIT_UNPARKS},
        {"`async fn` resumed after completion", TRAIT_RESUMED_LATE},
    };
    const struct binary *binary = program->binary;
    const uint8_t *start = binary_bytes(binary, binary->constants, binary->constants_size);
    for (size_t i = 0; start && i < G_N_ELEMENTS(known); i++) {
        size_t length = strlen(known[i].text);
        const uint8_t *at = start, *end = start + binary->constants_size;
        for (; (at = memmem(at, end - at, known[i].text, length)); at += length) {
            uint64_t address = binary->constants + (at - start);
            id_map_put_number(program->texts, address, known[i].trait);
            if (at > start && at[-1] == length)
                id_map_put_number(program->texts, address - 1, known[i].trait);
        }
    }
}

// The timer's state is loaded and compared just before the jump.
static void probe_timer(struct search *search, const GArray *code, size_t jump)
{
    enum { FARTHEST_LOAD = 4 };
    uint32_t written = 0;
    for (size_t i = jump; i-- && jump - i <= FARTHEST_LOAD;) {
        const struct instruction *at = instruction_at(code, i);
        uint32_t writes = binary_writes(search->program->binary, at);
        if (at->mnemonic == ZYDIS_MNEMONIC_MOV && at->wide && at->in_memory && writes) {
            if (at->rm == NO_REGISTER || at->rm == at->reg || written & (1U << at->rm | writes))
                return;
            const struct instruction *site = instruction_at(code, jump);
            add_site(search, site, TOKIO_COOKIE(TOKIO_SET_TIMER, at->rm, at->reg));
            id_map_put_number(search->program->timer_fields, site->address, at->displacement);
            return;
        }
        written |= writes;
    }
}

// Probes each conditional jump that decides whether the instruction at `panic` is reached.
static void probe_checks(struct search *search, const GArray *code, size_t panic,
                         enum tokio_probe probe)
{
    size_t block = panic;
    while (block && !instruction_branches(instruction_at(code, block - 1)))
        block--;
    uint64_t first = instruction_at(code, block)->address,
             last = instruction_at(code, panic)->address;
    for (size_t i = 0; i < code->len; i++) {
        const struct instruction *at = instruction_at(code, i);
        if (!at->conditional || !(i + 1 == block || (at->target >= first && at->target <= last)))
            continue;
        if (probe == TOKIO_SET_TIMER)
            probe_timer(search, code, i);
        else
            add_site(search, at, probe);
    }
}

static void probe_texts(struct search *search, unsigned trait, enum tokio_probe probe)
{
    struct program *program = search->program;
    GHashTableIter each;
    g_hash_table_iter_init(&each, program->referrers);
    for (void *function, *traits; g_hash_table_iter_next(&each, &function, &traits);) {
        if (!(GPOINTER_TO_SIZE(traits) & trait))
            continue;
        g_autoptr(GArray) code = binary_decode(program->binary, GPOINTER_TO_SIZE(function));
        for (size_t i = 0; i < code->len; i++) {
            const struct instruction *at = instruction_at(code, i);
            if (at->mnemonic == ZYDIS_MNEMONIC_LEA &&
                id_map_number(program->texts, at->target) & trait)
                probe_checks(search, code, i, probe);
        }
    }
}

// Its check is made only when the thread really sleeps, so the probe is on its entry. Workers have
// a function with the same text, in another file.
static void probe_thread_park(struct search *search)
{
    struct program *program = search->program;
    GHashTableIter each;
    g_hash_table_iter_init(&each, program->referrers);
    for (void *key, *traits; g_hash_table_iter_next(&each, &key, &traits);)
        if (GPOINTER_TO_SIZE(traits) & TRAIT_PARKS &&
            program_function(program, GPOINTER_TO_SIZE(key))->traits == TRAIT_THREAD_PARK)
            probe_entry(search, GPOINTER_TO_SIZE(key), TOKIO_PARK);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static bool reaches_unpark(struct program *program, uint64_t address, int depth)
{
    const struct function *function = program_function(program, address);
    if (function->traits & TRAIT_OWN_CODE)
        return false;
    bool found = id_map_number(program->referrers, address) & TRAIT_UNPARKS;
    for (size_t i = 0; depth && !found && i < function->callees->len; i++)
        found = reaches_unpark(program, g_array_index(function->callees, uint64_t, i), depth - 1);
    return found;
}

// With either scheduler, a root's waker ends in unparking a thread.
static bool probe_root_wakers(struct search *search)
{
    enum { DEEPEST_CALL = 4 };
    struct program *program = search->program;
    bool found = false;
    GHashTableIter each;
    g_hash_table_iter_init(&each, program->arc_wakers);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);) {
        uint64_t vtable = GPOINTER_TO_SIZE(key);
        uint64_t by_reference = binary_word(program->binary, vtable + WAKE_BY_REFERENCE);
        if (!reaches_unpark(program, by_reference, DEEPEST_CALL))
            continue;
        probe_entry(search, by_reference, TOKIO_WAKE_ROOT);
        probe_entry(search, binary_word(program->binary, vtable + WAKE_BY_VALUE), TOKIO_WAKE_ROOT);
        probe_entry(search, binary_word(program->binary, vtable + CLONE_WAKER), TOKIO_CLONE_ROOT);
        found = true;
    }
    return found;
}

// Before any poll, the thread's budget is saved and then set to Some(128).
static bool resets_budget(const GArray *code, size_t index)
{
    enum { FULL_BUDGET = (int16_t)0x8001, FARTHEST_LOAD = 6 };
    const struct instruction *store = instruction_at(code, index);
    if (store->mnemonic != ZYDIS_MNEMONIC_MOV || !store->in_memory || !store->has_immediate ||
        (int16_t)store->immediate != FULL_BUDGET)
        return false;
    for (size_t i = index; i-- && index - i <= FARTHEST_LOAD;) {
        const struct instruction *load = instruction_at(code, i);
        if (load->in_memory && load->rm == store->rm && load->displacement == store->displacement)
            return true;
    }
    return false;
}

// Whether the code from `index` on goes straight to the first slot of a task's vtable.
// NOLINTNEXTLINE(misc-no-recursion): once
static bool polls_task(const struct binary *binary, const GArray *code, size_t index,
                       bool in_callee)
{
    while (index < code->len && !instruction_branches(instruction_at(code, index)))
        index++;
    if (index == code->len)
        return false;
    const struct instruction *call = instruction_at(code, index);
    if (call->in_memory && call->rm != NO_REGISTER && !call->displacement)
        return true;
    g_autoptr(GArray) callee = binary_decode(binary, in_callee ? 0 : binary_callee(binary, call));
    return polls_task(binary, callee, 0, true);
}

static void probe_root_polls(struct search *search)
{
    const struct binary *binary = search->program->binary;
    g_autoptr(GHashTable) seen = id_map_new(NULL);
    for (size_t i = 0; i < binary->regions->len; i++) {
        enum { LONGEST_STORE = 12, WORD_PREFIX = 0x66, STORE = 0xc7 };
        const struct region *region = &g_array_index(binary->regions, struct region, i);
        if (!region->executable || region->size < LONGEST_STORE)
            continue;
        const uint8_t *at = region->bytes + LONGEST_STORE, *end = region->bytes + region->size;
        for (; (at = memmem(at, end - at, "\x01\x80", 2)); at++) {
            const uint8_t *before = at - LONGEST_STORE;
            uint64_t function =
                memchr(before, WORD_PREFIX, LONGEST_STORE) && memchr(before, STORE, LONGEST_STORE)
                    ? binary_function(binary, region->start + (at - region->bytes))
                    : 0;
            if (!function || !g_hash_table_add(seen, GSIZE_TO_POINTER(function)))
                continue;
            g_autoptr(GArray) code = binary_decode(binary, function);
            for (size_t j = 0; j < code->len; j++)
                if (resets_budget(code, j) && !polls_task(binary, code, j, false))
                    add_site(search, cheap_site(binary, code, j, 0), TOKIO_POLL_ROOT);
        }
    }
}

void probe_landmarks(struct search *search)
{
    GArray *sites = search->program->sites;
    probe_texts(search, TRAIT_SETS_TIMER, TOKIO_SET_TIMER);
    // A root that could not be seen to end or wake is better shown as its thread.
    unsigned without_roots = sites->len;
    probe_texts(search, TRAIT_LEAVES, TOKIO_LEAVE);
    if (sites->len == without_roots || !probe_root_wakers(search)) {
        g_array_set_size(sites, without_roots);
        return;
    }
    probe_texts(search, TRAIT_TAKES_DRIVER, TOKIO_PARK);
    probe_thread_park(search);
    probe_root_polls(search);
    probe_texts(search, TRAIT_ENTERS, TOKIO_ENTER);
}
