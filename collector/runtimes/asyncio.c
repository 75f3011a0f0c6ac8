// CPython's asyncio, as told by a module that is loaded into the program at launch.
#include <inttypes.h>
#include <string.h>

#include "collector/asyncio_modules.h"
#include "collector/runtimes/adapter.h"
#include "collector/runtimes/asyncio_frames.h"
#include "collector/runtimes/asyncio_marks.h"
#include "collector/runtimes/marks.h"
#include "store/id_map.h"

enum { MAX_REMEMBERED = 1 << 20 };

struct python_task {
    uint32_t actor;
    enum wait_kind wait;
    int64_t ran, suspended; // when it last did
    GArray *children;       // actors whose results it is about to take
};

struct python {
    bool uses_asyncio, observed, lacks_extension;
    struct python_frames *frames;
    GHashTable *threads;    // actor -> struct marks
    GHashTable *thread_ids; // the module's key -> actor
    GHashTable *tasks;      // key -> struct python_task
    GHashTable *ended;      // key -> the actor that last had it
};

// One mark, with all that is needed to act on it.
struct reading {
    struct python *python;
    struct marks *marks;
    struct tasks *tasks;
    struct mark mark;
    const char *text;
    struct moment at;
};

// Publishes a file, and puts its path in place of a word in the start-up module.
static bool publish_for(GString *startup, const char *word, struct host *host, const char *name,
                        const char *contents, size_t size)
{
    const char *folder = host_publish(host, name, contents, size);
    g_autofree char *path = g_build_filename(folder ?: "/dev/null", name, NULL);
    g_string_replace(startup, word, path, 1);
    return folder;
}

static char **prepare_launch(struct host *host, char **environment)
{
    g_autoptr(GString) startup = g_string_new(embedded_asyncio_startup_py);
    if (!publish_for(startup, "@OBSERVER@", host, "whywait_asyncio.py", embedded_asyncio_hooks_py,
                     embedded_asyncio_hooks_py_size))
        return environment;
    // Without it, the observer still tells of a program that uses asyncio.
    publish_for(startup, "@EXTENSION@", host, "whywait_asyncio.so", embedded_whywait_asyncio_so,
                embedded_whywait_asyncio_so_size);
    const char *folder = host_publish(host, "sitecustomize.py", startup->str, startup->len);
    if (!folder)
        return environment;
    // An empty entry would mean the working folder.
    const char *others = g_environ_getenv(environment, "PYTHONPATH");
    g_autofree char *path = g_strjoin(":", folder, others && *others ? others : NULL, NULL);
    return g_environ_setenv(environment, "PYTHONPATH", path, true);
}

static void free_task(void *data)
{
    struct python_task *task = data;
    g_clear_pointer(&task->children, g_array_unref);
    g_free(task);
}

static struct python *python_of(void **state)
{
    if (!*state) {
        struct python python = {.threads = id_map_new((GDestroyNotify)marks_free),
                                .thread_ids = id_map_new(NULL),
                                .tasks = id_map_new(free_task),
                                .ended = id_map_new(NULL)};
        *state = g_memdup2(&python, sizeof(python));
    }
    return *state;
}

static struct marks *marks_of(struct python *python, uint32_t thread)
{
    struct marks *marks = id_map_get(python->threads, thread);
    if (!marks)
        id_map_put(python->threads, thread, marks = marks_new());
    return marks;
}

static void code_mapped(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias)
{
    (void)bias;
    if (!strstr(module->path, "/_asyncio.cpython-"))
        return;
    if (process->attached)
        host_warn(host, "asyncio's tasks can only be seen in a program that whywait launches, so "
                        "its threads are shown instead");
    else
        python_of(state)->uses_asyncio = true;
}

static void add_task(const struct reading *reading)
{
    uint64_t key = reading->mark.key;
    const char *name = *reading->text ? reading->text : "task";
    struct python_task *task = g_new0(struct python_task, 1);
    task->actor = reading->mark.kind == MARK_SPAWN
                      ? task_spawn(reading->tasks, reading->at, key, name)
                      : task_discover(reading->tasks, key, name);
    id_map_put(reading->python->tasks, key, task);
}

static void run(const struct reading *reading, struct python_task *task)
{
    struct moment at = reading->at;
    task->ran = at.ts;
    task_run(reading->tasks, at, task->actor);
    g_autoptr(GArray) children = g_steal_pointer(&task->children);
    for (unsigned i = 0; children && i < children->len; i++)
        task_join(reading->tasks, at, g_array_index(children, uint32_t, i), false);
}

static uint32_t resource_at(struct tasks *tasks, const char *type, uint64_t address)
{
    // An address may be reused by an object of another type.
    uint64_t key = address ^ (uint64_t)*type << 56;
    uint32_t known = tasks_known_resource(tasks, key);
    if (known)
        return known;
    char name[64];
    g_snprintf(name, sizeof(name), "asyncio.%s 0x%" PRIx64, type, address);
    return tasks_resource(tasks, key, name);
}

static uint32_t connection_to(struct tasks *tasks, const char *address)
{
    g_autofree char *name = g_strconcat("a connection to ", address, NULL);
    uint64_t hash = 0;
    for (const char *letter = address; *letter; letter++)
        hash = (hash ^ (uint8_t)*letter) * UINT64_C(0x100000001b3);
    return tasks_resource(tasks, hash | UINT64_C(1) << 63, name);
}

static void suspend(const struct reading *reading, struct python_task *task)
{
    static const struct {
        enum cause cause;
        const char *resource;
    } kinds[WAIT_KIND_COUNT] = {
        [FOR_FUTURE] = {CAUSE_FUTURE, NULL},      [FOR_TURN] = {CAUSE_QUEUE, NULL},
        [FOR_SLEEP] = {CAUSE_TIMER, NULL},        [FOR_CHILD] = {CAUSE_JOIN, NULL},
        [FOR_LOCK] = {CAUSE_LOCK, "Lock"},        [FOR_SEMAPHORE] = {CAUSE_LOCK, "Semaphore"},
        [FOR_ITEM] = {CAUSE_CONDITION, "Queue"},  [FOR_ROOM] = {CAUSE_CONDITION, "Queue"},
        [FOR_EVENT] = {CAUSE_CONDITION, "Event"}, [FOR_CONDITION] = {CAUSE_CONDITION, "Condition"},
        [FOR_DRAINING] = {CAUSE_FUTURE, NULL},    [FOR_CONNECTION] = {CAUSE_SOCKET, NULL},
    };
    const struct mark *mark = &reading->mark;
    task->wait = mark->how < WAIT_KIND_COUNT ? mark->how : FOR_FUTURE;
    task->suspended = reading->at.ts;
    struct awaited awaited = {.cause = kinds[task->wait].cause};
    const char *type = kinds[task->wait].resource;
    if (type)
        awaited.resource = resource_at(reading->tasks, type, mark->value);
    if (task->wait == FOR_CONNECTION)
        awaited.resource = connection_to(reading->tasks, reading->text);
    task_suspend(reading->tasks, reading->at, task->actor, awaited,
                 marks_stack(reading->marks, mark->number));
}

// A transport reads and writes outside any task. That call is counted as a step of the task that it
// wakes, which ties the task to the sender, or to the reader that made room.
static void wake_by_io(const struct reading *reading, struct python_task *task,
                       struct awaited awaited)
{
    struct tasks *tasks = reading->tasks;
    struct moment at = reading->at;
    int64_t began = MAX(tasks_time(tasks, reading->mark.value), task->suspended + 1);
    struct loop_call *call =
        task->wait == FOR_DRAINING ? NULL : marks_read_between(reading->marks, began, at.ts);
    if (!call && task->wait != FOR_CHILD)
        call = marks_write_between(reading->marks, began, at.ts);
    if (task->wait == FOR_CONNECTION) {
        task_wake(tasks, at, task->actor, CONTEXT_DRIVER, awaited, 0);
    } else if (call && call->claimed_until) {
        at.ts = call->claimed_until - 1;
        task_wake(tasks, at, task->actor, CONTEXT_THREAD, awaited, 0);
    } else if (call) {
        struct moment start = {call->ts - 1, at.thread, 0, at.cpu};
        call->claimed_until = at.ts;
        enum cause cause = call->cookie == COOKIE_WRITES ? CAUSE_POLL : CAUSE_NONE;
        task_wake(tasks, start, task->actor, CONTEXT_DRIVER, (struct awaited){.cause = cause}, 0);
        task_run(tasks, start, task->actor);
        task_suspend(tasks, at, task->actor, (struct awaited){.cause = CAUSE_QUEUE}, 0);
    } else if (task->wait == FOR_CHILD) {
        // The loop's own wait shows which process ended.
        task_wake(tasks, at, task->actor, CONTEXT_THREAD, awaited, 0);
    } else {
        awaited.cause = awaited.cause ?: CAUSE_POLL;
        task_wake(tasks, at, task->actor, CONTEXT_DRIVER, awaited, 0);
    }
}

static void wake(const struct reading *reading, struct python_task *task)
{
    const struct mark *mark = &reading->mark;
    struct tasks *tasks = reading->tasks;
    struct moment at = reading->at;
    enum wake_kind kind = mark->how & ~BY_CANCELLING;
    // Whoever cancels a wait held nothing that the task wanted.
    struct awaited awaited = {.for_room = task->wait == FOR_ROOM && !(mark->how & BY_CANCELLING)};
    if (mark->how & BY_CANCELLING && kind != BY_TIMER)
        awaited = (struct awaited){CAUSE_FUTURE, tasks_resource(tasks, 0, "cancellation"), false};
    // A cause that came before this wait left the task nothing to wait for but its turn.
    if (at.ts <= task->ran || (at.ts <= task->suspended && kind != BY_THREAD)) {
        at.ts = task->suspended + 1;
        task_wake(tasks, at, task->actor, CONTEXT_NONE, awaited, 0);
    } else if (kind == BY_TIMER) {
        task_wake(tasks, at, task->actor, CONTEXT_TIMER, awaited, tasks_time(tasks, mark->value));
    } else if (kind == BY_IO) {
        wake_by_io(reading, task, awaited);
    } else {
        at.thread = id_map_number(reading->python->thread_ids, mark->value);
        task_wake(tasks, at, task->actor, at.thread ? CONTEXT_THREAD : CONTEXT_NONE, awaited, 0);
    }
}

static void end(const struct reading *reading, const struct python_task *task)
{
    struct python *python = reading->python;
    if (g_hash_table_size(python->ended) == MAX_REMEMBERED)
        g_hash_table_remove_all(python->ended);
    id_map_put_number(python->ended, reading->mark.key, task->actor);
    task_end(reading->tasks, reading->at, reading->mark.key);
    id_map_remove(python->tasks, reading->mark.key);
}

static void collect(const struct reading *reading, struct python_task *task)
{
    uint32_t child = id_map_number(reading->python->ended, reading->mark.value);
    if (!child || id_map_get(reading->python->tasks, reading->mark.value))
        return;
    task->children = task->children ?: g_array_new(false, false, sizeof(child));
    g_array_append_val(task->children, child);
}

static void on_task_mark(const struct reading *reading, struct python_task *task)
{
    switch (reading->mark.kind) {
    case MARK_NAME:
        if (*reading->text)
            task_rename(reading->tasks, task->actor, reading->text);
        break;
    case MARK_RUN:
        run(reading, task);
        break;
    case MARK_SUSPEND:
        suspend(reading, task);
        break;
    case MARK_WAKE:
        wake(reading, task);
        break;
    case MARK_END:
        end(reading, task);
        break;
    case MARK_COLLECT:
        collect(reading, task);
        break;
    default:
        break;
    }
}

static void on_mark(const struct mark *mark, const char *text, struct moment at, void *data)
{
    struct reading *reading = data;
    reading->mark = *mark;
    reading->text = text;
    reading->at = at;
    struct python *python = reading->python;
    struct python_task *task = id_map_get(python->tasks, mark->key);
    if (mark->kind == MARK_HELLO) {
        python->observed = true;
        python->frames = python->frames ?: python_frames_new(mark->how, mark->value, text);
        id_map_put_number(python->thread_ids, mark->key, reading->at.thread);
    } else if (mark->kind == MARK_UNOBSERVED) {
        python->lacks_extension = true;
    } else if (mark->kind == MARK_HOLD) {
        (mark->how ? task_acquire : task_release)(reading->tasks, at,
                                                  resource_at(reading->tasks, "Lock", mark->value));
    } else if (mark->kind == MARK_SPAWN || mark->kind == MARK_ADOPT) {
        add_task(reading);
    } else if (mark->kind == MARK_JOIN) {
        task_join(reading->tasks, reading->at, id_map_number(python->ended, mark->key), true);
    } else if (task) {
        on_task_mark(reading, task);
    }
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *record, size_t size)
{
    // A module left over from an earlier capture would not say again what its numbers mean.
    if (process->attached)
        return;
    struct python *python = python_of(state);
    if (record->cookie != COOKIE_FRAMES) {
        struct reading reading = {python, marks_of(python, at.thread), .tasks = process->tasks};
        marks_read(reading.marks, process->tasks, at, record, on_mark, &reading);
    } else if (python->frames) {
        size_t count = (size - sizeof(*record)) / sizeof(struct listed_frame);
        const struct listed_frame *listed = ((const struct frames_record *)record)->frames;
        host_show_stack(host, python_frames_stack(python->frames, host, process, listed, count));
    }
}

static void free_state(struct host *host, void *state)
{
    struct python *python = state;
    if (python->lacks_extension)
        host_warn(host, "asyncio's tasks can only be seen in a 64-bit Python that can load an "
                        "extension from /run or /tmp, so threads are shown instead");
    else if (python->uses_asyncio && !python->observed)
        host_warn(host, "asyncio's tasks can only be seen in CPython 3.11 to 3.14, run with "
                        "PYTHONPATH kept and without -E, -I or -S, so threads are shown instead");
    python_frames_free(python->frames);
    g_hash_table_unref(python->threads);
    g_hash_table_unref(python->thread_ids);
    g_hash_table_unref(python->tasks);
    g_hash_table_unref(python->ended);
    g_free(python);
}

const struct adapter asyncio_adapter = {.name = "asyncio",
                                        .prepare_launch = prepare_launch,
                                        .code_mapped = code_mapped,
                                        .record = on_record,
                                        .free_state = free_state};
