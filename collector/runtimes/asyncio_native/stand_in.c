#include "collector/runtimes/asyncio_native/stand_in.h"

static object *get_attribute(object *self, object *name)
{
    owned_object *copy = retain(name);
    const char *text = text_of(&copy);
    bool is_own = strcmp(text, "__call__") == 0 || strcmp(text, "__get__") == 0 ||
                  strcmp(text, "__reduce_ex__") == 0;
    return is_own ? PyObject_GenericGetAttr(self, name)
                  : PyObject_GetAttr(stand_in_of(self)->target, name);
}

static int set_attribute(object *self, object *name, object *value)
{
    return PyObject_SetAttr(stand_in_of(self)->target, name, value);
}

static object *represent(object *self)
{
    return PyObject_Repr(stand_in_of(self)->target);
}

static object *describe(object *self)
{
    return PyObject_Str(stand_in_of(self)->target);
}

static object *bind_to(object *self, object *instance, object *type)
{
    (void)type;
    if (!instance || instance == NONE)
        return retain(self);
    object *arguments[] = {self, instance};
    return PyObject_Vectorcall(stand_in_of(self)->observer->known.method, arguments, 2, NULL);
}

// A function is pickled by its name, and is its own copy.
static object *reduce(object *self, object *protocol)
{
    (void)protocol;
    const struct stand_in *stand_in = stand_in_of(self);
    return PyObject_GetAttr(stand_in->target, stand_in->observer->names.__qualname__);
}

// It needs no way to be cleared: a cycle through it also passes through whatever holds it.
static int traverse(object *self, visitor *visit, void *data)
{
    object *held[] = {type_of(self), stand_in_of(self)->target, stand_in_of(self)->module};
    int result = 0;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the elements are pointers
    for (size_t i = 0; !result && i < sizeof(held) / sizeof(*held); i++)
        result = held[i] ? visit(held[i], data) : 0;
    return result;
}

static void deallocate(object *self)
{
    struct stand_in *stand_in = stand_in_of(self);
    PyObject_GC_UnTrack(self);
    if (stand_in->weak_references)
        PyObject_ClearWeakRefs(self);
    owned_object *type = type_of(self), *module = stand_in->module, *target = stand_in->target;
    PyObject_GC_Del(self);
}

object *stand_in_type_new(void)
{
    static const struct method_definition methods[] = {{"__reduce_ex__", reduce, METH_O, NULL}, {}};
    const struct member_definition members[] = {
        {"__vectorcalloffset__", MEMBER_SSIZE_T,
         object_header_size + offsetof(struct stand_in, function), MEMBER_READONLY, NULL},
        {"__weaklistoffset__", MEMBER_SSIZE_T,
         object_header_size + offsetof(struct stand_in, weak_references), MEMBER_READONLY, NULL},
        {},
    };
    const struct slot slots[] = {
        {TP_CALL, PyVectorcall_Call},
        {TP_DEALLOC, deallocate},
        {TP_DESCR_GET, bind_to},
        {TP_GETATTRO, get_attribute},
        {TP_SETATTRO, set_attribute},
        {TP_REPR, represent},
        {TP_STR, describe},
        {TP_TRAVERSE, traverse},
        {TP_METHODS, methods},
        {TP_MEMBERS, members},
        {},
    };
    return PyType_FromSpec(&(struct type_specification){
        .name = "whywait.StandIn",
        .size = object_header_size + sizeof(struct stand_in),
        .flags = TYPE_DISALLOW_INSTANTIATION | TYPE_IMMUTABLE | TYPE_HAVE_VECTORCALL |
                 TYPE_HAVE_GC | TYPE_METHOD_DESCRIPTOR,
        .slots = slots});
}

object *stand_in_new(object *module, object *target, vector_function *function)
{
    struct observer *observer = PyModule_GetState(module);
    object *self = PyType_GenericAlloc(observer->stand_in_type, 0);
    if (self)
        *stand_in_of(self) = (struct stand_in){.function = function,
                                               .target = retain(target),
                                               .module = retain(module),
                                               .observer = observer};
    return self;
}
