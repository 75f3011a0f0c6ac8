// A callable that takes the place of a method or a callback. Unlike a wrapper in Python, it has no
// frame. Its attributes, class and text are those of its target.
#pragma once

#include "collector/runtimes/asyncio_native/observer.h"

// It follows the object's header.
struct stand_in {
    vector_function *function;
    object *weak_references;
    object *target, *module;
    struct observer *observer; // the module's
    struct origin origin;      // of a callback
};

// On failure, these two set an exception.
object *stand_in_type_new(void);
object *stand_in_new(object *module, object *target, vector_function *function);

static inline struct stand_in *stand_in_of(object *self)
{
    return (struct stand_in *)((char *)self + object_header_size);
}
