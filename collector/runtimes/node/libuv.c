#include "collector/runtimes/node/libuv.h"

#include "collector/runtimes/node/program.h"
#include "store/id_map.h"

// Where a uv_work_t holds its job, which libuv's ABI fixes; and how far into a MessagePort
// its handle may begin.
enum { JOB_IN_REQUEST = 88, PORT_SIZE = 208 };
// More than a buffer of marks could ask for.
enum { MAX_KEPT = 4096 };

struct job {
    uint32_t actor;
    bool started;
    struct moment end; // its thread is 0 until then
};

// Something that a probe saw.
struct sighting {
    struct moment at;
    uint32_t job;
    struct moment end;   // of a job that is done
    uint64_t handle;     // of a port that is being emptied
    int64_t last_opened; // when it was emptied before
};

struct handle {
    GQueue sends; // struct sighting
    int64_t opened;
};

struct thread {
    uint64_t job;                 // the one that it is working on
    GQueue queued, done, opened;  // struct sighting
    struct sighting port_at_hand; // the last of `opened` that the marks have reached
};

struct libuv {
    struct tasks *tasks;
    GHashTable *jobs;    // address -> struct job
    GHashTable *handles; // address -> struct handle
    GHashTable *threads; // actor -> struct thread
    uint64_t handle_in_port;
};

static void free_handle(void *data)
{
    g_queue_clear_full(&((struct handle *)data)->sends, g_free);
    g_free(data);
}

static void free_thread(void *data)
{
    struct thread *thread = data;
    g_queue_clear_full(&thread->queued, g_free);
    g_queue_clear_full(&thread->done, g_free);
    g_queue_clear_full(&thread->opened, g_free);
    g_free(thread);
}

struct libuv *libuv_new(struct tasks *tasks)
{
    struct libuv libuv = {tasks, id_map_new(g_free), id_map_new(free_handle),
                          id_map_new(free_thread), 0};
    return g_memdup2(&libuv, sizeof(libuv));
}

void libuv_free(struct libuv *libuv)
{
    if (!libuv)
        return;
    g_hash_table_unref(libuv->jobs);
    g_hash_table_unref(libuv->handles);
    g_hash_table_unref(libuv->threads);
    g_free(libuv);
}

static struct thread *thread_of(struct libuv *libuv, uint32_t actor)
{
    struct thread *thread = id_map_get(libuv->threads, actor);
    if (!thread)
        id_map_put(libuv->threads, actor, thread = g_new0(struct thread, 1));
    return thread;
}

static void keep(GQueue *queue, struct sighting sighting)
{
    if (queue->length == MAX_KEPT)
        g_free(g_queue_pop_head(queue));
    g_queue_push_tail(queue, g_memdup2(&sighting, sizeof(sighting)));
}

static bool take_before(GQueue *queue, int64_t ts, struct sighting *sighting)
{
    const struct sighting *first = g_queue_peek_head(queue);
    if (!first || first->at.ts >= ts)
        return false;
    *sighting = *first;
    g_free(g_queue_pop_head(queue));
    return true;
}

// The module's own keys never have this bit.
static uint64_t key_of(uint64_t address)
{
    return address | UINT64_C(1) << 63;
}

static void on_submit(struct libuv *libuv, struct moment at, uint64_t address)
{
    const struct job *known = id_map_get(libuv->jobs, address);
    if (known && !known->started)
        return;
    struct job job = {.actor =
                          task_spawn_of(libuv->tasks, at, key_of(address), "pool job", at.thread)};
    id_map_put(libuv->jobs, address, g_memdup2(&job, sizeof(job)));
    keep(&thread_of(libuv, at.thread)->queued, (struct sighting){.at = at, .job = job.actor});
}

// A synchronous file call comes here too, with a job that was never queued.
static void on_work(struct libuv *libuv, struct moment at, uint64_t address)
{
    struct job *job = id_map_get(libuv->jobs, address);
    if (!job || job->started)
        return;
    job->started = true;
    thread_of(libuv, at.thread)->job = address;
    task_run(libuv->tasks, at, job->actor);
}

static void on_done(struct libuv *libuv, struct moment at, uint64_t address)
{
    const struct job *job = id_map_get(libuv->jobs, address);
    if (!job)
        return;
    if (job->end.thread)
        keep(&thread_of(libuv, at.thread)->done,
             (struct sighting){.at = at, .job = job->actor, .end = job->end});
    task_end(libuv->tasks, at, key_of(address)); // one that was cancelled
    id_map_remove(libuv->jobs, address);
}

// A worker that has finished a job wakes the loop in this way too.
static void on_async_send(struct libuv *libuv, struct moment at, uint64_t address)
{
    struct thread *thread = thread_of(libuv, at.thread);
    struct job *job = id_map_get(libuv->jobs, thread->job);
    if (job) {
        task_end(libuv->tasks, at, key_of(thread->job));
        job->end = at;
        job->end.ts--;
        thread->job = 0;
        return;
    }
    struct handle *handle = id_map_get(libuv->handles, address);
    if (!handle)
        id_map_put(libuv->handles, address, handle = g_new0(struct handle, 1));
    keep(&handle->sends, (struct sighting){.at = at});
}

static uint64_t handle_in(struct libuv *libuv, uint64_t port)
{
    if (id_map_get(libuv->handles, port + libuv->handle_in_port))
        return port + libuv->handle_in_port;
    for (uint64_t offset = 0; offset < PORT_SIZE; offset += sizeof(port))
        if (id_map_get(libuv->handles, port + offset))
            return port + (libuv->handle_in_port = offset);
    return 0;
}

static void on_message(struct libuv *libuv, struct moment at, uint64_t port)
{
    struct sighting sighting = {.at = at, .handle = handle_in(libuv, port)};
    struct handle *handle = id_map_get(libuv->handles, sighting.handle);
    if (handle) {
        sighting.last_opened = handle->opened;
        handle->opened = at.ts;
    }
    keep(&thread_of(libuv, at.thread)->opened, sighting);
}

void libuv_on_probe(struct libuv *libuv, struct moment at, const struct probe_record *record)
{
    uint64_t first = record->arguments[0], second = record->arguments[1];
    switch ((enum node_probe)record->runtime.cookie) {
    case PROBE_SUBMIT:
        on_submit(libuv, at, second);
        break;
    case PROBE_QUEUE_WORK:
        on_submit(libuv, at, second + JOB_IN_REQUEST);
        break;
    case PROBE_WORK:
        on_work(libuv, at, first);
        break;
    case PROBE_DONE:
        on_done(libuv, at, first);
        break;
    case PROBE_ASYNC_SEND:
        on_async_send(libuv, at, first);
        break;
    case PROBE_ON_MESSAGE:
        on_message(libuv, at, first);
        break;
    }
}

void libuv_note_run(struct libuv *libuv, int64_t from, struct moment at, uint32_t task)
{
    GQueue *queued = &thread_of(libuv, at.thread)->queued;
    // Runs nest, and an inner one is told first. So earlier jobs may yet find their parent.
    GList *link = queued->tail;
    while (link) {
        GList *earlier = link->prev;
        const struct sighting *job = link->data;
        if (job->at.ts < from)
            break;
        if (job->at.ts < at.ts) {
            task_set_parent(libuv->tasks, job->job, task);
            g_free(link->data);
            g_queue_delete_link(queued, link);
        }
        link = earlier;
    }
}

uint32_t libuv_finished_job(struct libuv *libuv, int64_t since, struct moment at,
                            struct moment *end)
{
    struct sighting last = {0};
    while (take_before(&thread_of(libuv, at.thread)->done, at.ts, &last))
        *end = last.end;
    return last.at.ts > since ? last.job : 0;
}

bool libuv_posted(struct libuv *libuv, struct moment at, struct moment *posted)
{
    struct thread *thread = thread_of(libuv, at.thread);
    struct sighting *port = &thread->port_at_hand, send;
    while (take_before(&thread->opened, at.ts, port))
        continue;
    struct handle *handle = id_map_get(libuv->handles, port->handle);
    // Messages are taken in order, and whatever was sent before the last time was taken then.
    while (handle && take_before(&handle->sends, at.ts, &send)) {
        *posted = send.at;
        if (send.at.ts > port->last_opened)
            return true;
    }
    return false;
}
