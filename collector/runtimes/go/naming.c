// Names a goroutine after its function and the place of its `go` statement.
#include <string.h>

#include "collector/runtimes/go/program.h"
#include "store/id_map.h"

// Such as the closure in WaitGroup.Go or errgroup's Go: it only calls the function it was given.
static bool is_launcher(const struct go_function *function)
{
    return strstr(function->name, ").Go.func") || strstr(function->name, ").TryGo.func");
}

static bool function_starting_at(const struct go_table *table, uint64_t address,
                                 struct go_function *function)
{
    return go_function_at(table, address, function) && function->start == address;
}

static struct go_function function_to_show(const struct go_table *table, struct go_function outer,
                                           const struct go_origin *origin)
{
    struct go_function first, second;
    if (!outer.is_wrapper && !is_launcher(&outer))
        return outer;
    if (function_starting_at(table, go_wrapped(table, &outer), &first) ||
        function_starting_at(table, origin->called, &first))
        return first;
    bool has_first = function_starting_at(table, origin->captured[0], &first);
    bool has_second = function_starting_at(table, origin->captured[1], &second);
    // A wrapper holds its function before that function's arguments.
    return has_first && (outer.is_wrapper || !has_second)  ? first
           : has_second && !has_first && !outer.is_wrapper ? second
                                                           : outer;
}

static char *make_name(const struct go_table *table, const struct go_origin *origin)
{
    struct go_function outer;
    if (!function_starting_at(table, origin->function, &outer))
        return g_strdup(go_function_at(table, origin->function, &outer) ? "call from C"
                                                                        : "goroutine");
    if (strcmp(outer.name, "runtime.main") == 0)
        return g_strdup(GO_MAIN);
    GString *name = g_string_new(function_to_show(table, outer, origin).name);
    if (g_str_has_suffix(name->str, "-fm")) // a method value
        g_string_truncate(name, name->len - strlen("-fm"));
    struct frame frames[GO_MAX_INLINED];
    uint64_t site =
        is_launcher(&outer) && origin->spawner_called ? origin->spawner_called : origin->spawned_at;
    if (go_frames(table, site - 1, frames) && frames[0].file) {
        const char *slash = strrchr(frames[0].file, '/');
        g_string_append_printf(name, " (%s:%d)", slash ? slash + 1 : frames[0].file,
                               frames[0].line);
    }
    return g_string_free(name, false);
}

const char *go_goroutine_name(struct go_program *program, const struct go_origin *given)
{
    // What a closure holds may be any word, and must not fill the table.
    struct go_origin origin = *given;
    struct go_function function;
    // From a seed, since the first step only XORs its two arguments, and nearby addresses collide.
    uint64_t key = hash_mix(hash_mix(0, origin.function), origin.spawned_at);
    key = hash_mix(key, origin.spawner_called);
    key = hash_mix(key, origin.called);
    for (size_t i = 0; i < G_N_ELEMENTS(origin.captured); i++) {
        if (!function_starting_at(program->table, origin.captured[i], &function))
            origin.captured[i] = 0;
        key = hash_mix(key, origin.captured[i]);
    }
    char *name = id_map_get(program->names, key);
    if (!name) {
        name = make_name(program->table, &origin);
        id_map_put(program->names, key, name);
    }
    return name;
}

uint64_t go_called_first(const struct go_program *program, const uint64_t *addresses, size_t depth)
{
    struct go_function end, called;
    return depth > 2 && go_function_at(program->table, addresses[depth - 1], &end) &&
                   strcmp(end.name, "runtime.goexit") == 0 &&
                   go_function_at(program->table, addresses[depth - 3] - 1, &called)
               ? called.start
               : 0;
}

bool go_is_coroutine(const struct go_program *program, uint64_t start)
{
    struct go_function function;
    return go_function_at(program->table, start, &function) &&
           strcmp(function.name, "runtime.corostart") == 0;
}
