// What the symbols of Node's executable, or of libnode or libuv, say.
#pragma once

#include "collector/runtimes/adapter.h"

enum node_probe {
    PROBE_SUBMIT,     // the second argument is the job
    PROBE_QUEUE_WORK, // the second argument is a request that holds it
    PROBE_WORK,       // the first argument is the job
    PROBE_DONE,       // the same
    PROBE_ASYNC_SEND, // the first argument is a handle
    PROBE_ON_MESSAGE, // the first argument is a MessagePort, which holds such a handle
};

// V8 describes its heap, for debuggers, in variables of type int.
enum v8_constant {
    V8_MAP_TYPE,
    V8_FUNCTION_SHARED,
    V8_SHARED_TYPE,
    V8_SHARED_SCOPE,
    V8_SHARED_SCRIPT,
    V8_SCOPE_TYPE,
    V8_SCOPE_LOCAL_COUNT,
    V8_SCOPE_LOCALS,
    V8_SCRIPT_TYPE,
    V8_SCRIPT_NAME,
    V8_SCRIPT_SOURCE,
    V8_CONSTANT_COUNT
};

struct node_program {
    GArray *sites;                         // struct probe_site
    uint64_t constants[V8_CONSTANT_COUNT]; // their addresses; 0 for one that is not there
};

struct node_program *node_program_new(struct module *module);
void node_program_free(void *program);
