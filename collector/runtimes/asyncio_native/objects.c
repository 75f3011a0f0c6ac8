#include "collector/runtimes/asyncio_native/objects.h"

#include <string.h>

size_t object_header_size;

// A look runs bytecode only if the program's class asks for it, as with a property. Ctrl-C could
// arrive just then, and must not be lost.
void drop_error(void)
{
    bool interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
    PyErr_Clear();
    if (interrupted)
        PyErr_SetInterrupt();
}

object *item(object *owner, object *key)
{
    return owner ? quietly(PyObject_GetItem(owner, key)) : NULL;
}

object *tuple_item(object *tuple, ssize_t index)
{
    bool exists = type_of(tuple) == &PyTuple_Type && index < PyTuple_Size(tuple);
    return exists ? PyTuple_GetItem(tuple, index) : NULL;
}

object *call(object *function, object *argument)
{
    return quietly(PyObject_Vectorcall(function, &argument, argument != NULL, NULL));
}

const char *text_of(object **string)
{
    if (!*string)
        return "";
    const char *text = PyUnicode_AsUTF8AndSize(*string, NULL);
    if (text)
        return text;
    drop_error();
    owned_object *original = *string;
    *string = quietly(PyUnicode_AsEncodedString(original, "utf-8", "replace"));
    return *string ? PyBytes_AsString(*string) : "";
}

bool attribute_is(object *owner, object *name, const char *text)
{
    owned_object *value = attribute(owner, name);
    return strcmp(text_of(&value), text) == 0;
}

bool type_is_named(object *type, const char *name)
{
    owned_object *own = type ? quietly(PyType_GetName(type)) : NULL;
    return strcmp(text_of(&own), name) == 0;
}

double number_of(object *number)
{
    double value = number ? PyFloat_AsDouble(number) : -1;
    if (value == -1)
        drop_error();
    return value;
}

static int keep_first(object *referent, void *first)
{
    *(object **)first = referent;
    return 1;
}

object *first_referent(object *holder)
{
    object *first = NULL;
    traverser *traverse = holder ? PyType_GetSlot(type_of(holder), TP_TRAVERSE) : NULL;
    if (traverse)
        traverse(holder, keep_first, &first);
    return first;
}

static object *forget(object *entries, object *reference)
{
    if (PyDict_DelItem(entries, reference) < 0)
        drop_error();
    return retain(NONE);
}

bool weak_map_init(struct weak_map *map)
{
    static const struct method_definition method = {"forget", forget, METH_O, NULL};
    return (map->entries = PyDict_New()) &&
           (map->forget = PyCFunction_NewEx(&method, map->entries, NULL)) &&
           (map->pop = PyObject_GetAttrString(map->entries, "pop"));
}

void weak_map_put(const struct weak_map *map, object *key, object *value)
{
    owned_object *reference = key && value ? PyWeakref_NewRef(key, map->forget) : NULL;
    if (!reference || PyDict_SetItem(map->entries, reference, value) < 0)
        drop_error();
}

static object *reference_to_find(const struct weak_map *map, object *key)
{
    return key && PyDict_Size(map->entries) ? quietly(PyWeakref_NewRef(key, NULL)) : NULL;
}

bool weak_map_has(const struct weak_map *map, object *key)
{
    owned_object *reference = reference_to_find(map, key);
    int found = reference ? PyDict_Contains(map->entries, reference) : 0;
    if (found < 0)
        drop_error();
    return found > 0;
}

object *weak_map_take(const struct weak_map *map, object *key)
{
    owned_object *reference = reference_to_find(map, key);
    if (!reference)
        return NULL;
    object *arguments[] = {reference, reference};
    owned_object *value = quietly(PyObject_Vectorcall(map->pop, arguments, 2, NULL));
    return value == reference ? NULL : retain(value);
}
