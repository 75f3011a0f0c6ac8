#include "collector/stacks.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/names.h"
#include "collector/runtimes/go/stacks.h"
#include "collector/source_lines.h"
#include "collector/symbol_list.h"
#include "store/id_map.h"
#include "store/progress.h"

// How far up a stack the function that gives a futex its meaning can be.
enum { PURPOSE_DEPTH = 6 };
enum { LOWEST_CODE = 1 << 16, USER_ADDRESS_BITS = 48 };

// One address of code.
struct point {
    uint32_t id;
    enum cause futex_purpose;
    Dwarf_Frame *rules; // or NULL
    bool is_parking_lock;
    enum lock_style lock_style;
    bool is_idling;
    bool polls_task;
    bool is_go;     // and so named in full already
    int frame_size; // of Go code; -1 if its stack ends here
};

struct stacks {
    struct writer *writer;
    struct modules *modules;
    uint64_t *memo;
    int kernel_symbols;
    GHashTable *purposes;      // stack -> enum cause, and enum lock_style above it
    GHashTable *idle;          // set of stacks
    GHashTable *kernel_points; // address -> id
    GPtrArray *jit_spaces;
    uint32_t kernel_module, anonymous_module, in_kernel;
};

struct stacks *stacks_new(struct writer *writer, struct modules *modules, uint64_t *memo,
                          int kernel_symbols)
{
    struct stacks *stacks = g_new(struct stacks, 1);
    *stacks = (struct stacks){.writer = writer,
                              .modules = modules,
                              .memo = memo,
                              .kernel_symbols = kernel_symbols,
                              .purposes = id_map_new(NULL),
                              .idle = id_map_new(NULL),
                              .kernel_points = id_map_new(NULL),
                              .jit_spaces = g_ptr_array_new_with_free_func(address_space_release)};
    stacks->kernel_module = writer_module(writer, "[kernel]", NULL);
    stacks->anonymous_module = writer_module(writer, "[anonymous]", NULL);
    stacks->in_kernel = writer_address(writer, stacks->kernel_module, 0);
    writer_frames(writer, stacks->in_kernel, &(struct frame){"[kernel]", .library = true}, 1);
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    if (!stacks)
        return;
    if (stacks->kernel_symbols >= 0)
        close(stacks->kernel_symbols);
    g_hash_table_unref(stacks->purposes);
    g_hash_table_unref(stacks->idle);
    g_hash_table_unref(stacks->kernel_points);
    g_ptr_array_unref(stacks->jit_spaces);
    g_free(stacks);
}

static void free_point(void *point)
{
    free(((struct point *)point)->rules);
    g_free(point);
}

static char *symbol_name(struct module *module, uint64_t address)
{
    const struct symbol *symbol = module_symbol(module, address);
    return symbol ? readable_name(symbol->name) : NULL;
}

// Go's own table is quicker to read than its debug information, and is never stripped.
static struct point *go_point(struct stacks *stacks, struct module *module, uint64_t address)
{
    struct go_table *table = go_table_of(module);
    struct go_function function;
    if (!table || !go_function_at(table, address, &function))
        return NULL;
    struct point *point = g_new(struct point, 1);
    *point = (struct point){
        .id = writer_address(stacks->writer, module->id, address),
        .futex_purpose =
            g_str_has_prefix(function.name, "runtime.note") ? CAUSE_CONDITION : CAUSE_FUTEX,
        .is_idling = go_is_idling(function.name),
        .is_go = true,
        .frame_size = function.is_outermost ? -1 : go_frame_size(table, &function, address)};
    struct frame frames[GO_MAX_INLINED];
    writer_frames(stacks->writer, point->id, frames, go_frames(table, address, frames));
    id_map_put(module->points, address, point);
    return point;
}

static const struct point *module_point(struct stacks *stacks, struct module *module,
                                        uint64_t address)
{
    if (!module->points) {
        module->points = id_map_new(free_point);
        module->id = writer_module(stacks->writer, module->path, module->build_id);
    }
    struct point *point = id_map_get(module->points, address) ?: go_point(stacks, module, address);
    if (point)
        return point;
    g_autofree char *name = symbol_name(module, address);
    point = g_new(struct point, 1);
    *point = (struct point){.id = writer_address(stacks->writer, module->id, address),
                            .futex_purpose = futex_purpose(name),
                            .rules = module_frame(module, address),
                            .is_parking_lock = is_parking_lock(name),
                            .polls_task = polls_a_task(name),
                            .lock_style = lock_style_of(name)};
    struct frame frame = {name, .library = is_library_frame(module->path, name, NULL)};
    writer_frames(stacks->writer, point->id, &frame, 1);
    id_map_put(module->points, address, point);
    return point;
}

static const struct point *jit_point(struct stacks *stacks, struct address_space *space,
                                     uint64_t address)
{
    struct point *point = id_map_get(space->jit_points, address);
    if (point)
        return point;
    if (!g_hash_table_size(space->jit_points)) {
        g_ptr_array_add(stacks->jit_spaces, g_rc_box_acquire(space));
        space->perf_map =
            broker_open_process(stacks->modules->broker, space->pid, PROCESS_PERF_MAP);
    }
    point = g_new(struct point, 1);
    *point = (struct point){.id = writer_address(stacks->writer, stacks->anonymous_module, address),
                            .futex_purpose = CAUSE_FUTEX};
    // Unless a perf map names it, it says nothing about where the program was.
    writer_frames(stacks->writer, point->id, &(struct frame){.library = true}, 1);
    id_map_put(space->jit_points, address, point);
    return point;
}

static const struct mapping *code_of(const struct address_space *space, const struct unwinder *at)
{
    return address_space_code_at(space, at->registers[REGISTER_PC] - !at->interrupted);
}

static const struct point *point_of(struct stacks *stacks, struct address_space *space,
                                    const struct unwinder *at)
{
    // A return address may already belong to the next line, or the next function.
    uint64_t address = at->registers[REGISTER_PC] - !at->interrupted;
    const struct mapping *code = code_of(space, at);
    // Some JITs map their code from a memfd.
    if (!code || (!code->module->highest && strstr(code->module->path, "memfd:")))
        return jit_point(stacks, space, address);
    return module_point(stacks, code->module, address - code->bias);
}

// Without a table any step is a guess, so one out of known code must land in known code.
static bool guess_caller(const struct address_space *space, struct unwinder *unwinder)
{
    const struct mapping *code = code_of(space, unwinder);
    struct unwinder leaf = *unwinder, framed = *unwinder;
    // Such as clone(), whose table stops short of the system call.
    bool is_bare_call = code && code->module->eh_frame && unwinder->interrupted;
    if (is_bare_call && unwind_leaf(&leaf) && code_of(space, &leaf))
        *unwinder = leaf;
    else if (unwind_by_frame_pointer(&framed) && (!code || code_of(space, &framed)))
        *unwinder = framed;
    else
        return false;
    return true;
}

static bool find_caller(const struct address_space *space, const struct point *point,
                        struct unwinder *unwinder)
{
#ifdef __x86_64__
    if (point->is_go)
        return unwind_by_frame_size(unwinder, point->frame_size);
#endif
    return point->rules ? unwind_by_table(unwinder, point->rules) : guess_caller(space, unwinder);
}

// Where a runtime has switched stacks, its tables lead to a word that is no return address.
static bool could_be_code(const struct unwinder *at)
{
    uint64_t address = at->registers[REGISTER_PC];
    return address >= LOWEST_CODE && address >> USER_ADDRESS_BITS == 0 &&
           address - at->stack.address >= at->stack.size;
}

struct memo_step {
    uint64_t hash;
    uint32_t next;
};

static void teach(struct stacks *stacks, const struct memo_step *steps, size_t count)
{
    while (count--)
        __atomic_store_n(&stacks->memo[memo_index(steps[count].hash)],
                         steps[count].hash >> 32 << 32 | steps[count].next, __ATOMIC_RELAXED);
}

uint32_t stacks_unwind(struct stacks *stacks, struct address_space *space, const __u64 *registers,
                       struct stack_copy copy, uint64_t memo_seed)
{
    struct unwinder unwinder = {.stack = copy, .interrupted = true};
    memcpy(unwinder.registers, registers, sizeof(unwinder.registers));
    const struct point *points[MAX_FRAMES];
    struct memo_step steps[MAX_FRAMES + 1];
    size_t depth = 0, taught = 0;
#ifdef __aarch64__
    uint64_t link = registers[REGISTER_LR];
#else
    uint64_t link = 0;
#endif
    uint64_t sp = registers[REGISTER_SP];
    uint64_t hash = memo_root(memo_seed, registers[REGISTER_PC], sp, link);
    bool remember = memo_seed;
    while (depth < MAX_FRAMES) {
        const struct point *point = points[depth++] = point_of(stacks, space, &unwinder);
        if (point->polls_task || !find_caller(space, point, &unwinder) ||
            !(code_of(space, &unwinder) || could_be_code(&unwinder)))
            break;
        if (unwinder.slot >= sp) {
            steps[taught++] = (struct memo_step){hash, unwinder.slot - sp};
            hash = hash_mix(hash, unwinder.raw);
        } else if (depth > 1 || unwinder.raw != link) {
            remember = false; // the kernel side could not check this frame
        }
    }

    uint32_t stack = 0;
    enum cause purpose = CAUSE_FUTEX;
    enum lock_style style = STYLE_UNKNOWN;
    bool parks_for_a_lock = false, is_idle = false;
    for (size_t i = depth; i--;) {
        stack = writer_stack(stacks->writer, stack, points[i]->id);
        is_idle |= points[i]->is_idling;
        // The innermost meaning counts, but a lock built on parking is still a lock.
        enum cause inner = i < PURPOSE_DEPTH ? points[i]->futex_purpose : CAUSE_FUTEX;
        if (inner != CAUSE_FUTEX && !(parks_for_a_lock && inner == CAUSE_CONDITION))
            purpose = inner;
        parks_for_a_lock = i < PURPOSE_DEPTH && (parks_for_a_lock || points[i]->is_parking_lock);
        style = i < PURPOSE_DEPTH ? MAX(style, points[i]->lock_style) : style;
    }
    if (purpose != CAUSE_FUTEX)
        id_map_put_number(stacks->purposes, stack, id_pair(style, purpose));
    if (is_idle)
        id_map_put_number(stacks->idle, stack, true);
    steps[taught++] = (struct memo_step){hash, MEMO_LEAF | stack};
    if (remember)
        teach(stacks, steps, taught);
    return stack;
}

uint32_t stacks_add_kernel(struct stacks *stacks, uint32_t stack, const __u64 *addresses)
{
    if (!addresses)
        return writer_stack(stacks->writer, stack, stacks->in_kernel);
    for (size_t i = MAX_KERNEL_FRAMES; i--;) {
        if (!addresses[i])
            continue;
        uint32_t id = id_map_number(stacks->kernel_points, addresses[i] - 1);
        if (!id) {
            // The address itself stays out of the trace: it would reveal the kernel's layout.
            id = writer_address(stacks->writer, stacks->kernel_module, 0);
            id_map_put_number(stacks->kernel_points, addresses[i] - 1, id);
        }
        stack = writer_stack(stacks->writer, stack, id);
    }
    return stack;
}

enum cause stacks_futex_purpose(struct stacks *stacks, uint32_t stack)
{
    return (uint32_t)id_map_number(stacks->purposes, stack) ?: CAUSE_FUTEX;
}

enum lock_style stacks_lock_style(struct stacks *stacks, uint32_t stack)
{
    return id_map_number(stacks->purposes, stack) >> 32;
}

uint32_t stacks_of_caller(struct stacks *stacks, struct address_space *space, uint64_t address)
{
    const struct mapping *code = address_space_code_at(space, address - 1);
    if (!code)
        return 0;
    return writer_stack(stacks->writer, 0,
                        module_point(stacks, code->module, address - 1 - code->bias)->id);
}

bool stacks_is_idle(struct stacks *stacks, uint32_t stack)
{
    return id_map_number(stacks->idle, stack);
}

static char *source_path(const struct source_frame *source)
{
    return source->file && source->folder && g_path_is_absolute(source->folder)
               ? g_canonicalize_filename(source->file, source->folder)
               : g_strdup(source->file);
}

static void name_from_source(struct stacks *stacks, struct module *module,
                             struct source_lines *lines, uint64_t address, uint32_t id)
{
    g_autoptr(GArray) sources = source_lines_at(lines, address);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree struct frame *frames = g_new(struct frame, sources->len);
    for (size_t i = 0; i < sources->len; i++) {
        const struct source_frame *source = &g_array_index(sources, struct source_frame, i);
        bool inlined = i + 1 < sources->len;
        char *name = inlined ? NULL : symbol_name(module, address);
        if (!name && source->function)
            name = readable_name(source->function);
        char *file = source_path(source);
        g_ptr_array_add(names, name);
        g_ptr_array_add(names, file);
        frames[i] = (struct frame){name, file, source->line, inlined,
                                   is_library_frame(module->path, name, source->file)};
    }
    if (sources->len)
        writer_frames(stacks->writer, id, frames, sources->len);
}

struct line_search {
    bool (*should_stop)(void *data);
    void *data;
    int64_t done, total; // points
};

static bool goes_on(const struct line_search *search)
{
    progress_at(search->done, search->total);
    return !search->should_stop(search->data);
}

static gboolean needs_source(void *address G_GNUC_UNUSED, void *point, void *unused G_GNUC_UNUSED)
{
    return !((struct point *)point)->is_go;
}

static bool add_lines_of(struct stacks *stacks, struct module *module, struct line_search *search)
{
    if (!goes_on(search))
        return false;
    if (!g_hash_table_find(module->points, needs_source, NULL) || !module_dwarf(module)) {
        search->done += g_hash_table_size(module->points);
        return true;
    }
    struct source_lines *lines = source_lines_new(module);
    bool going = true;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, module->points);
    for (void *address, *point;
         g_hash_table_iter_next(&iterator, &address, &point) && (going = goes_on(search));
         search->done++)
        if (needs_source(address, point, NULL))
            name_from_source(stacks, module, lines, GPOINTER_TO_SIZE(address),
                             ((struct point *)point)->id);
    source_lines_free(lines);
    return going;
}

bool stacks_add_lines(struct stacks *stacks, bool (*should_stop)(void *data), void *data)
{
    PHASE("looking up source lines");
    struct module **modules = (struct module **)stacks->modules->all->pdata;
    size_t count = stacks->modules->all->len;
    struct line_search search = {.should_stop = should_stop, .data = data};
    for (size_t i = 0; i < count; i++)
        search.total += modules[i]->points ? g_hash_table_size(modules[i]->points) : 0;
    for (size_t i = 0; i < count; i++)
        if (modules[i]->points && !add_lines_of(stacks, modules[i], &search))
            return false;
    return true;
}

// The frames of the tracing itself, and those that every system call has.
static bool is_plumbing(const char *name)
{
    return g_regex_match_simple(
        "^(_*bpf_|__traceiter_|trace_|__schedule$|entry_SYSCALL|do_syscall_64|"
        "x64_sys_call|el0|do_el0|invoke_syscall)",
        name, 0, 0);
}

static void name_listed(struct stacks *stacks, GHashTable *points, int file, bool in_kernel)
{
    g_autoptr(GArray) wanted = g_array_new(false, false, sizeof(struct wanted_name));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, points);
    for (void *address, *point; g_hash_table_iter_next(&iterator, &address, &point);) {
        struct wanted_name entry = {.address = GPOINTER_TO_SIZE(address)};
        entry.id = in_kernel ? GPOINTER_TO_SIZE(point) : ((struct point *)point)->id;
        g_array_append_val(wanted, entry);
    }
    (in_kernel ? find_kernel_names : find_perf_map_names)(file, wanted);
    for (size_t i = 0; i < wanted->len; i++) {
        const struct wanted_name *entry = &g_array_index(wanted, struct wanted_name, i);
        if (entry->name && !(in_kernel && is_plumbing(entry->name)))
            writer_frames(stacks->writer, entry->id,
                          &(struct frame){entry->name, .library = in_kernel}, 1);
        g_free(entry->name);
    }
}

// Whose the process was is no longer known, and anybody can write in /tmp.
static bool is_own_or_roots(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && status.st_nlink == 1 &&
           (!status.st_uid || status.st_uid == geteuid());
}

// A map written after its first frame was seen. One older than the process is a namesake's.
static int open_late_perf_map(struct stacks *stacks, const struct address_space *space)
{
    int file = broker_open_process(stacks->modules->broker, space->pid, PROCESS_PERF_MAP);
    if (file >= 0 || !space->born_wall_ns)
        return file;
    g_autofree char *path = g_strdup_printf("/tmp/perf-%d.map", space->pid);
    struct file_identity identity;
    file = open_regular(path, false);
    if (file >= 0 && !(is_own_or_roots(file) && identity_of(file, &identity) &&
                       identity.mtime_ns >= (uint64_t)space->born_wall_ns)) {
        close(file);
        return -1;
    }
    return file;
}

void stacks_name_listed(struct stacks *stacks)
{
    for (size_t i = 0; i < stacks->jit_spaces->len; i++) {
        struct address_space *space = stacks->jit_spaces->pdata[i];
        int file = space->perf_map >= 0 ? space->perf_map : open_late_perf_map(stacks, space);
        space->perf_map = -1;
        if (file >= 0)
            name_listed(stacks, space->jit_points, file, false);
    }
    if (stacks->kernel_symbols >= 0 && g_hash_table_size(stacks->kernel_points)) {
        name_listed(stacks, stacks->kernel_points, stacks->kernel_symbols, true);
        stacks->kernel_symbols = -1;
    }
}
