// CPython's asyncio, as told by a module that is loaded into the program at launch.
#include <inttypes.h>
#include <string.h>

#include "collector/asyncio_modules.h"
#include "collector/runtimes/adapter.h"
#include "collector/runtimes/asyncio_frames.h"
#include "collector/runtimes/asyncio_marks.h"
#include "store/id_map.h"

enum { MAX_TEXT = 1024, KEPT_READS = 4096, MAX_REMEMBERED = 1 << 20 };

// A system call that reads; or one that polls, after which no earlier read explains a wakeup.
struct loop_call {
    int64_t ts;
    bool reads;
    int64_t claimed_until; // it has been given to a task
};

struct python_thread {
    GString *text;
    GHashTable *stacks; // the module's number -> stack
    GArray *calls;      // struct loop_call, oldest first
};

struct python_task {
    uint32_t actor;
    enum wait_kind wait;
    int64_t ran, suspended; // when it last did
    GArray *children;       // actors whose results it is about to take
};

struct python {
    bool uses_asyncio, observed;
    struct python_frames *frames;
    GHashTable *threads;    // actor -> struct python_thread
    GHashTable *thread_ids; // the module's key -> actor
    GHashTable *tasks;      // key -> struct python_task
    GHashTable *ended;      // key -> the actor that last had it
};

// One mark, with all that is needed to act on it.
struct reading {
    struct python *python;
    struct python_thread *thread;
    struct tasks *tasks;
    struct mark mark;
    struct moment at;
};

static char **prepare_launch(struct host *host, char **environment)
{
    g_autofree char *code =
        g_strconcat(embedded_asyncio_thread_py, embedded_asyncio_hooks_py, NULL);
    const char *folder = host_publish(host, "whywait_asyncio.py", code, strlen(code));
    if (!folder)
        return environment;
    g_autofree char *observer = g_build_filename(folder, "whywait_asyncio.py", NULL);
    g_autoptr(GString) startup = g_string_new(embedded_asyncio_startup_py);
    g_string_replace(startup, "@OBSERVER@", observer, 1);
    folder = host_publish(host, "sitecustomize.py", startup->str, startup->len);
    if (!folder)
        return environment;
    // An empty entry would mean the working folder.
    const char *others = g_environ_getenv(environment, "PYTHONPATH");
    g_autofree char *path = g_strjoin(":", folder, others && *others ? others : NULL, NULL);
    return g_environ_setenv(environment, "PYTHONPATH", path, true);
}

static void free_thread(void *data)
{
    struct python_thread *thread = data;
    g_string_free(thread->text, true);
    g_hash_table_unref(thread->stacks);
    g_array_unref(thread->calls);
    g_free(thread);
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
        struct python python = {.threads = id_map_new(free_thread),
                                .thread_ids = id_map_new(NULL),
                                .tasks = id_map_new(free_task),
                                .ended = id_map_new(NULL)};
        *state = g_memdup2(&python, sizeof(python));
    }
    return *state;
}

static struct python_thread *thread_of(struct python *python, uint32_t actor)
{
    struct python_thread *thread = id_map_get(python->threads, actor);
    if (!thread) {
        thread = g_new0(struct python_thread, 1);
        thread->text = g_string_new("");
        thread->stacks = id_map_new(NULL);
        thread->calls = g_array_new(false, false, sizeof(struct loop_call));
        id_map_put(python->threads, actor, thread);
    }
    return thread;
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

static void define_frame(const struct reading *reading)
{
    const struct mark *mark = &reading->mark;
    struct python_thread *thread = reading->thread;
    g_auto(GStrv) parts = g_strsplit(thread->text->str, "\n", 2);
    uint32_t caller = id_map_number(thread->stacks, mark->key), stack = 0;
    if (parts[0] && (caller || !mark->key))
        stack = tasks_stack(reading->tasks, caller,
                            &(struct frame){.function = parts[0],
                                            .file = parts[1],
                                            .line = (int)mark->value,
                                            .library = mark->how});
    id_map_put_number(thread->stacks, mark->number, stack);
}

static void add_task(const struct reading *reading)
{
    uint64_t key = reading->mark.key;
    const char *name = reading->thread->text->len ? reading->thread->text->str : "task";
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
    };
    const struct mark *mark = &reading->mark;
    task->wait = mark->how < WAIT_KIND_COUNT ? mark->how : FOR_FUTURE;
    task->suspended = reading->at.ts;
    struct awaited awaited = {.cause = kinds[task->wait].cause};
    const char *type = kinds[task->wait].resource;
    if (type) {
        char name[64];
        g_snprintf(name, sizeof(name), "asyncio.%s 0x%" PRIx64, type, mark->value);
        // An address may be reused by an object of another type.
        awaited.resource =
            tasks_resource(reading->tasks, mark->value ^ (uint64_t)*type << 56, name);
    }
    task_suspend(reading->tasks, reading->at, task->actor, awaited,
                 id_map_number(reading->thread->stacks, mark->number));
}

static struct loop_call *read_between(const struct python_thread *thread, int64_t from, int64_t to)
{
    for (unsigned i = thread->calls->len; i--;) {
        struct loop_call *call = &g_array_index(thread->calls, struct loop_call, i);
        if (call->ts < to)
            return call->reads && call->ts > from ? call : NULL;
    }
    return NULL;
}

// A transport reads outside any task. That read is counted as a step of the task that it wakes,
// which ties the task to the sender.
static void wake_by_io(const struct reading *reading, struct python_task *task,
                       struct awaited awaited)
{
    struct tasks *tasks = reading->tasks;
    struct moment at = reading->at;
    int64_t began = MAX(tasks_time(tasks, reading->mark.value), task->suspended + 1);
    struct loop_call *read = read_between(reading->thread, began, at.ts);
    if (read && read->claimed_until) {
        at.ts = read->claimed_until - 1;
        task_wake(tasks, at, task->actor, CONTEXT_THREAD, awaited, 0);
    } else if (read) {
        struct moment start = {read->ts - 1, at.thread, 0, at.cpu};
        read->claimed_until = at.ts;
        task_wake(tasks, start, task->actor, CONTEXT_DRIVER, (struct awaited){0}, 0);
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
        if (reading->thread->text->len)
            task_rename(reading->tasks, task->actor, reading->thread->text->str);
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

static void on_mark(const struct reading *reading)
{
    const struct mark *mark = &reading->mark;
    struct python *python = reading->python;
    struct python_task *task = id_map_get(python->tasks, mark->key);
    if (mark->kind == MARK_HELLO) {
        python->observed = true;
        python->frames =
            python->frames ?: python_frames_new(mark->how, mark->value, reading->thread->text->str);
        id_map_put_number(python->thread_ids, mark->key, reading->at.thread);
    } else if (mark->kind == MARK_FRAME) {
        define_frame(reading);
    } else if (mark->kind == MARK_SPAWN || mark->kind == MARK_ADOPT) {
        add_task(reading);
    } else if (mark->kind == MARK_JOIN) {
        task_join(reading->tasks, reading->at, id_map_number(python->ended, mark->key), true);
    } else if (task) {
        on_task_mark(reading, task);
    }
}

static void add_text(GString *text, const char *mark)
{
    const char *piece = mark + MARK_TEXT_OFFSET;
    if (mark[offsetof(struct mark, how)])
        g_string_truncate(text, 0);
    if (text->len < MAX_TEXT)
        g_string_append_len(text, piece,
                            (gssize)strnlen(piece, sizeof(struct mark) - MARK_TEXT_OFFSET));
}

static void read_marks(struct reading *reading, const char *bytes, size_t size)
{
    int64_t collected = reading->at.ts;
    for (; size >= sizeof(struct mark); bytes += sizeof(struct mark), size -= sizeof(struct mark)) {
        memcpy(&reading->mark, bytes, sizeof(struct mark));
        if (reading->mark.kind == MARK_TEXT) {
            add_text(reading->thread->text, bytes);
            continue;
        }
        reading->at.ts = MIN(tasks_time(reading->tasks, reading->mark.ts), collected);
        on_mark(reading);
        g_string_truncate(reading->thread->text, 0);
    }
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *record, size_t size)
{
    // A module left over from an earlier capture would not say again what its numbers mean.
    if (process->attached)
        return;
    struct python *python = python_of(state);
    struct python_thread *thread = thread_of(python, at.thread);
    if (record->cookie == COOKIE_MARKS) {
        struct reading reading = {python, thread, process->tasks, .at = at};
        read_marks(&reading, (const char *)(record + 1), size - sizeof(*record));
        return;
    }
    if (record->cookie == COOKIE_FRAMES) {
        size_t count = (size - sizeof(*record)) / sizeof(struct listed_frame);
        const struct listed_frame *listed = ((const struct frames_record *)record)->frames;
        if (python->frames)
            host_show_stack(host,
                            python_frames_stack(python->frames, host, process, listed, count));
        return;
    }
    struct loop_call call = {.ts = at.ts, .reads = record->cookie == COOKIE_READS};
    if (thread->calls->len == 2 * KEPT_READS)
        g_array_remove_range(thread->calls, 0, KEPT_READS);
    g_array_append_val(thread->calls, call);
}

static void free_state(struct host *host, void *state)
{
    struct python *python = state;
    if (python->uses_asyncio && !python->observed)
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
