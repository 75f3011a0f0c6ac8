#include "collector/runtimes/asyncio_native/hooks.h"

#include "collector/runtimes/asyncio_native/stand_in.h"
#include "collector/runtimes/asyncio_native/steps.h"

enum { NS_PER_SECOND = 1000000000, LONGEST_DELAY_SECONDS = 1000000000 };

// A call of a stand-in.
struct call {
    const struct stand_in *stand_in;
    object *const *arguments;
    size_t flagged_count;
    object *keywords;
};

#define HOOK(name)                                                                    \
    static object *name(const struct call *call);                                     \
    static object *name##_entry(object *self, object *const *arguments, size_t count, \
                                object *keywords)                                     \
    {                                                                                 \
        return name(&(struct call){stand_in_of(self), arguments, count, keywords});   \
    }                                                                                 \
    static object *name(const struct call *call)

static size_t positional_count(const struct call *call)
{
    return call->flagged_count & ~ARGUMENTS_OFFSET;
}

// Borrowed, or NULL. A method's first is its instance.
static object *positional(const struct call *call, size_t index)
{
    return index < positional_count(call) ? call->arguments[index] : NULL;
}

static object *forward(const struct call *call)
{
    return PyObject_Vectorcall(call->stand_in->target, call->arguments, call->flagged_count,
                               call->keywords);
}

static object *forward_and_end(const struct call *call, struct thread *thread, object *task,
                               struct activity outer)
{
    object *result = forward(call), *type, *error, *traceback;
    if (!result)
        PyErr_Fetch(&type, &error, &traceback);
    activity_end(thread, task, outer);
    if (!result)
        PyErr_Restore(type, error, traceback);
    return result;
}

// The standard loop

static struct origin origin_of(const struct observer *observer, object *handle)
{
    struct origin origin = {};
    if (is_instance(handle, observer->known.timer_handle)) {
        owned_object *when = attribute(handle, observer->names._when);
        uint64_t now = mark_time();
        double due = number_of(when) * NS_PER_SECOND;
        return (struct origin){BY_TIMER, now, due > 0 && due < (double)now ? (uint64_t)due : now};
    }
    owned_object *bytes = weak_map_take(&observer->origins, handle);
    if (bytes)
        memcpy(&origin, PyBytes_AsString(bytes), sizeof(origin));
    return origin;
}

// The callback is let go before it runs, since cancelling its handle should free it.
static struct activity handle_begin(struct thread *thread, object *handle, object **task)
{
    struct observer *observer = thread->observer;
    owned_object *callback = attribute(handle, observer->names._callback);
    if ((*task = task_of(observer, callback)))
        return step_begin(thread, *task, callback);
    owned_object *arguments = attribute(handle, observer->names._args);
    return callback_begin(thread, callback, tuple_item(arguments, 0), origin_of(observer, handle));
}

// Handle._run(handle)
HOOK(run_handle)
{
    object *handle = positional(call, 0);
    struct thread *thread = handle ? this_thread(call->stand_in->observer) : NULL;
    if (!thread)
        return forward(call);
    owned_object *task = NULL;
    struct activity outer = handle_begin(thread, handle, &task);
    return forward_and_end(call, thread, task, outer);
}

// Its callback and that one's arguments are the call's second and third.
static void handle_scheduled(const struct call *call, object *loop, object *handle)
{
    struct observer *observer = call->stand_in->observer;
    struct thread *thread = loop && positional(call, 2) ? this_thread(observer) : NULL;
    if (!thread)
        return;
    owned_object *task = task_of(observer, positional(call, 1));
    if (task) {
        step_scheduled(thread, loop, task, tuple_item(positional(call, 2), 0));
        return;
    }
    struct origin origin = current_cause(thread);
    owned_object *bytes = quietly(PyBytes_FromStringAndSize((char *)&origin, sizeof(origin)));
    weak_map_put(&observer->origins, handle, bytes);
}

// BaseEventLoop._call_soon(loop, callback, arguments, context)
HOOK(queue_handle)
{
    object *handle = forward(call);
    if (handle)
        handle_scheduled(call, positional(call, 0), handle);
    return handle;
}

// _ThreadSafeHandle.__init__(handle, callback, arguments, loop, context)
HOOK(make_handle)
{
    object *result = forward(call);
    if (result)
        handle_scheduled(call, positional(call, 3), positional(call, 0));
    return result;
}

// uvloop, whose handles cannot be hooked: each callback gets a stand-in.

HOOK(run_callback)
{
    const struct stand_in *stand_in = call->stand_in;
    struct thread *thread = this_thread(stand_in->observer);
    if (!thread)
        return forward(call);
    struct origin origin = stand_in->origin;
    if (origin.kind == BY_TIMER && !origin.ts)
        origin.ts = mark_time();
    owned_object *task = task_of(stand_in->observer, stand_in->target);
    struct activity outer =
        task ? step_begin(thread, task, stand_in->target)
             : callback_begin(thread, stand_in->target, positional(call, 0), origin);
    return forward_and_end(call, thread, task, outer);
}

static object *forward_with_stand_in(const struct call *call, size_t place, struct origin origin)
{
    enum { MOST_ARGUMENTS = 256 };
    size_t count = positional_count(call) + (call->keywords ? PyTuple_Size(call->keywords) : 0);
    owned_object *observed = count <= MOST_ARGUMENTS
                                 ? quietly(stand_in_new(call->stand_in->module,
                                                        call->arguments[place], run_callback_entry))
                                 : NULL;
    if (!observed)
        return forward(call);
    stand_in_of(observed)->origin = origin;
    object *arguments[count];
    for (size_t i = 0; i < count; i++)
        arguments[i] = i == place ? observed : call->arguments[i];
    return forward(
        &(struct call){call->stand_in, arguments, positional_count(call), call->keywords});
}

// One of uvloop's methods may pass a callback on to another.
static bool needs_stand_in(const struct observer *observer, object *callback)
{
    return callback && (type_of(callback) != observer->stand_in_type ||
                        stand_in_of(callback)->function != run_callback_entry);
}

// call_soon(loop, callback, *arguments), and call_soon_threadsafe
HOOK(call_soon)
{
    struct observer *observer = call->stand_in->observer;
    object *callback = positional(call, 1);
    struct thread *thread = needs_stand_in(observer, callback) ? this_thread(observer) : NULL;
    if (!thread)
        return forward(call);
    owned_object *task = task_of(observer, callback);
    object *handle =
        forward_with_stand_in(call, 1, task ? (struct origin){} : current_cause(thread));
    if (handle && task)
        step_scheduled(thread, positional(call, 0), task, positional(call, 2));
    return handle;
}

// call_later(loop, delay, callback, *arguments)
HOOK(call_later)
{
    if (!needs_stand_in(call->stand_in->observer, positional(call, 2)))
        return forward(call);
    object *given = positional(call, 1);
    bool is_number = is_instance(given, &PyFloat_Type) || is_instance(given, &PyLong_Type);
    double delay = is_number ? number_of(given) : 0;
    uint64_t due = mark_time();
    if (delay > 0 && delay < LONGEST_DELAY_SECONDS)
        due += (uint64_t)(delay * NS_PER_SECOND);
    return forward_with_stand_in(call, 2, (struct origin){BY_TIMER, .value = due});
}

// Either loop's create_future(loop), which most tasks call before they first wait.
HOOK(create_future)
{
    struct thread *thread = positional(call, 0) ? this_thread(call->stand_in->observer) : NULL;
    if (thread)
        look_for_eager_task(thread, positional(call, 0));
    return forward(call);
}

vector_function *hook_named(const char *name)
{
    static const struct {
        const char *name;
        vector_function *function;
    } hooks[] = {
        {"_run", run_handle_entry},
        {"_call_soon", queue_handle_entry},
        {"__init__", make_handle_entry},
        {"call_soon", call_soon_entry},
        {"call_later", call_later_entry},
        {"call_soon_threadsafe", call_soon_entry},
        {"create_future", create_future_entry},
    };
    for (size_t i = 0; i < sizeof(hooks) / sizeof(*hooks); i++)
        if (strcmp(name, hooks[i].name) == 0)
            return hooks[i].function;
    return NULL;
}
