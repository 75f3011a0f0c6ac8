#include "collector/runtimes/erlang/events.h"

#include "collector/runtimes/erlang/vocabulary.h"
#include "collector/runtimes/marks.h"
#include "store/id_map.h"

// Each thread's marks come in their own time, so a process is remembered after its end.
struct erlang_process {
    uint32_t actor;
    enum name_rank rank;
    const char *name;
};

struct erlang_events {
    struct host *host;
    struct tasks *tasks;
    GHashTable *marks;     // thread -> struct marks
    GHashTable *threads;   // the tracer's number -> thread
    GHashTable *processes; // the tracer's number -> struct erlang_process
    GStringChunk *names;
    uint32_t halter;
};

static void free_marks(void *marks)
{
    marks_free(marks);
}

struct erlang_events *erlang_events_new(struct host *host, struct tasks *tasks)
{
    struct erlang_events events = {.host = host,
                                   .tasks = tasks,
                                   .marks = id_map_new(free_marks),
                                   .threads = id_map_new(NULL),
                                   .processes = id_map_new(g_free),
                                   .names = g_string_chunk_new(1024)};
    return g_memdup2(&events, sizeof(events));
}

void erlang_events_free(struct erlang_events *events)
{
    if (!events)
        return;
    g_hash_table_unref(events->marks);
    g_hash_table_unref(events->threads);
    g_hash_table_unref(events->processes);
    g_string_chunk_free(events->names);
    g_free(events);
}

static void add_process(struct erlang_events *events, const struct mark *mark, const char *text,
                        struct moment at)
{
    struct erlang_process process = {
        .name = g_string_chunk_insert_const(events->names, *text ? text : "process")};
    process.actor = mark->kind == ERLANG_SPAWN
                        ? task_spawn(events->tasks, at, mark->number, process.name)
                        : task_discover(events->tasks, mark->number, process.name);
    if (mark->kind == ERLANG_FOUND && mark->how)
        task_found_waiting(events->tasks, at.ts, process.actor,
                           (struct awaited){.cause = CAUSE_CONDITION}, 0);
    id_map_put(events->processes, mark->number, g_memdup2(&process, sizeof(process)));
}

static void rename_process(struct erlang_events *events, struct erlang_process *process,
                           enum name_rank rank, const char *name)
{
    if (rank < process->rank || !*name)
        return;
    process->rank = rank;
    process->name = g_string_chunk_insert_const(events->names, name);
    task_rename(events->tasks, process->actor, name);
}

static void run(struct tasks *tasks, uint32_t task, const struct mark *mark, struct moment at)
{
    if (mark->how == WOKEN_BY_TIMER)
        task_wake(tasks, at, task, CONTEXT_TIMER, (struct awaited){0},
                  MIN(tasks_time(tasks, mark->value), at.ts));
    else if (mark->how == WOKEN_BY_POLLER)
        task_wake(tasks, at, task, CONTEXT_DRIVER, (struct awaited){.cause = CAUSE_POLL}, 0);
    else if (mark->how == WOKEN_BY_UNKNOWN)
        task_wake(tasks, at, task, CONTEXT_NONE, (struct awaited){0}, 0);
    task_run(tasks, at, task);
}

// When and where a mark says that its message was sent. The thread is 0 if it is not known.
static struct moment sending_of(const struct erlang_events *events, const struct mark *mark)
{
    return (struct moment){.ts = tasks_time(events->tasks, mark->value),
                           .thread = id_map_number(events->threads, (uint32_t)mark->key)};
}

// A port reads outside any process. That counts as a step of the one that it wakes, which ties that
// one to the sender.
static void run_in_port(struct erlang_events *events, uint32_t task, const struct mark *mark,
                        struct moment at)
{
    struct moment end = sending_of(events, mark);
    struct moment start = {.ts = MIN(at.ts, end.ts), .thread = end.thread};
    task_wake(events->tasks, start, task, CONTEXT_DRIVER, (struct awaited){.cause = CAUSE_POLL}, 0);
    if (!end.thread)
        return;
    task_run(events->tasks, start, task);
    task_suspend(events->tasks, end, task, (struct awaited){.cause = CAUSE_QUEUE}, 0);
}

// Messages keep their order only between one sender and one receiver, so each pair has channels of
// its own.
static uint32_t channel_of(struct erlang_events *events, const struct erlang_process *sender,
                           const struct erlang_process *receiver, enum message_role role)
{
    uint64_t key = id_pair(sender->actor, receiver->actor) * MESSAGE_ROLES + role;
    uint32_t channel = tasks_known_resource(events->tasks, key);
    if (channel)
        return channel;
    g_autofree char *name = role == IS_REPLY ? g_strconcat("reply from ", sender->name, NULL)
                                             : g_strconcat("mailbox of ", receiver->name, NULL);
    return tasks_resource(events->tasks, key, name);
}

static void take(struct erlang_events *events, const struct erlang_process *receiver,
                 const struct mark *mark, struct moment at)
{
    const struct erlang_process *sender = id_map_get(events->processes, mark->key >> 32);
    enum message_role role = mark->how & ~ENDED_WAIT;
    struct moment sent = sending_of(events, mark);
    uint32_t woken = mark->how & ENDED_WAIT ? receiver->actor : 0;
    if (!sender || !sent.thread || role >= MESSAGE_ROLES)
        return;
    if (role == IS_OBITUARY) {
        task_wake(events->tasks, sent, woken, CONTEXT_THREAD, (struct awaited){.cause = CAUSE_JOIN},
                  0);
        task_join(events->tasks, at, sender->actor, false);
        return;
    }
    struct task_message message = {.channel = channel_of(events, sender, receiver, role),
                                   .is_call = role == IS_CALL,
                                   .woken = woken};
    if (role == IS_REPLY)
        message.answers = channel_of(events, receiver, sender, IS_CALL);
    task_pass_message(events->tasks, sent, at, message);
}

static void withdraw(struct erlang_events *events, struct moment at, bool has_restarted)
{
    host_warn(events->host,
              "the Erlang program %s, so from then on its threads are shown but not its processes",
              has_restarted ? "has restarted itself" : "uses tracing itself");
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, events->processes);
    for (void *number; g_hash_table_iter_next(&iterator, &number, NULL);)
        task_end(events->tasks, at, GPOINTER_TO_SIZE(number));
}

static void on_process_mark(struct erlang_events *events, struct erlang_process *process,
                            const struct mark *mark, const char *text, struct moment at)
{
    switch (mark->kind) {
    case ERLANG_RENAME:
        rename_process(events, process, mark->how, text);
        break;
    case ERLANG_RUN:
        run(events->tasks, process->actor, mark, at);
        break;
    case ERLANG_TAKE:
        take(events, process, mark, at);
        break;
    case ERLANG_PORT:
        run_in_port(events, process->actor, mark, at);
        break;
    case ERLANG_STOP:
        task_suspend(events->tasks, at, process->actor,
                     (struct awaited){.cause = mark->how ? CAUSE_CONDITION : CAUSE_QUEUE},
                     marks_stack(id_map_get(events->marks, at.thread), (uint32_t)mark->key));
        break;
    case ERLANG_END:
        events->halter = events->halter ?: mark->how ? process->actor : 0;
        task_end(events->tasks, at, mark->number);
        break;
    default:
        break;
    }
}

static void on_mark(const struct mark *mark, const char *text, struct moment at, void *data)
{
    struct erlang_events *events = data;
    struct erlang_process *process = id_map_get(events->processes, mark->number);
    if (mark->kind == MARK_HELLO)
        id_map_put_number(events->threads, mark->number, at.thread);
    else if (mark->kind == ERLANG_SPAWN || mark->kind == ERLANG_FOUND)
        add_process(events, mark, text, at);
    else if (mark->kind == ERLANG_WITHDRAWN)
        withdraw(events, at, mark->how);
    else if (process)
        on_process_mark(events, process, mark, text, at);
}

void erlang_events_read(struct erlang_events *events, struct moment at,
                        const struct runtime_record *record)
{
    if (record->cookie != COOKIE_MARKS)
        return;
    struct marks *marks = id_map_get(events->marks, at.thread);
    if (!marks) {
        marks = marks_new();
        id_map_put(events->marks, at.thread, marks);
    }
    marks_read(marks, events->tasks, at, record, on_mark, events);
}

void erlang_events_end(struct erlang_events *events)
{
    task_stands_for_process(events->tasks, events->halter);
}
