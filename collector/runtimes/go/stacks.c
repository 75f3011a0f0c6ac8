#include "collector/runtimes/go/stacks.h"

#include <string.h>

#include "store/id_map.h"

static unsigned trait_of(const char *function)
{
    static const struct {
        const char *function;
        enum go_trait trait;
    } known[] = {
        {"runtime.gcAssistAlloc", GO_IN_ASSIST},
        {"runtime.gcAssistAlloc1", GO_IN_ASSIST},
        {"runtime.gcWaitOnMark", GO_IN_COLLECTOR},
        {"runtime.gcStart", GO_IN_COLLECTOR},
        {"runtime.gcMarkDone", GO_IN_COLLECTOR},
        {"runtime.stopTheWorld", GO_IN_COLLECTOR},
        {"runtime.stopTheWorldGC", GO_IN_COLLECTOR},
        {"sync.(*Mutex).lockSlow", GO_IN_MUTEX},
        {"internal/sync.(*Mutex).lockSlow", GO_IN_MUTEX},
        {"sync.(*RWMutex).Lock", GO_IN_WRITE_LOCK},
        {"sync.(*RWMutex).RLock", GO_IN_READ_LOCK},
        {"internal/poll.(*fdMutex).rwlock", GO_IN_FILE_LOCK},
        {"sync.(*WaitGroup).Wait", GO_IN_GROUP},
        {"time.Sleep", GO_IN_SLEEP},
        {"runtime.netpollblock", GO_IN_POLL},
        {"internal/poll.(*pollDesc).waitWrite", GO_IN_WRITE},
        {"net.(*netFD).connect", GO_IN_CONNECT},
        {"runtime.chansend", GO_IN_SEND},
        {"runtime.chanrecv", GO_IN_RECEIVE},
        {"runtime.selectgo", GO_IN_SELECT},
        {"runtime.recv", GO_IN_TAKE},
        {"runtime.runOneTimer", GO_IN_TIMER},
        {"runtime.(*timer).unlockAndRun", GO_IN_TIMER},
        {"internal/poll.runtime_pollUnblock", GO_IN_CANCEL_POLL},
        {"internal/poll.runtime_pollSetDeadline", GO_IN_CANCEL_POLL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        if (strcmp(function, known[i].function) == 0)
            return known[i].trait;
    return 0;
}

// Beyond these lies another stack, which older versions leave a stale link to.
static bool leaves_goroutine(const char *function)
{
    return strcmp(function, "runtime.mcall") == 0 || strcmp(function, "runtime.morestack") == 0;
}

static GArray *frames_of(const struct go_table *table, const uint64_t *addresses, size_t count)
{
    GArray *frames = g_array_new(false, false, sizeof(struct frame));
    for (size_t i = 0; i < count; i++) {
        struct frame inlined[GO_MAX_INLINED];
        size_t found = go_frames(table, addresses[i] - 1, inlined);
        struct go_function function;
        // Go's own tracebacks leave out the compiler's wrappers too.
        bool is_wrapper = go_function_at(table, addresses[i] - 1, &function) && function.is_wrapper;
        g_array_append_vals(frames, inlined, found - is_wrapper);
        if (found && leaves_goroutine(inlined[found - 1].function))
            break;
    }
    return frames;
}

// A goroutine of the library's own, such as a connection's in net/http, is better known by where
// its own function is than by where the runtime parks it.
static void choose_site(GArray *frames)
{
    struct frame *outermost = NULL;
    for (size_t i = 0; i < frames->len; i++) {
        struct frame *frame = &g_array_index(frames, struct frame, i);
        if (!frame->library)
            return;
        if (!g_str_has_prefix(frame->function, "runtime."))
            outermost = frame;
    }
    if (outermost)
        outermost->library = false;
}

static struct go_stack *read_stack(const struct go_table *table, struct tasks *tasks,
                                   const uint64_t *addresses, size_t count)
{
    struct go_stack *stack = g_new0(struct go_stack, 1);
    g_autoptr(GArray) frames = frames_of(table, addresses, count);
    for (size_t i = frames->len; i--;) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);
        stack->traits = frame->library ? stack->traits | trait_of(frame->function) : 0;
    }
    choose_site(frames);
    for (size_t i = frames->len; i--;)
        stack->id = tasks_stack(tasks, stack->id, &g_array_index(frames, struct frame, i));
    return stack;
}

const struct go_stack *go_stack_of(struct go_program *program, struct tasks *tasks,
                                   const uint64_t *addresses, size_t count)
{
    uint64_t key = count;
    for (size_t i = 0; i < count; i++)
        key = hash_mix(key, addresses[i]);
    struct go_stack *stack = id_map_get(program->stacks, key);
    if (!stack) {
        stack = read_stack(program->table, tasks, addresses, count);
        id_map_put(program->stacks, key, stack);
    }
    return stack;
}

bool go_is_idling(const char *function)
{
    static const char *const idling[] = {"runtime.schedule",       "runtime.stopm",
                                         "runtime.stoplockedm",    "runtime.sysmon",
                                         "runtime.templateThread", NULL};
    return g_strv_contains(idling, function);
}
