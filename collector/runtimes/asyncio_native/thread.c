// A thread's state begins at its first hook, and ends with Python's own state for that thread.
#include <stdlib.h>

#include "collector/runtimes/asyncio_native/awaits.h"

enum { MAX_TEXT = 600 };

void note_with_text(struct thread *thread, struct mark mark, const char *text)
{
    mark_writer_text(&thread->writer, text, strnlen(text, MAX_TEXT));
    note(thread, mark);
}

static void forget_objects(struct thread *thread)
{
    owned_object *eager = thread->eager;
    thread->eager = NULL;
    stacks_clear(&thread->stacks);
}

void thread_restart(struct thread *thread)
{
    const struct observer *observer = thread->observer;
    struct frame_layout frames = observer->frames;
    if (frames.root)
        frames.root += key_of(PyThreadState_Get());
    thread->owner = PyThread_get_thread_ident();
    thread->tid = PyThread_get_thread_native_id();
    thread->activity = (struct activity){};
    thread->idle_since = 0;
    mark_writer_begin(&thread->writer, ADAPTER_ASYNCIO, frames);
    owned_object *library = retain(observer->known.standard_library);
    struct mark hello = {.kind = MARK_HELLO,
                         .how = Py_Version >> 16 & 0xff,
                         .key = thread->tid,
                         .value = key_of(observer->known.code)};
    note_with_text(thread, hello, text_of(&library));
    mark_writer_flush(&thread->writer);
    forget_objects(thread);
}

// At shutdown and after a fork, another thread does this, and the observer may be gone.
static void free_thread(object *capsule)
{
    struct thread *thread = PyCapsule_GetPointer(capsule, NULL);
    if (thread->owner == PyThread_get_thread_ident())
        mark_writer_flush(&thread->writer);
    *(volatile __u64 *)&thread->writer.head.magic = 0;
    forget_objects(thread);
    free(thread);
}

static struct thread *add_thread(struct observer *observer, object *locals)
{
    struct thread *thread = calloc(1, sizeof(*thread));
    owned_object *capsule = thread ? quietly(PyCapsule_New(thread, NULL, free_thread)) : NULL;
    if (!capsule) {
        free(thread);
        return NULL;
    }
    if (PyDict_SetItem(locals, observer->thread_key, capsule) < 0) {
        drop_error();
        return NULL;
    }
    thread->observer = observer;
    thread_restart(thread);
    return thread;
}

struct thread *this_thread(struct observer *observer)
{
    object *locals = PyThreadState_GetDict();
    if (!locals)
        return NULL;
    object *capsule = PyDict_GetItem(locals, observer->thread_key);
    return capsule ? PyCapsule_GetPointer(capsule, NULL) : add_thread(observer, locals);
}
