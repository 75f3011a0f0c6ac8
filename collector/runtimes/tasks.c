#include "collector/runtimes/task_table.h"
#include "store/id_map.h"

struct tasks {
    struct task_sink *sink;
    uint32_t pid;
    const char *runtime;
    GHashTable *actors;    // key -> task
    GHashTable *resources; // key -> resource
    GHashTable *requests;  // key -> request
    GHashTable *polling;   // thread -> the task that it is polling
    GHashTable *outer;     // task -> the task whose poll its own is inside
    bool task_exited;      // the process
};

void task_sink_init(struct task_sink *sink, struct writer *writer, const uint64_t *start_ns)
{
    *sink =
        (struct task_sink){.writer = writer,
                           .start_ns = start_ns,
                           .frames = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

void task_sink_clear(struct task_sink *sink)
{
    g_clear_pointer(&sink->frames, g_hash_table_unref);
}

struct tasks *tasks_new(struct task_sink *sink, uint32_t pid, const char *runtime)
{
    struct tasks *tasks = g_new(struct tasks, 1);
    *tasks = (struct tasks){sink,
                            pid,
                            runtime,
                            id_map_new(NULL),
                            id_map_new(NULL),
                            id_map_new(NULL),
                            id_map_new(NULL),
                            id_map_new(NULL),
                            false};
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    if (!tasks)
        return;
    g_hash_table_unref(tasks->actors);
    g_hash_table_unref(tasks->resources);
    g_hash_table_unref(tasks->requests);
    g_hash_table_unref(tasks->polling);
    g_hash_table_unref(tasks->outer);
    g_free(tasks);
}

int64_t tasks_time(const struct tasks *tasks, uint64_t monotonic_ns)
{
    // The process chooses this number, and the trace's times have 58 bits.
    const uint64_t latest = UINT64_C(1) << 56;
    uint64_t start = *tasks->sink->start_ns;
    return monotonic_ns > start ? (int64_t)MIN(monotonic_ns - start, latest) : 0;
}

static void emit(struct tasks *tasks, struct moment at, struct event event)
{
    event.ts = at.ts;
    event.cpu = at.cpu;
    if (event.actor)
        writer_event(tasks->sink->writer, &event);
}

uint32_t task_find(struct tasks *tasks, uint64_t key)
{
    return id_map_number(tasks->actors, key);
}

uint32_t tasks_polled_by(struct tasks *tasks, uint32_t thread)
{
    return id_map_number(tasks->polling, thread);
}

static uint32_t add_task(struct tasks *tasks, uint64_t key, const char *name, uint32_t parent)
{
    uint32_t task = writer_actor(
        tasks->sink->writer,
        &(struct actor_description){name, tasks->runtime, tasks->pid, 0, parent, ROLE_TRACED});
    id_map_put_number(tasks->actors, key, task);
    return task;
}

uint32_t task_spawn(struct tasks *tasks, struct moment at, uint64_t key, const char *name)
{
    task_end(tasks, at, key); // one whose end was not seen
    return task_spawn_of(tasks, at, key, name, tasks_polled_by(tasks, at.thread) ?: at.thread);
}

uint32_t task_spawn_of(struct tasks *tasks, struct moment at, uint64_t key, const char *name,
                       uint32_t parent)
{
    uint32_t task = add_task(tasks, key, name, parent);
    emit(tasks, at,
         (struct event){.kind = EVENT_SPAWN,
                        .actor = task,
                        .other = at.thread,
                        .stack = at.stack,
                        .flags = EVENT_TASK});
    return task;
}

uint32_t task_discover(struct tasks *tasks, uint64_t key, const char *name)
{
    return add_task(tasks, key, name, 0);
}

void task_rename(struct tasks *tasks, uint32_t task, const char *name)
{
    writer_set_name(tasks->sink->writer, task, name);
}

void task_set_parent(struct tasks *tasks, uint32_t task, uint32_t parent)
{
    writer_set_parent(tasks->sink->writer, task, parent);
}

void task_run(struct tasks *tasks, struct moment at, uint32_t task)
{
    uint32_t outer = id_map_number(tasks->polling, at.thread);
    if (outer && outer != task)
        id_map_put_number(tasks->outer, task, outer);
    id_map_put_number(tasks->polling, at.thread, task);
    emit(tasks, at,
         (struct event){.kind = EVENT_RUN, .actor = task, .other = at.thread, .flags = EVENT_TASK});
}

static void end_poll(struct tasks *tasks, uint32_t thread, uint32_t task)
{
    uint32_t outer = id_map_number(tasks->outer, task);
    if (id_map_number(tasks->polling, thread) == task)
        id_map_put_number(tasks->polling, thread, outer);
    if (outer)
        id_map_remove(tasks->outer, task);
}

static void suspend(struct tasks *tasks, struct moment at, uint32_t task, struct awaited awaited,
                    uint32_t stack, uint32_t flags)
{
    end_poll(tasks, at.thread, task);
    emit(tasks, at,
         (struct event){.kind = EVENT_SUSPEND,
                        .actor = task,
                        .cause = awaited.cause ?: CAUSE_FUTURE,
                        .resource = awaited.resource,
                        .stack = stack,
                        .flags = flags | EVENT_TASK | (awaited.for_room ? EVENT_FOR_ROOM : 0)});
}

void task_suspend(struct tasks *tasks, struct moment at, uint32_t task, struct awaited awaited,
                  uint32_t stack)
{
    suspend(tasks, at, task, awaited, stack, 0);
}

void task_suspend_again(struct tasks *tasks, struct moment at, uint32_t task, struct awaited lock,
                        uint32_t stack)
{
    suspend(tasks, at, task, lock, stack, EVENT_RETRY);
}

void task_found_waiting(struct tasks *tasks, int64_t ts, uint32_t task, struct awaited awaited,
                        uint32_t stack)
{
    suspend(tasks, (struct moment){.ts = ts}, task, awaited, stack, EVENT_SNAPSHOT);
}

void task_wake(struct tasks *tasks, struct moment at, uint32_t task, enum context context,
               struct awaited awaited, int64_t due)
{
    emit(tasks, at,
         (struct event){.kind = EVENT_WAKE,
                        .actor = task,
                        .context = context,
                        .other = context == CONTEXT_THREAD ? at.thread : 0,
                        .stack = context == CONTEXT_THREAD ? at.stack : 0,
                        .cause = awaited.cause,
                        .resource = awaited.resource,
                        .flags = awaited.for_room ? EVENT_FOR_ROOM : 0,
                        .value = due});
}

void task_wake_likely(struct tasks *tasks, struct moment at, uint32_t task)
{
    emit(tasks, at,
         (struct event){.kind = EVENT_WAKE,
                        .actor = task,
                        .context = CONTEXT_THREAD,
                        .other = at.thread,
                        .flags = EVENT_LIKELY});
}

void task_end(struct tasks *tasks, struct moment at, uint64_t key)
{
    uint32_t task = task_find(tasks, key);
    if (!task)
        return;
    end_poll(tasks, at.thread, task);
    emit(tasks, at, (struct event){.kind = EVENT_EXIT, .actor = task, .flags = EVENT_TASK});
    id_map_remove(tasks->actors, key);
}

void tasks_exit(struct tasks *tasks, struct moment at)
{
    uint32_t task = tasks_polled_by(tasks, at.thread);
    end_poll(tasks, at.thread, task);
    emit(tasks, at, (struct event){.kind = EVENT_EXIT, .actor = task, .flags = EVENT_TASK});
    at.ts++;
    task_join(tasks, at, task, true);
    tasks->task_exited |= task != 0;
}

void task_stands_for_process(struct tasks *tasks, uint32_t task)
{
    if (task && !tasks->task_exited)
        db_run(writer_db(tasks->sink->writer),
               "UPDATE capture SET value = ?1 WHERE key = 'ending_actor_id' AND"
               " (SELECT pid FROM _actors WHERE id = value) = ?2",
               DB_INT(task), DB_INT(tasks->pid));
}

void tasks_end_all(struct tasks *tasks, int64_t ts)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tasks->actors);
    for (void *task; g_hash_table_iter_next(&iterator, NULL, &task);
         g_hash_table_iter_remove(&iterator))
        emit(tasks, (struct moment){.ts = ts},
             (struct event){
                 .kind = EVENT_EXIT, .actor = GPOINTER_TO_SIZE(task), .flags = EVENT_TASK});
}

void task_join(struct tasks *tasks, struct moment at, uint32_t child, bool awaited)
{
    if (child)
        emit(tasks, at,
             (struct event){.kind = EVENT_CONSUME,
                            .actor = at.thread,
                            .other = child,
                            .flags = awaited ? EVENT_AWAITED : 0});
}

void task_send(struct tasks *tasks, struct moment at, uint32_t queue, enum cause cause,
               bool was_empty)
{
    emit(tasks, at,
         (struct event){.kind = EVENT_SEND,
                        .actor = at.thread,
                        .resource = queue,
                        .cause = cause,
                        .bytes = 1,
                        .flags = was_empty ? EVENT_EMPTY : 0});
}

void task_consume(struct tasks *tasks, struct moment at, uint32_t queue, enum cause cause)
{
    emit(tasks, at,
         (struct event){.kind = EVENT_CONSUME,
                        .actor = at.thread,
                        .resource = queue,
                        .cause = cause,
                        .bytes = 1});
}

void task_pass_message(struct tasks *tasks, struct moment sent, struct moment taken,
                       struct task_message message)
{
    struct event event = {.resource = message.channel, .cause = CAUSE_CONDITION, .bytes = 1};
    struct event send = event, wake = event, read = event;
    send.kind = EVENT_SEND;
    send.actor = sent.thread;
    send.reverse = message.answers;
    send.flags = EVENT_EMPTY | (message.answers ? EVENT_SERVER : 0);
    emit(tasks, sent, send);
    sent.ts++;
    wake.kind = EVENT_WAKE;
    wake.actor = message.woken;
    wake.other = sent.thread;
    wake.context = CONTEXT_THREAD;
    wake.flags = EVENT_BY_SEND;
    emit(tasks, sent, wake);
    read.kind = EVENT_CONSUME;
    read.actor = taken.thread;
    read.flags = message.is_call ? EVENT_SERVER : 0;
    emit(tasks, taken, read);
}

// Events have 32 bits for it, and only one task's timers need telling apart.
static uint32_t timer_id(uint64_t address)
{
    return (uint32_t)(address >> 3 ^ address >> 35);
}

void task_set_timer(struct tasks *tasks, struct moment at, uint64_t address)
{
    emit(tasks, at,
         (struct event){.kind = EVENT_SEND,
                        .actor = at.thread,
                        .cause = CAUSE_TIMER,
                        .bytes = timer_id(address),
                        .stack = at.stack});
}

void task_take_timer(struct tasks *tasks, struct moment at, uint64_t address, int64_t due)
{
    emit(tasks, at,
         (struct event){.kind = EVENT_CONSUME,
                        .actor = at.thread,
                        .cause = CAUSE_TIMER,
                        .bytes = timer_id(address),
                        .value = due});
}

void task_acquire(struct tasks *tasks, struct moment at, uint32_t lock)
{
    emit(tasks, at, (struct event){.kind = EVENT_ACQUIRE, .actor = at.thread, .resource = lock});
}

void task_release(struct tasks *tasks, struct moment at, uint32_t lock)
{
    emit(tasks, at, (struct event){.kind = EVENT_RELEASE, .actor = at.thread, .resource = lock});
}

void request_begin(struct tasks *tasks, struct moment at, uint64_t key, const char *name)
{
    id_map_put_number(tasks->requests, key,
                      writer_request(tasks->sink->writer, at.ts, tasks->pid, tasks->runtime, name));
}

void request_end(struct tasks *tasks, struct moment at, uint64_t key)
{
    writer_request_end(tasks->sink->writer, at.ts, id_map_number(tasks->requests, key),
                       tasks_polled_by(tasks, at.thread) ?: at.thread);
    id_map_remove(tasks->requests, key);
}

uint32_t tasks_resource(struct tasks *tasks, uint64_t key, const char *name)
{
    uint32_t resource = id_map_number(tasks->resources, key);
    if (!resource) {
        resource = writer_resource(tasks->sink->writer, name);
        id_map_put_number(tasks->resources, key, resource);
    }
    return resource;
}

void tasks_set_lock_type(struct tasks *tasks, uint32_t lock, const char *type)
{
    db_run(writer_db(tasks->sink->writer),
           "INSERT OR IGNORE INTO _lock_facts (resource_id, type) VALUES (?, ?)", DB_INT(lock),
           DB_TEXT(type));
}

uint32_t tasks_known_resource(struct tasks *tasks, uint64_t key)
{
    return id_map_number(tasks->resources, key);
}

uint32_t tasks_stack(struct tasks *tasks, uint32_t caller, const struct frame *frame)
{
    struct task_sink *sink = tasks->sink;
    char *key =
        g_strdup_printf("%d\n%s\n%s", frame->line, frame->function ?: "", frame->file ?: "");
    uint32_t address = GPOINTER_TO_SIZE(g_hash_table_lookup(sink->frames, key));
    if (!address) {
        sink->module = sink->module ?: writer_module(sink->writer, "[async]", NULL);
        address = writer_address(sink->writer, sink->module, 0);
        writer_frames(sink->writer, address, frame, 1);
    }
    g_hash_table_replace(sink->frames, key, GSIZE_TO_POINTER(address));
    return writer_stack(sink->writer, caller, address);
}
