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

enum waker program_waker(struct program *program, const struct tokio_wake_record *wake,
                         uint64_t bias)
{
    uint64_t sp = wake->sp, fp = wake->fp;
    bool passed_other_code = false;
    const struct return_site *site = site_at(program, wake->pc - bias);
    while (site && site->offset) {
        uint64_t caller_sp = (site->from_frame ? fp : sp) + site->offset;
        uint64_t words = (caller_sp - wake->sp) / 8;
        if (caller_sp <= sp || words < (site->from_frame ? 2U : 1U) || words > TOKIO_STACK_WORDS)
            break;
        fp = site->from_frame ? wake->stack[words - 2] : fp;
        sp = caller_sp;
        uint64_t call = wake->stack[words - 1] - bias - 1;
        site = site_at(program, call);
        // A scheduler also runs the future of block_on, whose wakeups are its own.
        if (site && site->telling)
            return site->waker == WAKER_SCHEDULER && passed_other_code ? WAKER_OTHER : site->waker;
        passed_other_code |= site && site->elsewhere;
    }
    return WAKER_OTHER;
}
