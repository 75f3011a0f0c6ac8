// Shows the future of block_on as a task, which its thread spawns and then joins.
//
// Nothing marks the end of its poll. What the thread does next tells the outcome: it parks or runs
// another task if the future is pending, and leaves the runtime if it is done.
#include "collector/runtimes/tokio/hits.h"

enum { DEEPEST_NESTING = 64 };

static void on_enter(const struct hit *hit)
{
    struct thread *thread = hit->thread;
    struct root *outer = thread->root;
    uint32_t depth = outer ? outer->depth + 1 : 0;
    // A worker enters too, and one entry may pass several probes.
    if ((thread->is_worker && !tasks_polled_by(hit->tasks, hit->at.thread)) ||
        (outer && outer->task.phase == PHASE_NEW) || depth == DEEPEST_NESTING)
        return;
    thread->root =
        entry_in(hit->events->roots, id_pair(hit->at.thread, depth), sizeof(struct root));
    *thread->root = (struct root){.outer = outer, .depth = depth};
}

static void on_poll(const struct hit *hit, struct root *root)
{
    struct task *task = &root->task;
    if (task->phase == PHASE_RUNNING)
        return;
    if (task->phase == PHASE_NEW) {
        const struct mapped_program *mapped = hit->mapped;
        task->key = ++hit->events->last_key;
        task->actor = task_spawn(hit->tasks, hit->at, task->key,
                                 root_name(mapped->program, hit->record->pc - mapped->bias));
    }
    root->clones = root->stack = 0;
    begin_poll(hit, task);
}

static void on_clone(const struct hit *hit, struct root *root)
{
    if (root->task.phase != PHASE_RUNNING)
        return;
    root->stack = root->clones++ && root->stack != hit->at.stack ? 0 : hit->at.stack;
    root->waker = hit->record->address;
    id_map_put(hit->events->root_wakers, root->waker, root);
}

static void on_leave(const struct hit *hit, struct root *root)
{
    task_end(hit->tasks, hit->at, root->task.key);
    task_join(hit->tasks, hit->at, root->task.actor, true);
    root->task.phase = PHASE_DONE;
    hit->thread->root = root->outer;
    if (root->outer || tasks_polled_by(hit->tasks, hit->at.thread))
        return;
    typeof(hit->events->last_root) *last = &hit->events->last_root;
    last->on_several_threads |= last->thread && last->thread != hit->at.thread;
    last->actor = root->task.actor;
    last->thread = hit->at.thread;
    last->end = hit->at.ts;
}

// A worker that is still awake learns of the shutdown with no wakeup. Whoever waits for it would
// then seem to depend on its last park.
void on_worker_end(const struct hit *hit)
{
    const typeof(hit->events->last_root) *last = &hit->events->last_root;
    if (!last->on_several_threads && hit->thread->busy_until < last->end)
        task_join(hit->tasks, hit->at, last->actor, true);
}

void suspend_root(const struct hit *hit)
{
    struct root *root = hit->thread->root;
    if (root && root->task.phase == PHASE_RUNNING)
        end_poll(hit, &root->task, false, root->stack);
}

void on_root_probe(const struct hit *hit, enum tokio_probe probe)
{
    struct root *root = hit->thread->root;
    if (probe == TOKIO_ENTER)
        on_enter(hit);
    else if (probe == TOKIO_PARK)
        suspend_root(hit);
    else if (root && probe == TOKIO_POLL_ROOT)
        on_poll(hit, root);
    else if (root && probe == TOKIO_CLONE_ROOT)
        on_clone(hit, root);
    else if (root && probe == TOKIO_LEAVE)
        on_leave(hit, root);
}

struct task *root_with_waker(const struct hit *hit)
{
    struct root *root = id_map_get(hit->events->root_wakers, hit->record->address);
    return root && root->waker == hit->record->address ? &root->task : NULL;
}
