// Tells who delivers a wakeup, from the innermost few frames of the waker's stack.
#include <dwarf.h>
#include <stdlib.h>

#include "collector/runtimes/tokio/program.h"
#include "store/id_map.h"

struct return_site {
    enum waker waker;
    bool telling;    // if not, the function says nothing about itself, and its caller decides
    bool elsewhere;  // it is not the runtime's
    bool from_frame; // the caller's frame starts `offset` above rbp, rather than rsp
    uint64_t offset; // 0 if unknown
    bool examined, receives; // it takes an item out of a channel; found out on demand
};

static bool calls(struct program *program, const struct function *function, unsigned trait)
{
    for (size_t i = 0; i < function->callees->len; i++) {
        uint64_t callee = g_array_index(function->callees, uint64_t, i);
        if (id_map_number(program->referrers, callee) & trait)
            return true;
    }
    return false;
}

static bool is_called_by_io_driver(struct program *program, uint64_t address)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, program->referrers);
    for (void *caller, *traits; g_hash_table_iter_next(&each, &caller, &traits);) {
        if (!(GPOINTER_TO_SIZE(traits) & TRAIT_IO_DRIVER))
            continue;
        const GArray *callees = program_function(program, GPOINTER_TO_SIZE(caller))->callees;
        for (size_t i = 0; i < callees->len; i++)
            if (g_array_index(callees, uint64_t, i) == address)
                return true;
    }
    return false;
}

static enum waker waker_of_list(struct program *program, uint64_t address)
{
    const struct function *function = program_function(program, address);
    if (function->traits & TRAIT_ELSEWHERE)
        return WAKER_OTHER;
    if (function->traits & TRAIT_SEMAPHORE)
        return WAKER_SEMAPHORE;
    bool in_io_driver = function->traits & TRAIT_IO_DRIVER;
    if (function->traits & TRAIT_TIME || calls(program, function, TRAIT_TIME))
        return in_io_driver ? WAKER_OTHER : WAKER_TIMER;
    return in_io_driver || is_called_by_io_driver(program, address) ? WAKER_IO : WAKER_OTHER;
}

static void read_frame_rule(struct module *module, uint64_t address, struct return_site *site)
{
    Dwarf_Frame *frame = module_frame(module, address);
    Dwarf_Op *rule;
    size_t length;
    if (frame && dwarf_frame_cfa(frame, &rule, &length) == 0 && length == 1 &&
        rule->atom == DW_OP_bregx && (rule->number == REGISTER_SP || rule->number == REGISTER_FP)) {
        site->from_frame = rule->number == REGISTER_FP;
        site->offset = rule->number2;
    }
    free(frame);
}

static const struct return_site *site_at(struct program *program, uint64_t address)
{
    struct return_site *site = id_map_get(program->return_sites, address);
    if (site)
        return site;
    uint64_t start = binary_function(program->binary, address);
    if (!start)
        return NULL;
    site = g_new0(struct return_site, 1);
    const struct function *function = program_function(program, start);
    unsigned traits = function->traits;
    // Older versions' timers have a list of their own, and their harness cannot panic by itself.
    if (traits == TRAIT_TIME)
        traits |= TRAIT_WAKE_LIST;
    if (!traits && calls(program, function, TRAIT_TASK_STATE))
        traits = TRAIT_TASK;
    if (traits & TRAIT_WAKE_LIST)
        site->waker = waker_of_list(program, start);
    else if (traits & TRAIT_SCHEDULER && !(traits & (TRAIT_ELSEWHERE | TRAIT_TASK)))
        site->waker = WAKER_SCHEDULER;
    else if (traits & TRAIT_TASK)
        site->waker = WAKER_TASK_END;
    site->telling = traits & (TRAIT_WAKE_LIST | TRAIT_SCHEDULER | TRAIT_TASK);
    site->elsewhere = traits & TRAIT_ELSEWHERE;
    read_frame_rule(program->module, address, site);
    id_map_put(program->return_sites, address, site);
    return site;
}

struct unwinding {
    const struct tokio_stack_record *record;
    uint64_t bias, sp, fp;
    uint64_t address; // within the instruction that this frame is at
    const struct return_site *site;
};

static struct unwinding innermost(struct program *program, const struct tokio_stack_record *record,
                                  uint64_t bias)
{
    uint64_t address = record->probe.pc - bias;
    return (struct unwinding){record,     bias,    record->sp,
                              record->fp, address, site_at(program, address)};
}

static bool to_caller(struct program *program, struct unwinding *frame)
{
    const struct tokio_stack_record *record = frame->record;
    const struct return_site *site = frame->site;
    if (!site || !site->offset)
        return false;
    uint64_t caller_sp = (site->from_frame ? frame->fp : frame->sp) + site->offset;
    uint64_t words = (caller_sp - record->sp) / 8;
    if (caller_sp <= frame->sp || words < (site->from_frame ? 2U : 1U) ||
        words > (record->probe.runtime.size - sizeof(*record)) / 8)
        return false;
    frame->fp = site->from_frame ? record->stack[words - 2] : frame->fp;
    frame->sp = caller_sp;
    frame->address = record->stack[words - 1] - frame->bias - 1;
    frame->site = site_at(program, frame->address);
    return frame->site;
}

enum waker program_waker(struct program *program, const struct tokio_stack_record *wake,
                         uint64_t bias)
{
    bool passed_other_code = false;
    for (struct unwinding frame = innermost(program, wake, bias); to_caller(program, &frame);) {
        const struct return_site *site = frame.site;
        // A scheduler also runs the future of block_on, whose wakeups are its own.
        if (site->telling)
            return site->waker == WAKER_SCHEDULER && passed_other_code ? WAKER_OTHER : site->waker;
        passed_other_code |= site->elsewhere;
    }
    return WAKER_OTHER;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static bool uses_semaphore(struct program *program, uint64_t address, int depth)
{
    const struct function *function = program_function(program, address);
    bool found = function->traits & TRAIT_SEMAPHORE;
    for (size_t i = 0; depth && !found && i < function->callees->len; i++)
        found = uses_semaphore(program, g_array_index(function->callees, uint64_t, i), depth - 1);
    return found;
}

// A channel's recv may be inlined. It gives back room just after it takes an item from its list.
static bool follows_receiving(struct program *program, uint64_t address)
{
    enum { MOST_CALLS = 3 };
    const struct binary *binary = program->binary;
    g_autoptr(GArray) code = binary_decode(binary, binary_function(binary, address));
    int calls = 0;
    for (size_t i = code->len; i-- && calls < MOST_CALLS;) {
        const struct instruction *at = instruction_at(code, i);
        if (at->address > address || at->mnemonic != ZYDIS_MNEMONIC_CALL)
            continue;
        calls++;
        uint64_t callee = binary_callee(binary, at);
        unsigned traits = program_function(program, callee)->traits;
        if (traits & TRAIT_CHANNEL && !(traits & TRAIT_OWN_CODE) &&
            !uses_semaphore(program, callee, 2))
            return true;
    }
    return false;
}

bool program_grants_room(struct program *program, const struct tokio_stack_record *grant,
                         uint64_t bias)
{
    for (struct unwinding frame = innermost(program, grant, bias); to_caller(program, &frame);) {
        struct return_site *site = id_map_get(program->return_sites, frame.address);
        if (!site->examined) {
            uint64_t function = binary_function(program->binary, frame.address);
            unsigned traits = program_function(program, function)->traits;
            site->receives = (traits & (TRAIT_CHANNEL | TRAIT_OWN_CODE)) == TRAIT_CHANNEL ||
                             follows_receiving(program, frame.address);
        }
        site->examined = true;
        if (site->receives || site->elsewhere)
            return site->receives;
    }
    return false;
}
