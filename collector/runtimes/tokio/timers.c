// Ties each timer that fires to its deadline, and to the task and the moment that set it.
#include "collector/runtimes/tokio/hits.h"

struct timer {
    struct task *task;
    uint32_t actor; // the task's, since its place is reused
    uint64_t tick;
};

struct fired_timer {
    uint64_t address;
    int64_t due;
};

static uint64_t timer_address(const struct hit *hit)
{
    const struct mapped_program *mapped = hit->mapped;
    return hit->record->address +
           id_map_number(mapped->program->timer_fields, hit->record->pc - mapped->bias);
}

void on_timer_set(const struct hit *hit)
{
    uint32_t actor = tasks_polled_by(hit->tasks, hit->at.thread);
    struct task *task = hit->thread->polled;
    if (hit->thread->root && hit->thread->root->task.actor == actor)
        task = &hit->thread->root->task;
    if (!actor || !task || task->actor != actor) {
        id_map_remove(hit->events->timers, timer_address(hit));
        return;
    }
    struct timer *timer = entry_in(hit->events->timers, timer_address(hit), sizeof(*timer));
    *timer = (struct timer){task, actor, hit->record->state};
    task_set_timer(hit->tasks, hit->at, timer_address(hit));
}

// A Sleep keeps its deadline, as seconds and nanoseconds, at a fixed distance from its timer. Other
// instants may lie nearby too, but only the deadline has passed whenever a timer fires.
static int64_t deadline_near(const struct hit *hit, const __u64 *words, size_t count)
{
    const uint64_t second = 1000000000, now = hit->record->runtime.head.ts;
    uint64_t *ruled_out = hit->mapped->program->not_deadlines, latest = 0, others[2] = {0};
    for (size_t i = 0; i + 1 < count; i++) {
        uint64_t nanoseconds = (uint32_t)words[i + 1], instant = words[i] * second + nanoseconds;
        uint64_t bit = UINT64_C(1) << i % 64;
        if (words[i] > now / second || nanoseconds >= second || instant > now ||
            !tasks_time(hit->tasks, instant))
            others[i / 64] |= bit;
        else if (!(ruled_out[i / 64] & bit))
            latest = MAX(latest, instant);
    }
    // A deadline can be changed while its timer fires, and then nothing is learnt.
    for (size_t i = 0; latest && i < G_N_ELEMENTS(others); i++)
        ruled_out[i] |= others[i];
    return tasks_time(hit->tasks, latest);
}

// The task whose own waker is in the timer: a pointer to it beside the waker's vtable.
static struct task *task_near(const struct hit *hit, const __u64 *words, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        if (id_map_get(hit->mapped->program->wakers, words[i] - hit->mapped->bias))
            return id_map_get(hit->events->by_address, words[i + 1])
                       ?: id_map_get(hit->events->by_address, words[i - 1]);
    return NULL;
}

static void note_fired(const struct hit *hit, const struct task *task, int64_t due)
{
    GArray *fired = id_map_get(hit->events->fired, task->actor);
    if (!fired) {
        fired = g_array_new(false, false, sizeof(struct fired_timer));
        id_map_put(hit->events->fired, task->actor, fired);
    }
    g_array_append_val(fired, ((struct fired_timer){timer_address(hit), due}));
}

void take_fired_timers(const struct hit *hit, const struct task *task)
{
    const GArray *fired = id_map_get(hit->events->fired, task->actor);
    if (!fired)
        return;
    for (size_t i = fired->len; i--;) {
        const struct fired_timer *timer = &g_array_index(fired, struct fired_timer, i);
        task_take_timer(hit->tasks, hit->at, timer->address, timer->due);
    }
    id_map_remove(hit->events->fired, task->actor);
}

void on_timer_fired(const struct hit *hit)
{
    enum { TIMER_SIZE = 8, PADDED_TIMER_SIZE = 40 }; // in words
    const __u64 *words = ((const struct tokio_timer_record *)hit->record)->around;
    struct thread *thread = hit->thread;
    bool padded = hit->record->runtime.cookie & TOKIO_PADDED_TIMER;
    struct task *task = padded ? task_near(hit, words, 1, PADDED_TIMER_SIZE)
                               : task_near(hit, words, TOKIO_TIMER_WORDS / 2, TIMER_SIZE);
    int64_t due = deadline_near(hit, words, padded ? TOKIO_PADDED_TIMER_WORDS : TOKIO_TIMER_WORDS);
    const struct timer *timer = id_map_get(hit->events->timers, timer_address(hit));
    if (timer && !task && timer->task->actor == timer->actor)
        task = timer->task;
    // With another tick, it was put off at some moment that no probe shows.
    if (timer && task && task->actor == timer->actor && timer->tick == hit->record->state && due)
        note_fired(hit, task, due);
    id_map_remove(hit->events->timers, timer_address(hit));

    if (thread->firing)
        thread->other_timers = 0;
    thread->firing = false;
    if (task) {
        task->due = task->due ?: due;
    } else {
        thread->other_timers++;
        thread->other_due = due;
    }
}
