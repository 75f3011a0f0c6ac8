#include "collector/runtimes/node/events.h"

#include "collector/runtimes/node/vocabulary.h"
#include "store/id_map.h"

enum { MAX_REMEMBERED = 1 << 20 };

struct task {
    uint64_t key;
    uint32_t actor;
    enum node_wait wait;
    int64_t ran, suspended; // when it last did
};

// One thread's event loop.
struct loop {
    struct node_events *events;
    struct marks *marks;
    GHashTable *names;  // the module's number -> text
    int64_t idle_since; // when its last task stopped
};

struct node_events {
    struct host *host;
    struct tasks *tasks;
    struct libuv *libuv;
    GHashTable *loops; // thread -> struct loop
    GHashTable *live;  // key -> struct task
    GHashTable *ended; // key -> actor
};

static void free_loop(void *data)
{
    struct loop *loop = data;
    marks_free(loop->marks);
    g_hash_table_unref(loop->names);
    g_free(loop);
}

struct node_events *node_events_new(struct host *host, struct tasks *tasks, struct libuv *libuv)
{
    struct node_events events = {
        host, tasks, libuv, id_map_new(free_loop), id_map_new(g_free), id_map_new(NULL)};
    return g_memdup2(&events, sizeof(events));
}

void node_events_free(struct node_events *events)
{
    if (!events)
        return;
    g_hash_table_unref(events->loops);
    g_hash_table_unref(events->live);
    g_hash_table_unref(events->ended);
    g_free(events);
}

static uint32_t actor_of(const struct node_events *events, uint64_t key)
{
    return task_find(events->tasks, key) ?: id_map_number(events->ended, key);
}

static struct moment then(struct moment at, int64_t ts)
{
    at.ts = ts;
    return at;
}

static void spawn(struct loop *loop, const struct mark *mark, struct moment at, uint64_t key)
{
    struct node_events *events = loop->events;
    uint32_t parent = actor_of(events, id_pair(at.thread, mark->value)) ?: at.thread;
    const char *name = id_map_get(loop->names, mark->number) ?: "async";
    struct task task = {key, task_spawn_of(events->tasks, at, key, name, parent), FOR_TURN, 0,
                        at.ts};
    id_map_put(events->live, key, g_memdup2(&task, sizeof(task)));
}

// A cause that came before the wait left the task nothing to wait for but its turn.
static void wake_from(struct loop *loop, const struct task *task, struct moment cause,
                      struct awaited awaited)
{
    struct tasks *tasks = loop->events->tasks;
    if (task->wait == FOR_TURN)
        return;
    if (cause.ts > task->suspended)
        task_wake(tasks, cause, task->actor, CONTEXT_THREAD, awaited, 0);
    else
        task_wake(tasks, then(cause, task->suspended + 1), task->actor, CONTEXT_NONE, awaited, 0);
}

static void wake_from_likely(struct loop *loop, const struct task *task, struct moment cause)
{
    if (task->wait != FOR_TURN && cause.ts > task->suspended)
        task_wake_likely(loop->events->tasks, cause, task->actor);
    else
        wake_from(loop, task, cause, (struct awaited){0});
}

// libuv reads before it calls back. The task is taken to have begun by then, which ties it to the
// sender.
static bool begin_with_read(struct loop *loop, const struct task *task, struct moment *at)
{
    const struct loop_call *read =
        marks_read_between(loop->marks, MAX(loop->idle_since, task->suspended) + 1, at->ts);
    if (!read)
        return false;
    at->ts = read->ts - 1;
    task_wake(loop->events->tasks, *at, task->actor, CONTEXT_DRIVER, (struct awaited){0}, 0);
    return true;
}

// With no read, the callback is for more of the last one, or for a handle that has been closed.
static void wake_by_stream(struct loop *loop, const struct task *task, struct moment *at)
{
    if (!begin_with_read(loop, task, at))
        wake_from_likely(loop, task, then(*at, loop->idle_since - 1));
}

static void wake_by_driver(struct loop *loop, const struct task *task, struct moment at,
                           enum cause cause)
{
    task_wake(loop->events->tasks, at, task->actor, CONTEXT_DRIVER,
              (struct awaited){.cause = cause}, 0);
}

// Returns the job.
static uint32_t wake_by_job(struct loop *loop, const struct task *task, const char *name,
                            struct moment *at)
{
    struct moment end;
    uint32_t job = libuv_finished_job(loop->events->libuv, loop->idle_since, *at, &end);
    if (job && name)
        task_rename(loop->events->tasks, job, name);
    if (job)
        wake_from(loop, task, end, (struct awaited){.cause = CAUSE_JOIN});
    else if (!begin_with_read(loop, task, at))
        wake_by_driver(loop, task, *at, CAUSE_FUTURE);
    return job;
}

static void wake_by_message(struct loop *loop, const struct task *task, struct moment at)
{
    struct moment posted;
    struct awaited port = {.cause = CAUSE_CONDITION,
                           .resource = tasks_resource(loop->events->tasks, 0, "MessagePort")};
    if (libuv_posted(loop->events->libuv, at, &posted))
        wake_from(loop, task, posted, port);
    else
        wake_by_driver(loop, task, at, CAUSE_CONDITION);
}

static void run(struct loop *loop, struct task *task, const struct mark *mark, struct moment at)
{
    struct tasks *tasks = loop->events->tasks;
    int64_t when = MIN(tasks_time(tasks, mark->value), at.ts);
    uint32_t job = 0;
    switch (mark->how) {
    case BY_TIMER:
        task_wake(tasks, at, task->actor, CONTEXT_TIMER, (struct awaited){0}, when);
        break;
    case BY_STREAM:
        wake_by_stream(loop, task, &at);
        break;
    case BY_SOCKET_REQUEST:
        wake_by_driver(loop, task, at, CAUSE_SOCKET);
        break;
    case BY_JOB:
        job = wake_by_job(loop, task, id_map_get(loop->names, mark->number), &at);
        break;
    case BY_MESSAGE:
        wake_by_message(loop, task, at);
        break;
    case BY_LOOP: // the loop's own last wait shows what came
        wake_from_likely(loop, task, at);
        break;
    default:
        wake_from(loop, task, then(at, when),
                  (struct awaited){.cause = mark->how == BY_CHILD ? CAUSE_JOIN : CAUSE_NONE});
    }
    task->ran = at.ts;
    task->wait = FOR_TURN;
    task_run(tasks, at, task->actor);
    task_join(tasks, at, job, false);
}

static void note_stop(struct loop *loop, const struct task *task, struct moment at)
{
    if (tasks_polled_by(loop->events->tasks, at.thread) != task->actor)
        return;
    loop->idle_since = at.ts;
    libuv_note_run(loop->events->libuv, task->ran, at, task->actor);
}

static void suspend(struct loop *loop, struct task *task, const struct mark *mark, struct moment at)
{
    static const enum cause causes[NODE_WAIT_COUNT] = {
        [FOR_TURN] = CAUSE_QUEUE, [FOR_CHILD] = CAUSE_JOIN, [FOR_TIMER] = CAUSE_TIMER};
    note_stop(loop, task, at);
    task->wait = mark->how < NODE_WAIT_COUNT ? mark->how : FOR_FUTURE;
    task->suspended = at.ts;
    task_suspend(loop->events->tasks, at, task->actor,
                 (struct awaited){.cause = causes[task->wait]},
                 marks_stack(loop->marks, mark->number));
}

static void end(struct loop *loop, const struct task *task, struct moment at)
{
    struct node_events *events = loop->events;
    note_stop(loop, task, at);
    if (g_hash_table_size(events->ended) == MAX_REMEMBERED)
        g_hash_table_remove_all(events->ended);
    id_map_put_number(events->ended, task->key, task->actor);
    task_end(events->tasks, at, task->key);
    id_map_remove(events->live, task->key);
}

static void on_task_mark(struct loop *loop, struct task *task, const struct mark *mark,
                         struct moment at)
{
    const char *name = mark->kind == NODE_RENAME ? id_map_get(loop->names, mark->number) : NULL;
    if (mark->kind == NODE_RUN)
        run(loop, task, mark, at);
    else if (mark->kind == NODE_SUSPEND)
        suspend(loop, task, mark, at);
    else if (mark->kind == NODE_END)
        end(loop, task, at);
    else if (name)
        task_rename(loop->events->tasks, task->actor, name);
}

static void on_mark(const struct mark *mark, const char *text, struct moment at, void *data)
{
    struct loop *loop = data;
    struct node_events *events = loop->events;
    uint64_t key = id_pair(at.thread, mark->key);
    struct task *task = id_map_get(events->live, key);
    if (mark->kind == NODE_NAME)
        id_map_put(loop->names, mark->number, g_strdup(text));
    else if (mark->kind == NODE_SPAWN)
        spawn(loop, mark, at, key);
    else if (mark->kind == NODE_JOIN)
        task_join(events->tasks, at, actor_of(events, key), mark->how);
    else if (mark->kind == NODE_FAILED)
        host_warn(events->host, "the module that watches Node's tasks has failed, as it does when "
                                "the stack overflows, so from then on threads are shown instead");
    else if (task)
        on_task_mark(loop, task, mark, at);
}

void node_events_read(struct node_events *events, struct moment at,
                      const struct runtime_record *record)
{
    struct loop *loop = id_map_get(events->loops, at.thread);
    if (!loop) {
        loop = g_new(struct loop, 1);
        *loop = (struct loop){.events = events, .marks = marks_new(), .names = id_map_new(g_free)};
        id_map_put(events->loops, at.thread, loop);
    }
    marks_read(loop->marks, events->tasks, at, record, on_mark, loop);
}

static int by_suspension(const void *left, const void *right)
{
    const struct task *a = left, *b = right;
    return (a->suspended > b->suspended) - (a->suspended < b->suspended);
}

void node_events_end_idle(struct node_events *events)
{
    g_autoptr(GList) live = g_list_sort(g_hash_table_get_values(events->live), by_suspension);
    for (GList *link = live; link; link = link->next) {
        const struct task *task = link->data;
        if (task->wait == FOR_NEXT_CALL)
            task_end(events->tasks, (struct moment){.ts = task->suspended}, task->key);
    }
}
