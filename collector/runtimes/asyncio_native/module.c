// The extension that runs inside a traced Python, and writes what its tasks do as marks for
// asyncio.c. These are the functions that asyncio_hooks.py calls, start() first.
#include "collector/runtimes/asyncio_native/hooks.h"
#include "collector/runtimes/asyncio_native/stand_in.h"
#include "collector/runtimes/asyncio_native/steps.h"

enum { REFERENCE_COUNT = offsetof(struct observer, frames) / sizeof(object *) };

// start(known, frame_layout)
static object *start(object *module, object *arguments)
{
    struct observer *observer = PyModule_GetState(module);
    struct frame_layout *frames = &observer->frames;
    object *known;
    bool ready =
        PyArg_ParseTuple(arguments, "O(KLKKKK)", &known, &frames->root, &frames->first,
                         &frames->code, &frames->caller, &frames->position, &frames->identity);
#define X(name) ready = ready && (observer->names.name = PyUnicode_InternFromString(#name));
    NAMES(X)
#undef X
#define X(name) ready = ready && (observer->known.name = PyObject_GetAttrString(known, #name));
    KNOWN(X)
#undef X
    ready = ready && (observer->names.function = PyUnicode_InternFromString("__func__")) &&
            weak_map_init(&observer->announced) && weak_map_init(&observer->origins) &&
            (observer->stand_in_type = stand_in_type_new()) &&
            (observer->thread_key = PyObject_Vectorcall(&PyBaseObject_Type, NULL, 0, NULL));
    if (!ready)
        return NULL;
    this_thread(observer);
    return retain(NONE);
}

// hook(name, method) returns the stand-in for that method.
static object *hook(object *module, object *arguments)
{
    const char *name;
    object *method;
    if (!PyArg_ParseTuple(arguments, "sO", &name, &method))
        return NULL;
    vector_function *function = hook_named(name);
    return function ? stand_in_new(module, method, function)
                    : PyErr_Format(PyExc_ValueError, "there is no hook for %s", name);
}

// hold(lock, is_taken)
static object *hold(object *module, object *arguments)
{
    object *lock;
    int is_taken;
    if (!PyArg_ParseTuple(arguments, "Op", &lock, &is_taken))
        return NULL;
    struct thread *thread = this_thread(PyModule_GetState(module));
    if (thread)
        note(thread, (struct mark){MARK_HOLD, is_taken, .ts = mark_time(), .value = key_of(lock)});
    return retain(NONE);
}

// submit_job(job, name)
static object *submit_job(object *module, object *arguments)
{
    object *job, *name;
    if (!PyArg_ParseTuple(arguments, "OU", &job, &name))
        return NULL;
    struct thread *thread = this_thread(PyModule_GetState(module));
    if (thread) {
        announce(thread, job, MARK_SPAWN, mark_time(), name);
        mark_writer_flush(&thread->writer); // ahead of the worker's marks
    }
    return retain(NONE);
}

// Returns the key for end_job(), or None if the job was not submitted.
static object *begin_job(object *module, object *job)
{
    struct observer *observer = PyModule_GetState(module);
    owned_object *was_announced = weak_map_take(&observer->announced, job);
    struct thread *thread = was_announced ? this_thread(observer) : NULL;
    if (!thread)
        return retain(NONE);
    note(thread, (struct mark){MARK_RUN, .ts = mark_time(), .key = key_of(job)});
    return quietly(PyLong_FromLong((long)key_of(job))) ?: retain(NONE);
}

static object *end_job(object *module, object *key)
{
    struct thread *thread = this_thread(PyModule_GetState(module));
    if (thread) {
        note(thread, (struct mark){MARK_END, .ts = mark_time(), .key = PyLong_AsLong(key)});
        mark_writer_flush(&thread->writer); // before the key is reused
    }
    return retain(NONE);
}

static object *after_fork(object *module, object *unused)
{
    (void)unused;
    struct observer *observer = PyModule_GetState(module);
    PyDict_Clear(observer->announced.entries);
    object *locals = PyThreadState_GetDict();
    if (locals && PyDict_GetItem(locals, observer->thread_key))
        thread_restart(this_thread(observer));
    return retain(NONE);
}

// The state is never cleared, since a finaliser may still call a hook. Its cycles all pass through
// classes or dictionaries, which are.
static int traverse(object *module, visitor *visit, void *data)
{
    object **references = PyModule_GetState(module);
    int result = 0;
    for (size_t i = 0; !result && i < REFERENCE_COUNT; i++)
        result = references[i] ? visit(references[i], data) : 0;
    return result;
}

static void free_state(object *module)
{
    object **references = PyModule_GetState(module);
    for (size_t i = 0; i < REFERENCE_COUNT; i++)
        release(&references[i]);
}

static const struct method_definition methods[] = {
    {"start", start, METH_VARARGS, NULL},
    {"hook", hook, METH_VARARGS, NULL},
    {"hold", hold, METH_VARARGS, NULL},
    {"submit_job", submit_job, METH_VARARGS, NULL},
    {"begin_job", begin_job, METH_O, NULL},
    {"end_job", end_job, METH_O, NULL},
    {"after_fork", after_fork, METH_NOARGS, NULL},
    {},
};

// Newest first, since a version refuses any that it does not know.
static const struct slot slots[] = {
    {MOD_GIL, (void *)GIL_NOT_USED},
    {MOD_MULTIPLE_INTERPRETERS, (void *)PER_INTERPRETER_GIL_SUPPORTED},
    {},
};

static struct {
    _Alignas(16) char room_for_header[64];
    struct module_definition module;
} definition = {.module = {.name = "whywait",
                           .state_size = sizeof(struct observer),
                           .methods = methods,
                           .traverse = traverse,
                           .free = free_state}};

__attribute__((visibility("default"))) object *PyInit_whywait(void)
{
    owned_object *size = PyObject_GetAttrString(&PyBaseObject_Type, "__basicsize__");
    if (!size)
        return NULL;
    object_header_size = PyLong_AsLong(size);
    if (object_header_size > sizeof(definition.room_for_header))
        return PyErr_Format(PyExc_ValueError, "objects have an unknown layout");
    unsigned minor_version = Py_Version >> 16 & 0xff;
    definition.module.slots = slots + (minor_version < 13) + (minor_version < 12);
    return PyModuleDef_Init((char *)&definition.module - object_header_size);
}
