// Looks at the program's objects without disturbing it. All of these take NULL for an object, give
// NULL or false where they fail, and leave no exception set. An object that they return is a new
// reference, unless they say that it is borrowed.
#pragma once

#include <stdbool.h>

#include "collector/runtimes/asyncio_native/python.h"

// In every build, the header's last word is the type.
extern size_t object_header_size;

static inline void release(object **reference)
{
    if (*reference)
        Py_DecRef(*reference);
}

#define owned_object __attribute__((cleanup(release))) object

static inline object *retain(object *value)
{
    Py_IncRef(value);
    return value;
}

// Borrowed.
static inline object *type_of(object *value)
{
    return value ? ((object **)((char *)value + object_header_size))[-1] : NULL;
}

static inline bool is_instance(object *value, object *type)
{
    return value && (type_of(value) == type || PyType_IsSubtype(type_of(value), type));
}

void drop_error(void);

static inline object *quietly(object *result)
{
    if (!result)
        drop_error();
    return result;
}

static inline object *attribute(object *owner, object *name)
{
    return owner ? quietly(PyObject_GetAttr(owner, name)) : NULL;
}

object *item(object *owner, object *key);
// Borrowed.
object *tuple_item(object *tuple, ssize_t index);
// With one argument, or with none if that is NULL.
object *call(object *function, object *argument);
// A string in UTF-8, or "". It lasts as long as the string, which is replaced if it has surrogates.
const char *text_of(object **string);
bool attribute_is(object *owner, object *name, const char *text);
bool type_is_named(object *type, const char *name);
// Or -1.
double number_of(object *number);
// Borrowed: the first object that this one holds.
object *first_referent(object *holder);

// A map whose entries go when their keys do. Threads may share it.
struct weak_map {
    object *entries, *forget, *pop;
};

// On failure, an exception is set.
bool weak_map_init(struct weak_map *map);
void weak_map_put(const struct weak_map *map, object *key, object *value);
bool weak_map_has(const struct weak_map *map, object *key);
// Removes the entry, and returns its value.
object *weak_map_take(const struct weak_map *map, object *key);
