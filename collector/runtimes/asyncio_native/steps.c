#include "collector/runtimes/asyncio_native/steps.h"

#include "collector/runtimes/asyncio_native/awaits.h"

// How long before its wakeup a task is taken to have begun, if nothing tells.
enum { UNSEEN_STEP_NS = 1000 };

// A native task's two kinds of callback are private, so they are known by name the first time.
static object *task_woken_by(struct observer *observer, object *builtin)
{
    void *function = PyCFunction_GetFunction(builtin);
    object *owner = PyCFunction_GetSelf(builtin);
    if (!observer->wakeup_function && is_instance(owner, observer->known.task) &&
        attribute_is(builtin, observer->names.__name__, "task_wakeup"))
        observer->wakeup_function = function;
    return function == observer->wakeup_function ? retain(owner) : NULL;
}

object *task_of(struct observer *observer, object *callback)
{
    const struct known *known = &observer->known;
    object *type = type_of(callback);
    if (!type)
        return NULL;
    if (type == &PyCFunction_Type)
        return task_woken_by(observer, callback);
    bool is_step;
    if (type == known->method) {
        owned_object *function = attribute(callback, observer->names.function);
        is_step = function == known->python_step || function == known->python_wakeup;
    } else {
        if (!observer->step_type && type_is_named(type, "TaskStepMethWrapper"))
            observer->step_type = retain(type);
        is_step = type == observer->step_type;
    }
    return is_step ? attribute(callback, observer->names.__self__) : NULL;
}

static bool is_in_loop(const struct thread *thread)
{
    // Before 3.12, asking costs a system call.
    if (thread->activity.task || thread->activity.is_callback)
        return true;
    owned_object *loop = call(thread->observer->known.running_loop, NULL);
    return loop && loop != NONE;
}

struct origin current_cause(struct thread *thread)
{
    const struct activity *activity = &thread->activity;
    if (activity->origin.ts)
        return activity->origin;
    if (activity->task || !is_in_loop(thread))
        return (struct origin){BY_THREAD, mark_time(), thread->tid};
    return (struct origin){BY_IO, mark_time(), thread->idle_since};
}

void announce(struct thread *thread, object *task, enum mark_kind kind, uint64_t ts, object *name)
{
    weak_map_put(&thread->observer->announced, task, NONE);
    owned_object *text = retain(name);
    note_with_text(thread, (struct mark){kind, .ts = ts, .key = key_of(task)}, text_of(&text));
}

// The coroutine that uvloop.run was given, if this is the one that it puts around that.
static object *wrapped_by_uvloop(const struct names *names, object *coroutine)
{
    owned_object *frame = attribute(coroutine, names->cr_frame);
    owned_object *globals = attribute(frame, names->f_globals);
    owned_object *module = item(globals, names->__name__);
    if (strcmp(text_of(&module), "uvloop") != 0)
        return NULL;
    owned_object *locals = attribute(frame, names->f_locals);
    return item(locals, names->main);
}

static void announce_task(struct thread *thread, object *task, enum mark_kind kind, uint64_t ts)
{
    const struct names *names = &thread->observer->names;
    owned_object *coroutine = attribute(task, names->_coro);
    owned_object *name = attribute(coroutine, names->__qualname__), *text = retain(name);
    owned_object *wrapped = strcmp(text_of(&text), "run.<locals>.wrapper") == 0
                                ? wrapped_by_uvloop(names, coroutine)
                                : NULL;
    owned_object *inner_name = attribute(wrapped, names->__qualname__);
    announce(thread, task, kind, ts, wrapped ? inner_name : name);
}

static bool is_default_name(const char *name)
{
    const size_t prefix = sizeof("Task-") - 1;
    if (strncmp(name, "Task-", prefix) != 0 || !name[prefix])
        return false;
    for (name += prefix; *name >= '0' && *name <= '9';)
        name++;
    return !*name;
}

static void note_name(struct thread *thread, object *task)
{
    const struct observer *observer = thread->observer;
    owned_object *name = is_instance(task, observer->known.task)
                             ? call(observer->known.task_name, task)
                             : attribute(task, observer->names._name);
    const char *text = text_of(&name);
    if (!is_default_name(text))
        note_with_text(thread, (struct mark){MARK_NAME, .key = key_of(task)}, text);
}

// A future's methods may be Python, in which a signal's handler could run and raise.
static bool is_in_state(const struct thread *thread, object *future, const char *state)
{
    return attribute_is(future, thread->observer->names._state, state);
}

static void adopt(struct thread *thread, object *task, enum mark_kind kind, uint64_t ts)
{
    announce_task(thread, task, kind, ts);
    note_name(thread, task);
    note(thread, (struct mark){MARK_RUN, .ts = ts + 1, .key = key_of(task)});
    note_suspension(thread, task, ts + 2);
}

// When this eager task was first seen, or 0.
static uint64_t eager_since(const struct thread *thread, object *task)
{
    object *since = thread->eager ? PyDict_GetItem(thread->eager, task) : NULL;
    return since ? PyLong_AsLong(since) : 0;
}

static void keep_eager_task(struct thread *thread, object *task)
{
    if (eager_since(thread, task))
        return;
    owned_object *fresh = thread->eager ? NULL : quietly(PyDict_New());
    thread->eager = thread->eager ?: retain(fresh);
    owned_object *now = PyLong_FromLong((long)mark_time());
    if (!now || !thread->eager || PyDict_SetItem(thread->eager, task, now) < 0)
        drop_error();
}

static void adopt_eager_tasks(struct thread *thread)
{
    owned_object *eager = thread->eager;
    thread->eager = NULL;
    object *task, *since;
    for (ssize_t position = 0; PyDict_Next(eager, &position, &task, &since);)
        if (is_in_state(thread, task, "PENDING") &&
            !weak_map_has(&thread->observer->announced, task))
            adopt(thread, task, MARK_SPAWN, PyLong_AsLong(since));
}

void look_for_eager_task(struct thread *thread, object *loop)
{
    if (!is_in_loop(thread))
        return;
    owned_object *task = call(thread->observer->known.current_task, loop);
    if (task && task != NONE && task != thread->activity.task)
        keep_eager_task(thread, task);
}

static void first_step_scheduled(struct thread *thread, object *loop, object *task)
{
    bool in_loop = is_in_loop(thread);
    owned_object *current = in_loop ? call(thread->observer->known.current_task, loop) : NULL;
    if (task == current) {
        keep_eager_task(thread, task);
        return;
    }
    announce_task(thread, task, MARK_SPAWN, mark_time());
    if (!in_loop) // another thread may be the one to run it
        mark_writer_flush(&thread->writer);
}

static void note_gathered(struct thread *thread, object *task, object *gathering)
{
    owned_object *list = attribute(gathering, thread->observer->names._children);
    owned_object *children = list ? quietly(PySequence_Tuple(list)) : NULL;
    object *child;
    for (ssize_t i = 0; (child = tuple_item(children, i)); i++)
        if (is_task(&thread->observer->known, child))
            note(thread, (struct mark){MARK_COLLECT, .key = key_of(task), .value = key_of(child)});
}

static void wakeup_scheduled(struct thread *thread, object *task, object *future)
{
    const struct observer *observer = thread->observer;
    struct origin cause = current_cause(thread);
    if (!weak_map_has(&observer->announced, task)) {
        uint64_t began = eager_since(thread, task);
        uint64_t earlier =
            cause.kind == BY_IO && cause.value ? cause.value : cause.ts - UNSEEN_STEP_NS;
        adopt(thread, task, began ? MARK_SPAWN : MARK_ADOPT, began ?: earlier);
    }
    struct mark wake = {MARK_WAKE, cause.kind, 0, cause.ts, key_of(task), cause.value};
    if (type_of(future) == observer->known.gathering_future)
        note_gathered(thread, task, future);
    else if (!is_joinable(&observer->known, future) && is_in_state(thread, future, "CANCELLED"))
        wake.how |= BY_CANCELLING;
    note(thread, wake);
}

void step_scheduled(struct thread *thread, object *loop, object *task, object *argument)
{
    if (task == thread->activity.task)
        return;
    if (argument)
        wakeup_scheduled(thread, task, argument);
    else
        first_step_scheduled(thread, loop, task);
}

struct activity step_begin(struct thread *thread, object *task, object *callback)
{
    struct activity outer = thread->activity;
    if (type_of(callback) != &PyCFunction_Type) // before 3.13, it is named after it is scheduled
        note_name(thread, task);
    thread->activity = (struct activity){.task = task};
    note(thread, (struct mark){MARK_RUN, .ts = mark_time(), .key = key_of(task)});
    return outer;
}

static bool stops_loop(const struct observer *observer, object *callback)
{
    if (callback == observer->known.root_callback)
        return true;
    if (!type_is_named(type_of(callback), "cython_function_or_method"))
        return false;
    owned_object *name = attribute(callback, observer->names.__qualname__);
    return strstr(text_of(&name), "run_until_complete.<locals>.done_cb");
}

// A callback is being told that this task has ended.
static void note_joiner(struct thread *thread, object *callback, object *task)
{
    const struct observer *observer = thread->observer;
    owned_object *function = type_of(callback) == observer->known.method
                                 ? attribute(callback, observer->names.function)
                                 : NULL;
    if (function == observer->known.group_callback) {
        owned_object *group = attribute(callback, observer->names.__self__);
        owned_object *parent = attribute(group, observer->names._parent_task);
        note(thread, (struct mark){MARK_COLLECT, .key = key_of(parent), .value = key_of(task)});
    } else if (stops_loop(observer, callback)) {
        note(thread, (struct mark){MARK_JOIN, .ts = thread->idle_since, .key = key_of(task)});
    }
}

struct activity callback_begin(struct thread *thread, object *callback, object *argument,
                               struct origin origin)
{
    struct activity outer = thread->activity;
    thread->activity = (struct activity){.is_callback = true, .origin = origin};
    thread->idle_since = mark_time();
    if (is_task(&thread->observer->known, argument))
        note_joiner(thread, callback, argument);
    return outer;
}

void activity_end(struct thread *thread, object *task, struct activity outer)
{
    thread->activity = outer;
    if (thread->eager)
        adopt_eager_tasks(thread);
    uint64_t now = thread->idle_since = mark_time();
    if (!task)
        return;
    if (is_in_state(thread, task, "PENDING")) {
        note_suspension(thread, task, now);
        return;
    }
    note_name(thread, task);
    owned_object *was_announced = weak_map_take(&thread->observer->announced, task);
    note(thread, (struct mark){MARK_END, .ts = now, .key = key_of(task)});
}
