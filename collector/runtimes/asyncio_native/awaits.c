#include "collector/runtimes/asyncio_native/awaits.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 64, MAX_STACKS = 50000 };

struct known_stack {
    object *code; // held, so that its address stays its own. NULL in an empty slot
    uint32_t caller, offset;
    uint32_t number;
    enum wait_kind wait; // of a task that is suspended with this frame innermost
};

void stacks_clear(struct stacks *stacks)
{
    struct stacks old = *stacks;
    *stacks = (struct stacks){};
    for (uint32_t i = 0; i < old.capacity; i++)
        release(&old.slots[i].code);
    free(old.slots);
}

// The slot that has this stack, or else the empty one for it.
static struct known_stack *slot_for(const struct stacks *stacks, const struct known_stack *stack)
{
    uint64_t mixed = key_of(stack->code) + ((uint64_t)stack->caller << 20) + stack->offset;
    for (uint32_t i = mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32;; i++) {
        struct known_stack *slot = &stacks->slots[i & (stacks->capacity - 1)];
        if (!slot->code || (slot->code == stack->code && slot->caller == stack->caller &&
                            slot->offset == stack->offset))
            return slot;
    }
}

static bool make_room(struct stacks *stacks)
{
    if (stacks->count < stacks->capacity / 2)
        return true;
    struct stacks larger = {NULL, 2 * stacks->capacity ?: FIRST_CAPACITY, stacks->count};
    if (!(larger.slots = calloc(larger.capacity, sizeof(*larger.slots))))
        return false;
    for (uint32_t i = 0; i < stacks->capacity; i++)
        if (stacks->slots[i].code)
            *slot_for(&larger, &stacks->slots[i]) = stacks->slots[i];
    free(stacks->slots);
    *stacks = larger;
    return true;
}

static enum wait_kind wait_in(const char *asyncio_function)
{
    static const struct {
        const char *function;
        enum wait_kind wait;
    } waits[] = {
        {"sleep", FOR_SLEEP},
        {"_wait", FOR_CHILD},
        {"TaskGroup.__aexit__", FOR_CHILD},
        {"TaskGroup._aexit", FOR_CHILD},
        {"BaseSubprocessTransport._wait", FOR_CHILD},
        {"FlowControlMixin._drain_helper", FOR_DRAINING},
        {"BaseSelectorEventLoop.sock_sendall", FOR_DRAINING},
        {"BaseSelectorEventLoop.sock_connect", FOR_CONNECTION},
        {"Lock.acquire", FOR_LOCK},
        {"Semaphore.acquire", FOR_SEMAPHORE},
        {"Queue.get", FOR_ITEM},
        {"Queue.put", FOR_ROOM},
        {"Event.wait", FOR_EVENT},
        {"Condition.wait", FOR_CONDITION},
    };
    for (size_t i = 0; i < sizeof(waits) / sizeof(*waits); i++)
        if (strcmp(asyncio_function, waits[i].function) == 0)
            return waits[i].wait;
    return FOR_FUTURE;
}

// The rest of the text, or NULL if it does not begin so.
static const char *after(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static struct known_stack define(struct thread *thread, struct known_stack stack, object *frame)
{
    const struct observer *observer = thread->observer;
    owned_object *function = attribute(stack.code, observer->names.co_qualname);
    owned_object *file = attribute(stack.code, observer->names.co_filename);
    owned_object *library = retain(observer->known.standard_library);
    owned_object *both =
        function && file ? quietly(PyUnicode_FromFormat("%U\n%U", function, file)) : NULL;
    const char *text = text_of(&both), *path = text_of(&file);
    const char *in_library = after(path, text_of(&library));
    stack.wait = after(in_library, "asyncio/") ? wait_in(text_of(&function)) : FOR_FUTURE;
    int line = PyFrame_GetLineNumber(frame);
    if (!stack.caller && thread->stacks.count > MAX_STACKS)
        stacks_clear(&thread->stacks);
    if (!make_room(&thread->stacks))
        return stack;
    struct known_stack *slot = slot_for(&thread->stacks, &stack);
    if (slot->code) // by a finaliser, meanwhile
        return *slot;
    retain(stack.code);
    stack.number = ++thread->stacks.count;
    *slot = stack;
    struct mark mark = {.kind = MARK_FRAME,
                        .how = in_library || after(path, "<frozen ") ||
                               strstr(path, "/site-packages/") || strstr(path, "/dist-packages/"),
                        .number = stack.number,
                        .key = stack.caller,
                        .value = line > 0 ? line : 0};
    note_with_text(thread, mark, text);
    return stack;
}

static struct known_stack stack_of(struct thread *thread, uint32_t caller, object *frame)
{
    owned_object *code = PyFrame_GetCode(frame);
    owned_object *offset = attribute(frame, thread->observer->names.f_lasti);
    struct known_stack stack = {code, caller, .offset = offset ? PyLong_AsLong(offset) : 0};
    const struct known_stack *slot =
        thread->stacks.capacity ? slot_for(&thread->stacks, &stack) : NULL;
    return slot && slot->code ? *slot : define(thread, stack, frame);
}

// Returns what an awaitable awaits in turn, and gives its frame if it has one.
static object *look_inside(const struct observer *observer, object *awaitable, object **frame)
{
    const struct names *names = &observer->names;
    object *type = type_of(awaitable);
    if (type == observer->known.coroutine) {
        *frame = attribute(awaitable, names->cr_frame);
        return attribute(awaitable, names->cr_await);
    }
    if (type == observer->known.generator) {
        *frame = attribute(awaitable, names->gi_frame);
        return attribute(awaitable, names->gi_yieldfrom);
    }
    if (type == observer->known.async_generator) {
        *frame = attribute(awaitable, names->ag_frame);
        return attribute(awaitable, names->ag_await);
    }
    bool is_wrapper = type_is_named(type, "coroutine_wrapper") ||
                      type_is_named(type, "async_generator_asend") ||
                      type_is_named(type, "async_generator_athrow");
    return is_wrapper ? retain(first_referent(awaitable)) : NULL;
}

static struct known_stack follow_awaits(struct thread *thread, object *task, object **innermost)
{
    const struct observer *observer = thread->observer;
    struct known_stack stack = {};
    owned_object *link = attribute(task, observer->names._coro);
    while (link && link != NONE && type_of(link) != observer->known.future_iterator) {
        owned_object *outer = link, *frame = NULL;
        link = look_inside(observer, outer, &frame);
        if (frame && frame != NONE) {
            stack = stack_of(thread, stack.number, frame);
            release(innermost);
            *innermost = retain(frame);
        }
    }
    return stack;
}

static object *local_of(const struct names *names, object *frame, object *name)
{
    owned_object *locals = attribute(frame, names->f_locals);
    return item(locals, name);
}

// Not with str(), which runs the handlers of pending signals: what they raised would be lost.
static object *address_in(const struct names *names, object *frame)
{
    owned_object *address = local_of(names, frame, names->address);
    object *host = tuple_item(address, 0) ?: address, *port = tuple_item(address, 1);
    owned_object *name = is_instance(host, &PyUnicode_Type) ? retain(host)
                         : is_instance(host, &PyBytes_Type) ? quietly(PyBytes_Repr(host, 1))
                                                            : NULL;
    if (!name || !is_instance(port, &PyLong_Type))
        return retain(name);
    long number = PyLong_AsLong(port);
    if (number == -1)
        drop_error();
    return quietly(PyUnicode_FromFormat("%U:%ld", name, number));
}

void note_suspension(struct thread *thread, object *task, uint64_t ts)
{
    const struct names *names = &thread->observer->names;
    owned_object *frame = NULL, *address = NULL;
    struct known_stack stack = follow_awaits(thread, task, &frame);
    struct mark mark = {MARK_SUSPEND, stack.wait, stack.number, ts, key_of(task), 0};
    owned_object *waiter = attribute(task, names->_fut_waiter);
    if (waiter == NONE) {
        mark.how = FOR_TURN;
    } else if (stack.wait >= FOR_LOCK) {
        owned_object *resource = local_of(names, frame, names->self);
        mark.value = key_of(resource);
    } else if (stack.wait == FOR_CONNECTION) {
        address = address_in(names, frame);
    } else if (is_joinable(&thread->observer->known, waiter)) {
        mark.how = FOR_CHILD;
    }
    if (address)
        note_with_text(thread, mark, text_of(&address));
    else
        note(thread, mark);
}
