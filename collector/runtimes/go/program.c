// Chooses the instructions to probe.
//
// Each is a direct call or jump, which the kernel emulates. So no instruction ever runs from a copy
// at an address that Go's signal handlers and tracebacks would not know, and no return address is
// changed, which would end the program when its stack next moved.
#include "collector/runtimes/go/program.h"

#include <string.h>

#include "collector/runtimes/adapter.h"
#include "collector/runtimes/go/code.h"
#include "store/id_map.h"

enum { ANY_STATUS = -1, READ_AT_ONCE = 64 << 10 };
// Where the poller's record of a file has its descriptor.
enum { POLL_DESCRIPTOR = 8 };

static uint32_t cookie_for(const struct go_layout *layout, enum go_event event, bool second)
{
    switch (event) {
    case GO_EVENT_SPAWN:
        return GO_COOKIE(GO_COPY_SPAWN, layout->m_curg, layout->g_startpc, layout->g_gopc);
    case GO_EVENT_RUN:
        return GO_COOKIE(GO_COPY_FIELDS, layout->g_goid, layout->g_startpc, layout->g_gopc);
    case GO_EVENT_PARK:
        return GO_COOKIE(GO_COPY_PARK, layout->g_sched_bp, layout->g_waiting, layout->sudog_c);
    case GO_EVENT_WAKE:
    case GO_EVENT_PAUSE:
    case GO_EVENT_STOP_WORLD:
        return GO_COOKIE(GO_COPY_CALLER, layout->m_curg, layout->g_param, layout->sudog_c);
    case GO_EVENT_TIMER:
        return GO_COOKIE(second ? GO_COPY_SECOND : GO_COPY_FIELDS, layout->timer_when, 0, 0);
    case GO_EVENT_POLL:
        return GO_COOKIE(GO_COPY_FILE, POLL_DESCRIPTOR, 0, 0);
    case GO_EVENT_GROUP_DONE:
        return GO_COOKIE(GO_COPY_IF_NEGATIVE, 0, 0, 0);
    case GO_EVENT_GROUP_WAIT:
        return GO_COOKIE(GO_COPY_FIELDS, 0, 0, 0);
    default:
        return GO_COOKIE(GO_COPY_ARGUMENTS, 0, 0, 0);
    }
}

static void add_site(struct go_program *program, uint64_t address, enum go_event event, bool second)
{
    if (id_map_number(program->events, address))
        return;
    struct probe_site site = {address, cookie_for(&program->layout, event, second)};
    g_array_append_val(program->sites, site);
    id_map_put_number(program->events, address, event);
}

// The constant that a register was given just before the instruction `index`.
static int64_t status_in(const GArray *code, size_t index, enum go_register wanted)
{
    while (index--) {
        const struct go_instruction *instruction = go_instruction(code, index);
        if (instruction->writes & wanted && instruction->kind == GO_SET_CONSTANT)
            return instruction->constant;
        if (instruction->writes & wanted || instruction->kind == GO_JUMP)
            break;
    }
    return ANY_STATUS;
}

// System calls and stack growth change a status too, but the goroutine keeps its thread.
static enum go_event event_of_change(const char *function, int64_t from, int64_t to)
{
    if (from == GO_DEAD && to != GO_SYSCALL)
        return GO_EVENT_SPAWN;
    if (to == GO_DEAD || to == GO_DEAD_EXTRA)
        return from == GO_IDLE || from == ANY_STATUS ? GO_EVENT_NONE : GO_EVENT_EXIT;
    if (to == GO_WAITING)
        return strcmp(function, "runtime.park_m") == 0 ? GO_EVENT_PARK : GO_EVENT_PAUSE;
    if (to == GO_RUNNABLE)
        return from == GO_WAITING ? GO_EVENT_WAKE : GO_EVENT_YIELD;
    if (to == GO_RUNNING && from == GO_RUNNABLE)
        return GO_EVENT_RUN;
    return to == GO_RUNNING && from == GO_WAITING ? GO_EVENT_RESUME : GO_EVENT_NONE;
}

// Returns one bit for each kind of event that it found.
static unsigned probe_calls(struct go_program *program, const struct go_function *function,
                            const uint8_t *bytes, uint64_t change_status)
{
    uint64_t until = go_last_call(bytes, function, change_status);
    if (!until)
        return 0;
    g_autoptr(GArray) code = go_decode(program->table, function, until);
    unsigned found = 0;
    for (size_t i = 0; i < code->len; i++) {
        const struct go_instruction *call = go_instruction(code, i);
        if (call->kind != GO_CALL || call->target != change_status)
            continue;
        enum go_event event =
            event_of_change(function->name, status_in(code, i, GO_BX), status_in(code, i, GO_CX));
        if (event)
            add_site(program, call->address, event, false);
        found |= 1U << event;
    }
    return found;
}

// At its first jump or call, if the arguments are still in their registers by then.
static bool probe_entry(struct go_program *program, const char *name, enum go_event event,
                        unsigned arguments)
{
    enum { LONGEST_PROLOGUE = 128 };
    struct go_function function;
    if (!go_function_named(program->table, name, &function))
        return false;
    g_autoptr(GArray) code =
        go_decode(program->table, &function, function.start + LONGEST_PROLOGUE);
    for (size_t i = 0; i < code->len; i++) {
        const struct go_instruction *instruction = go_instruction(code, i);
        if (instruction->kind == GO_JUMP || instruction->kind == GO_CALL) {
            add_site(program, instruction->address, event, arguments == GO_BX);
            return true;
        }
        if (instruction->writes & arguments)
            break;
    }
    return false;
}

// A profile-guided build may inline the change of status. A copy's closures are then named after
// the functions that it is in, as in `runtime.execute.casgstatus.func1`. Where the goroutine is
// that function's argument, its entry will do instead.
static unsigned probe_inlined(struct go_program *program, const char *closure, unsigned *lost)
{
    static const struct {
        const char *function;
        enum go_event event;
    } hosts[] = {
        {"runtime.execute", GO_EVENT_RUN},         {"runtime.park_m", GO_EVENT_PARK},
        {"runtime.ready", GO_EVENT_WAKE},          {"runtime.goschedImpl", GO_EVENT_YIELD},
        {"runtime.goyield_m", GO_EVENT_YIELD},     {"runtime.gdestroy", GO_EVENT_EXIT},
        {"runtime.casGToWaiting", GO_EVENT_PAUSE},
    };
    const char *end = strstr(closure, ".casgstatus.");
    g_autofree char *host = end ? g_strndup(closure, end - closure) : NULL;
    for (size_t i = 0; host && i < G_N_ELEMENTS(hosts); i++) {
        if (!g_str_has_suffix(host, strchr(hosts[i].function, '.')))
            continue;
        if (strcmp(host, hosts[i].function) == 0 &&
            probe_entry(program, host, hosts[i].event, GO_AX))
            return 1U << hosts[i].event;
        *lost |= 1U << hosts[i].event;
    }
    return 0;
}

static GArray *functions_of_runtime(const struct go_table *table)
{
    GArray *functions = g_array_new(false, false, sizeof(struct go_function));
    struct go_function function;
    for (size_t i = 0; i < go_function_count(table); i++)
        if (go_function_numbered(table, i, &function) &&
            strncmp(function.name, "runtime.", strlen("runtime.")) == 0)
            g_array_append_val(functions, function);
    return functions;
}

// The scheduler makes every change of a goroutine's status through one function. Its callers are
// probed rather than itself, since system calls would hit that too.
static bool probe_status_changes(struct go_program *program)
{
    const unsigned needed = 1 << GO_EVENT_SPAWN | 1 << GO_EVENT_RUN | 1 << GO_EVENT_YIELD |
                            1 << GO_EVENT_PARK | 1 << GO_EVENT_WAKE | 1 << GO_EVENT_EXIT;
    struct go_function change;
    if (!go_function_named(program->table, "runtime.casgstatus", &change))
        return false;
    g_autoptr(GArray) functions = functions_of_runtime(program->table);
    const struct go_function *all = (struct go_function *)functions->data;
    unsigned found = 0, lost = 0;
    // Neighbours are read together.
    for (size_t first = 0, end = 0; first < functions->len; first = end) {
        while (++end < functions->len && all[end].end - all[first].start < READ_AT_ONCE)
            continue;
        uint64_t start = all[first].start;
        g_autofree uint8_t *bytes =
            go_image_load(go_table_image(program->table), start, all[end - 1].end - start);
        for (size_t i = first; bytes && i < end; i++) {
            if (all[i].start < start || all[i].end > all[end - 1].end)
                return false;
            found |= probe_calls(program, &all[i], bytes + (all[i].start - start), change.start) |
                     probe_inlined(program, all[i].name, &lost);
        }
    }
    return (found & ~lost & needed) == needed;
}

static bool find_sites(struct go_program *program)
{
    // The linker leaves these out of a program that does not use them.
    probe_entry(program, "sync.(*WaitGroup).Add", GO_EVENT_GROUP_DONE, GO_AX | GO_BX);
    probe_entry(program, "sync.(*WaitGroup).Wait", GO_EVENT_GROUP_WAIT, GO_AX);
    probe_entry(program, "runtime.netpollblock", GO_EVENT_POLL, GO_AX);
    return probe_status_changes(program) &&
           probe_entry(program, "runtime.preemptPark", GO_EVENT_STACK_SCAN, GO_AX) &&
           probe_entry(program, "runtime.semacquire1", GO_EVENT_SEMAPHORE, GO_AX | GO_BX) &&
           probe_entry(program, "runtime.stopTheWorldWithSema", GO_EVENT_STOP_WORLD, 0) &&
           probe_entry(program, "runtime.startTheWorldWithSema", GO_EVENT_START_WORLD, 0) &&
           (probe_entry(program, "runtime.(*timer).unlockAndRun", GO_EVENT_TIMER, GO_AX) ||
            probe_entry(program, "runtime.runOneTimer", GO_EVENT_TIMER, GO_BX));
}

struct go_program *go_program_new(struct module *module, const char **reason)
{
    GElf_Ehdr header;
    struct go_program *program = g_new(struct go_program, 1);
    *program = (struct go_program){.module = module,
                                   .table = go_table_of(module),
                                   .sites = g_array_new(false, false, sizeof(struct probe_site)),
                                   .events = id_map_new(NULL),
                                   .stacks = id_map_new(g_free),
                                   .names = id_map_new(g_free)};
    if (!gelf_getehdr(module->elf, &header) || header.e_machine != EM_X86_64)
        *reason = "it is not for x86-64";
    else if (!program->table)
        *reason = "its version is unknown (1.18 is the oldest known)";
    else if (!go_layout_read(program->table, &program->layout))
        *reason = "its runtime lays out a goroutine in an unknown way";
    else if (!find_sites(program))
        *reason = "its runtime has an unknown scheduler";
    else
        return program;
    go_program_free(program);
    return NULL;
}

void go_program_free(struct go_program *program)
{
    if (!program)
        return;
    g_array_unref(program->sites);
    g_hash_table_unref(program->events);
    g_hash_table_unref(program->stacks);
    g_hash_table_unref(program->names);
    g_free(program);
}
