// What the stand-ins for a loop's methods do. Each calls its target exactly once, and returns or
// raises what that does. A call whose arguments it does not understand goes unobserved.
#pragma once

#include "collector/runtimes/asyncio_native/python.h"

// By the names that asyncio_hooks.py uses. NULL for any other.
vector_function *hook_named(const char *name);
