// Chooses the instructions to probe.
//
// A task starts, stops and ends by a compare-and-swap of its state, wherever the compiler has put
// that. The jump that follows has the task, both states and the outcome in registers, and the
// kernel emulates a jump in a quarter of the time that it needs to step over anything else.
#include "collector/runtimes/tokio/sites.h"

#include "collector/runtimes/adapter.h"
#include "store/id_map.h"

enum { STARTS = 1, STOPS = 2, ENDS = 4, ABORTS = 8 };

void add_site(struct search *search, const struct instruction *at, uint32_t cookie)
{
    if (g_hash_table_add(search->taken, GSIZE_TO_POINTER(at->address)))
        g_array_append_val(search->program->sites, ((struct probe_site){at->address, cookie}));
}

static bool is_emulated(const struct instruction *instruction)
{
    return instruction->mnemonic == ZYDIS_MNEMONIC_PUSH
               ? instruction->rm == NO_REGISTER && !instruction->in_memory &&
                     !instruction->has_immediate
               : instruction_branches(instruction) && instruction->target &&
                     !instruction->in_memory;
}

const struct instruction *cheap_site(const struct binary *binary, const GArray *code, size_t index,
                                     uint32_t kept)
{
    for (size_t i = index; i < code->len; i++) {
        const struct instruction *instruction = instruction_at(code, i);
        if (is_emulated(instruction))
            return instruction;
        if (instruction_branches(instruction) || binary_writes(binary, instruction) & kept)
            break;
    }
    return instruction_at(code, index);
}

void probe_entry(struct search *search, uint64_t function, enum tokio_probe probe)
{
    const struct binary *binary = search->program->binary;
    g_autoptr(GArray) code = binary_decode(binary, function);
    if (code->len)
        add_site(search, cheap_site(binary, code, 0, 1U << RDI), TOKIO_COOKIE(probe, RDI, 0));
}

static bool is_swap(const GArray *code, size_t index)
{
    const struct instruction *swap = instruction_at(code, index);
    return swap->mnemonic == ZYDIS_MNEMONIC_CMPXCHG && swap->locked && swap->wide &&
           swap->rm != NO_REGISTER && index + 1 < code->len;
}

static uint64_t probe_swap(struct search *search, const GArray *code, size_t index, uint32_t probe)
{
    const struct instruction *swap = instruction_at(code, index);
    uint32_t kept = 1U << RAX | 1U << swap->rm | 1U << swap->reg | WRITES_FLAGS;
    const struct instruction *site = cheap_site(search->program->binary, code, index + 1, kept);
    add_site(search, site, TOKIO_COOKIE(probe, swap->rm, swap->reg));
    return site->address;
}

struct retry_loop {
    const GArray *code;
    size_t swap;
    uint64_t tested; // bit N: on some way round, the state is tested against the mask N
    bool flips;      // RUNNING and COMPLETE
    int budget;
};

// Follows every short way from `index` back to the swap.
// NOLINTNEXTLINE(misc-no-recursion): the budget bounds it
static void walk_loop(struct retry_loop *loop, size_t index, uint64_t tested, bool flips, int steps)
{
    for (; index < loop->code->len && steps > 0 && loop->budget > 0; steps--, loop->budget--) {
        const struct instruction *at = instruction_at(loop->code, index);
        if (index == loop->swap) {
            loop->tested |= tested;
            loop->flips |= flips;
            return;
        }
        if (at->mnemonic == ZYDIS_MNEMONIC_TEST && at->has_immediate &&
            (uint64_t)at->immediate < TOKIO_ONE_REFERENCE)
            tested |= UINT64_C(1) << at->immediate;
        flips |=
            at->mnemonic == ZYDIS_MNEMONIC_XOR && at->immediate == (TOKIO_RUNNING | TOKIO_COMPLETE);
        if (at->conditional)
            walk_loop(loop, instruction_index(loop->code, at->target), tested, flips, steps - 1);
        else if (at->locked || at->mnemonic == ZYDIS_MNEMONIC_UD2 ||
                 (instruction_branches(at) && at->mnemonic != ZYDIS_MNEMONIC_JMP))
            return;
        index = at->mnemonic == ZYDIS_MNEMONIC_JMP ? instruction_index(loop->code, at->target)
                                                   : index + 1;
    }
}

static bool tests(const struct retry_loop *loop, unsigned mask, unsigned other_mask)
{
    return (loop->tested >> mask & 1) && (loop->tested >> other_mask & 1);
}

// Each transition is known by the bits that its retry loop looks at.
static unsigned transition_at(const GArray *code, size_t swap)
{
    enum { LONGEST_LOOP = 40, BUDGET = 4000 };
    struct retry_loop loop = {.code = code, .swap = swap, .budget = BUDGET};
    walk_loop(&loop, swap + 1, 0, false, LONGEST_LOOP);
    if (loop.flips)
        return ENDS;
    if (tests(&loop, TOKIO_NOTIFIED, TOKIO_RUNNING | TOKIO_COMPLETE))
        return STARTS;
    if (tests(&loop, TOKIO_RUNNING, TOKIO_CANCELLED))
        return STOPS;
    return tests(&loop, TOKIO_RUNNING, TOKIO_CANCELLED | TOKIO_COMPLETE) ? ABORTS : 0;
}

// Whether the instruction is the check that an allocation succeeded.
static bool checks_allocation(const GArray *code, size_t index)
{
    const struct instruction *test = instruction_at(code, index);
    return test->mnemonic == ZYDIS_MNEMONIC_TEST && test->wide && !test->in_memory &&
           test->reg == test->rm && !test->has_immediate;
}

// The first branch from `index` on that is not a call of memcpy, which is known by its length.
static size_t after_copying(const GArray *code, size_t index, const struct binary *binary)
{
    // Shorter copies are inlined. A small number is a flag for the call that queues the task.
    enum { SHORTEST_CALLED_COPY = 32 };
    bool has_length = false;
    for (; index < code->len; index++) {
        const struct instruction *at = instruction_at(code, index);
        if (instruction_branches(at) && !(has_length && at->mnemonic == ZYDIS_MNEMONIC_CALL))
            break;
        if (at->mnemonic == ZYDIS_MNEMONIC_CALL)
            has_length = false;
        else if (binary_writes(binary, at) & 1U << RDX)
            has_length = at->mnemonic == ZYDIS_MNEMONIC_MOV && at->has_immediate &&
                         at->immediate >= SHORTEST_CALLED_COPY;
    }
    return index;
}

// Whether the vtable that was loaded goes straight into a header that is not on the stack.
static bool is_stored_in_place(const GArray *code, size_t load)
{
    for (size_t i = load + 1; i < code->len && !instruction_branches(instruction_at(code, i));
         i++) {
        const struct instruction *at = instruction_at(code, i);
        if (at->mnemonic == ZYDIS_MNEMONIC_MOV && at->in_memory && !at->has_immediate &&
            at->reg == instruction_at(code, load)->reg)
            return at->rm != RSP && at->displacement == TOKIO_HEADER_VTABLE * sizeof(uint64_t);
    }
    return false;
}

// After the load of a task's vtable, the task is either written in place, or built on the stack and
// copied into a new allocation. The probe goes where that is over.
static void probe_spawn(struct search *search, const GArray *code, size_t load)
{
    enum { FARTHEST_ALLOCATION = 200 };
    size_t written = load;
    bool called = false;
    size_t end = is_stored_in_place(code, load) ? load : MIN(code->len, load + FARTHEST_ALLOCATION);
    for (size_t i = load; i < end && written == load; i++) {
        ZydisMnemonic mnemonic = instruction_at(code, i)->mnemonic;
        if (mnemonic == ZYDIS_MNEMONIC_RET || mnemonic == ZYDIS_MNEMONIC_JMP ||
            instruction_at(code, i)->locked)
            break;
        called |= mnemonic == ZYDIS_MNEMONIC_CALL;
        if (called && checks_allocation(code, i))
            written = i + 2;
    }
    size_t site = after_copying(code, written, search->program->binary);
    if (site >= code->len)
        return;
    add_site(search, instruction_at(code, site), TOKIO_COOKIE(TOKIO_SPAWN, 0, 0));
    id_map_put_number(
        search->program->spawns,
        id_pair(instruction_at(code, site)->address, instruction_at(code, load)->target), true);
}

// The register that keeps a method's `self` from its entry up to `index`, or NO_REGISTER.
static unsigned self_register(const struct binary *binary, const GArray *code, size_t index)
{
    uint32_t holding = 1U << RDI;
    for (size_t i = 0; i < index; i++) {
        const struct instruction *at = instruction_at(code, i);
        uint32_t written = binary_writes(binary, at);
        bool copies = at->mnemonic == ZYDIS_MNEMONIC_MOV && at->wide && !at->in_memory &&
                      !at->has_immediate && holding & (1U << at->reg | 1U << at->rm) & ~written;
        holding = copies ? holding | written : holding & ~written;
    }
    uint32_t survives_calls = 1U << RBX | 1U << RBP | 0xfU << R12;
    return holding & survives_calls ? __builtin_ctz(holding & survives_calls) : NO_REGISTER;
}

// The swap that gives a waiter its permits runs only when the semaphore is contended.
static void probe_grant(struct search *search, const GArray *code, size_t swap)
{
    const struct binary *binary = search->program->binary;
    unsigned self = self_register(binary, code, swap);
    if (self != NO_REGISTER)
        add_site(search, cheap_site(binary, code, swap + 1, 1U << self),
                 TOKIO_COOKIE(TOKIO_GRANT, self, 0));
}

static void probe_firing(struct search *search, const GArray *code, size_t swap)
{
    enum { CACHE_LINES = 128 };
    int64_t field = instruction_at(code, swap)->displacement;
    uint32_t probe = TOKIO_TIMER | (field >= CACHE_LINES ? TOKIO_PADDED_TIMER : 0);
    id_map_put_number(search->program->timer_fields, probe_swap(search, code, swap, probe), field);
}

static void search_function(struct search *search, uint64_t function, unsigned traits)
{
    struct program *program = search->program;
    unsigned all_traits =
        traits & (TRAIT_TIME | TRAIT_SEMAPHORE) ? program_function(program, function)->traits : 0;
    bool grants = traits & TRAIT_SEMAPHORE && all_traits & TRAIT_WAKE_LIST;
    bool fires = traits & TRAIT_TIME && !(all_traits & TRAIT_ELSEWHERE);
    if (!grants && !fires && !(traits & (TRAIT_TASK_STATE | TRAIT_TASK)))
        return;
    g_autoptr(GArray) code = binary_decode(program->binary, function);
    for (size_t i = 0; i < code->len; i++) {
        const struct instruction *at = instruction_at(code, i);
        if (at->mnemonic == ZYDIS_MNEMONIC_LEA && id_map_get(program->types, at->target))
            probe_spawn(search, code, i);
        if (!is_swap(code, i))
            continue;
        unsigned transition =
            traits & TRAIT_TASK_STATE && !at->displacement ? transition_at(code, i) : 0;
        search->transitions |= transition;
        if (transition)
            probe_swap(search, code, i,
                       TOKIO_TRANSITION | (transition == STARTS ? TOKIO_STARTS_POLL : 0));
        else if (grants)
            probe_grant(search, code, i);
        else if (fires)
            probe_firing(search, code, i);
    }
}

// Older kernels attach probes one by one while the program runs. Whatever is seen to begin must
// then be seen to end, so polls come late, and spawns last.
static int attach_rank(const struct probe_site *site)
{
    enum tokio_probe probe = TOKIO_PROBE(site->cookie);
    return probe == TOKIO_SPAWN || probe == TOKIO_ENTER ? 2 : !!(site->cookie & TOKIO_STARTS_POLL);
}

static int by_attach_rank(const void *left, const void *right)
{
    return attach_rank(left) - attach_rank(right);
}

const char *program_find_sites(struct program *program)
{
    enum { NEEDED = STARTS | STOPS | ENDS };
    if (!g_hash_table_size(program->types) || !g_hash_table_size(program->wakers))
        return "its version of Tokio is unknown, or it is not an optimised build";
    g_autoptr(GHashTable) taken = id_map_new(NULL);
    struct search search = {program, taken, 0};
    GHashTableIter each;
    void *key, *value;
    for (g_hash_table_iter_init(&each, program->wakers); g_hash_table_iter_next(&each, &key, NULL);)
        for (uint64_t slot = WAKE_BY_VALUE; slot <= WAKE_BY_REFERENCE; slot += 8)
            probe_entry(&search, binary_word(program->binary, GPOINTER_TO_SIZE(key) + slot),
                        TOKIO_WAKE);
    for (g_hash_table_iter_init(&each, program->types);
         g_hash_table_iter_next(&each, NULL, &value);)
        probe_entry(&search, program_slot(program, value, TOKIO_SLOT_READ_OUTPUT), TOKIO_JOIN);
    g_hash_table_iter_init(&each, program->referrers);
    while (g_hash_table_iter_next(&each, &key, &value))
        search_function(&search, GPOINTER_TO_SIZE(key), GPOINTER_TO_SIZE(value));
    probe_landmarks(&search);
    g_array_sort(program->sites, by_attach_rank);
    return (search.transitions & NEEDED) == NEEDED ? NULL
                                                   : "its tasks change state in an unknown way";
}
