// The little of Erlang's NIF interface that the tracer uses, so that building needs no Erlang.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t term;
struct env;

struct nif_function {
    const char *name;
    unsigned arity;
    term (*call)(struct env *env, int count, const term *arguments);
    unsigned flags;
};

struct nif_library {
    int major, minor;
    const char *module;
    int function_count;
    const struct nif_function *functions;
    int (*load)(struct env *env, void **data, term argument);
    void *reload, *upgrade, *unload;
    const char *variant;
    unsigned options;
};

enum { NIF_LATIN1 = 1, NIF_NANOSECONDS = 3 };

term enif_make_atom(struct env *env, const char *name);
int enif_get_atom(struct env *env, term atom, char *text, unsigned size, int encoding);
int enif_get_string(struct env *env, term list, char *text, unsigned size, int encoding);
int enif_get_long(struct env *env, term integer, long *value);
int enif_get_map_value(struct env *env, term map, term key, term *value);
int enif_is_fun(struct env *env, term value);
int64_t enif_monotonic_time(int unit);
