// The little of CPython's stable ABI that the extension uses, so that building needs no Python.
// Vector calls joined that ABI in 3.12, and are the same in 3.11.
//
// An object's header is longer in a free-threaded build. Nothing here has its size built in.
#pragma once

#include <stddef.h>
#include <sys/types.h>

typedef struct object object;

typedef object *vector_function(object *callable, object *const *arguments, size_t count,
                                object *keywords);
typedef int visitor(object *referent, void *data);
typedef int traverser(object *self, visitor *visit, void *data);

// This bit of a vector call's count lets the callee use the slot before the arguments.
#define ARGUMENTS_OFFSET ((size_t)1 << (8 * sizeof(size_t) - 1))

enum { METH_VARARGS = 1, METH_NOARGS = 4, METH_O = 8 };

struct method_definition {
    const char *name;
    object *(*function)(object *self, object *argument);
    int flags;
    const char *doc;
};

enum { MEMBER_SSIZE_T = 19, MEMBER_READONLY = 1 };

struct member_definition {
    const char *name;
    int type;
    ssize_t offset;
    int flags;
    const char *doc;
};

struct slot {
    int number;
    const void *value;
};

enum {
    TP_CALL = 50,
    TP_DEALLOC = 52,
    TP_DESCR_GET = 54,
    TP_GETATTRO = 58,
    TP_METHODS = 64,
    TP_REPR = 66,
    TP_SETATTRO = 69,
    TP_STR = 70,
    TP_TRAVERSE = 71,
    TP_MEMBERS = 72,
};

enum {
    TYPE_DISALLOW_INSTANTIATION = 1 << 7,
    TYPE_IMMUTABLE = 1 << 8,
    TYPE_HAVE_VECTORCALL = 1 << 11,
    TYPE_HAVE_GC = 1 << 14,
    TYPE_METHOD_DESCRIPTOR = 1 << 17,
};

struct type_specification {
    const char *name;
    int size, item_size;
    unsigned flags;
    const struct slot *slots;
};

enum { MOD_MULTIPLE_INTERPRETERS = 3, PER_INTERPRETER_GIL_SUPPORTED = 2 }; // from 3.12
enum { MOD_GIL = 4, GIL_NOT_USED = 1 };                                    // from 3.13

// It follows an object's header.
struct module_definition {
    void *interpreters_own[3];
    const char *name, *doc;
    ssize_t state_size;
    const struct method_definition *methods;
    const struct slot *slots;
    traverser *traverse;
    int (*clear)(object *module);
    void (*free)(object *module);
};

extern const unsigned long Py_Version;
extern object _Py_NoneStruct, PyBaseObject_Type, PyBytes_Type, PyCFunction_Type, PyFloat_Type,
    PyLong_Type, PyTuple_Type, PyUnicode_Type;
extern object *PyExc_KeyboardInterrupt, *PyExc_ValueError;
#define NONE (&_Py_NoneStruct)

void Py_IncRef(object *value);
void Py_DecRef(object *value);
int PyArg_ParseTuple(object *arguments, const char *format, ...);

void PyErr_Clear(void);
int PyErr_ExceptionMatches(object *type);
void PyErr_Fetch(object **type, object **value, object **traceback);
object *PyErr_Format(object *type, const char *format, ...);
void PyErr_Restore(object *type, object *value, object *traceback);
void PyErr_SetInterrupt(void);

void PyObject_ClearWeakRefs(object *value);
void PyObject_GC_Del(void *value);
void PyObject_GC_UnTrack(void *value);
object *PyObject_GenericGetAttr(object *owner, object *name);
object *PyObject_GetAttr(object *owner, object *name);
object *PyObject_GetAttrString(object *owner, const char *name);
object *PyObject_GetItem(object *owner, object *key);
object *PyObject_Repr(object *value);
int PyObject_SetAttr(object *owner, object *name, object *value);
object *PyObject_Str(object *value);
object *PyObject_Vectorcall(object *callable, object *const *arguments, size_t count,
                            object *keywords);
object *PyVectorcall_Call(object *callable, object *arguments, object *keywords);

object *PyType_FromSpec(const struct type_specification *specification);
object *PyType_GenericAlloc(object *type, ssize_t items);
object *PyType_GetName(object *type);
void *PyType_GetSlot(object *type, int number);
int PyType_IsSubtype(object *type, object *base);

char *PyBytes_AsString(object *bytes);
object *PyBytes_FromStringAndSize(const char *data, ssize_t size);
object *PyBytes_Repr(object *bytes, int smart_quotes);
void *PyCapsule_GetPointer(object *capsule, const char *name);
object *PyCapsule_New(void *pointer, const char *name, void (*destroy)(object *capsule));
void *PyCFunction_GetFunction(object *function);
object *PyCFunction_GetSelf(object *function);
object *PyCFunction_NewEx(const struct method_definition *method, object *self, object *module);
void PyDict_Clear(object *dict);
int PyDict_Contains(object *dict, object *key);
int PyDict_DelItem(object *dict, object *key);
object *PyDict_GetItem(object *dict, object *key);
object *PyDict_New(void);
int PyDict_Next(object *dict, ssize_t *position, object **key, object **value);
int PyDict_SetItem(object *dict, object *key, object *value);
ssize_t PyDict_Size(object *dict);
double PyFloat_AsDouble(object *number);
object *PyFrame_GetCode(object *frame);
int PyFrame_GetLineNumber(object *frame);
long PyLong_AsLong(object *number);
object *PyLong_FromLong(long number);
void *PyModule_GetState(object *module);
object *PyModuleDef_Init(void *definition);
object *PySequence_Tuple(object *sequence);
object *PyTuple_GetItem(object *tuple, ssize_t index);
ssize_t PyTuple_Size(object *tuple);
object *PyUnicode_AsEncodedString(object *text, const char *encoding, const char *errors);
const char *PyUnicode_AsUTF8AndSize(object *text, ssize_t *size);
object *PyUnicode_FromFormat(const char *format, ...);
object *PyUnicode_InternFromString(const char *text);
object *PyWeakref_NewRef(object *referent, object *callback);

unsigned long PyThread_get_thread_ident(void);
unsigned long PyThread_get_thread_native_id(void);
void *PyThreadState_Get(void);
object *PyThreadState_GetDict(void);
