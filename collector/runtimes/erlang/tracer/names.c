#include "collector/runtimes/erlang/tracer/names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collector/runtimes/erlang/tracer/notes.h"

enum { ATOM_SIZE = 256, TEXT_SIZE = 1024, MOST_FRAMES = 16, CACHE_BITS = 12 };

struct known_frame {
    const void *address;
    uint32_t caller, stack;
};

static __thread struct known_frame *known_frames;
static __thread uint32_t stack_count;

// As Elixir writes its own: without the prefix of its modules.
static void spell_atom(struct env *env, term atom, char text[static 2 * ATOM_SIZE])
{
    char latin[ATOM_SIZE] = "";
    if (!enif_get_atom(env, atom, latin, sizeof(latin), NIF_LATIN1))
        latin[0] = '?';
    size_t prefix = strncmp(latin, "Elixir.", strlen("Elixir.")) ? 0 : strlen("Elixir.");
    for (const unsigned char *letter = (unsigned char *)latin + prefix; *letter; letter++) {
        if (*letter >= 0x80)
            *text++ = (char)(0xc0 | *letter >> 6);
        *text++ = (char)(*letter >= 0x80 ? *letter & 0xbf : *letter);
    }
    *text = '\0';
}

static void spell_function(struct env *env, struct function function, char text[static TEXT_SIZE])
{
    char module[2 * ATOM_SIZE], name[2 * ATOM_SIZE];
    spell_atom(env, function.module, module);
    spell_atom(env, function.name, name);
    bool is_elixir = *module >= 'A' && *module <= 'Z';
    (void)snprintf(text, TEXT_SIZE, "%.200s%c%.200s/%u", module, is_elixir ? '.' : ':', name,
                   (unsigned)function.arity);
}

static void note_function(struct env *env, struct function function)
{
    char text[TEXT_SIZE];
    spell_function(env, function, text);
    note_text(text);
}

bool note_name(struct env *env, term name)
{
    char text[2 * ATOM_SIZE];
    long arity;
    if (is_atom(name)) {
        spell_atom(env, name, text);
        note_text(text);
        return true;
    }
    if (tuple_size(name) != 3 || !enif_get_long(env, tuple_element(name, 3), &arity))
        return false;
    note_function(env, (struct function){tuple_element(name, 1), tuple_element(name, 2), arity});
    return true;
}

void note_spawned_call(struct env *env, term call)
{
    term arguments = tuple_element(call, 3), first = list_element(arguments, 1);
    struct function function = {tuple_element(call, 1), tuple_element(call, 2), 0};
    for (term rest = arguments; is_cons(rest); rest = words_of(rest)[1])
        function.arity++;
    bool applies_fun = function.module == atoms.erlang && function.name == atoms.apply && first &&
                       enif_is_fun(env, first);
    const struct function *applied = applies_fun ? function_of_fun(first) : NULL;
    note_function(env, applied ? *applied : function);
}

// OTP's own modules are compiled in their folder, and Elixir's from the top of theirs.
static bool is_of_library(const char *function)
{
    static const char *const modules[] = {
        "gen:",       "gen_server:", "gen_statem:", "gen_event:", "proc_lib:",  "timer:",
        "prim_inet:", "gen_tcp:",    "inet_tcp:",   "gen_udp:",   "inet:",      "erlang:",
        "lists:",     "io:",         "prim_eval:",  "erl_eval:",  "GenServer.", "Task.",
        "Process.",   "Enum.",       "Agent."};
    for (size_t i = 0; i < sizeof(modules) / sizeof(*modules); i++)
        if (strncmp(function, modules[i], strlen(modules[i])) == 0)
            return true;
    return false;
}

static uint32_t define_frame(struct env *env, uint32_t caller, const void *address)
{
    struct code_place place = code_place_of(address);
    if (!place.function)
        return caller;
    char text[TEXT_SIZE];
    spell_function(env, *place.function, text);
    size_t length = strlen(text);
    if (place.line && enif_get_string(env, place.files[place.file], text + length + 1,
                                      sizeof(text) - length - 1, NIF_LATIN1) > 0)
        text[length] = '\n';
    note_text(text);
    note((struct mark){.kind = MARK_FRAME,
                       .how = is_of_library(text),
                       .number = ++stack_count,
                       .key = caller,
                       .value = place.line});
    return stack_count;
}

static uint32_t push_frame(struct env *env, uint32_t caller, const void *address)
{
    uint64_t hash = ((uintptr_t)address + ((uint64_t)caller << 32)) * 0x9e3779b97f4a7c15U;
    struct known_frame *known = &known_frames[hash >> (64 - CACHE_BITS)];
    if (known->address != address || known->caller != caller)
        *known = (struct known_frame){address, caller, define_frame(env, caller, address)};
    return known->stack;
}

uint32_t note_stack(struct env *env, const struct process *process)
{
    known_frames = known_frames ?: calloc(1 << CACHE_BITS, sizeof(*known_frames));
    if (!known_frames)
        return 0;
    const void *callers[MOST_FRAMES];
    uint32_t stack = 0;
    for (size_t i = process_callers(process, callers, MOST_FRAMES); i--;)
        stack = push_frame(env, stack, (const char *)callers[i] - 1);
    return push_frame(env, stack, process_position(process));
}
