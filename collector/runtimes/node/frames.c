// A frame's function has a SharedFunctionInfo. That has a Script, and a ScopeInfo with the
// function's name and its position in the source. The garbage collector rarely moves any of them,
// and each is checked by its type.
#include "collector/runtimes/node/frames.h"

#include <string.h>

#include "store/id_map.h"

enum { WORD = 8, MAX_NAME = 1024, MAX_SOURCE = 32 << 20, MAX_PARTS = 16, MAX_KNOWN = 1 << 18 };
enum { MAX_KEPT_LINES = 4 << 20, LINES_PER_SOURCE = 16 }; // the second stands for a list itself
// What all these versions share: a string's fields and the bits of its type, and how many local
// variables a scope lists one by one.
enum { STRING_LENGTH = 12, STRING_DATA = 16, FIRST_NONSTRING = 128, ONE_BYTE = 8, FORM = 7 };
enum { SEQUENTIAL = 0, CONCATENATED = 1, THIN = 5, MOST_INLINED_NAMES = 74 };
// Where newer versions have a function's position, which older ones have after its names.
enum { SCOPE_POSITION = 3 };

struct function {
    uint64_t scope; // tells it from a later function at its address
    char *name, *file;
    int line;
};

struct js_frames {
    struct host *host;
    struct traced_process *process;
    int v8[V8_CONSTANT_COUNT];
    GHashTable *functions; // SharedFunctionInfo -> struct function
    GHashTable *lines;     // a source string -> GArray of the positions of its newlines
    size_t kept_lines;
};

static void free_function(void *data)
{
    struct function *function = data;
    g_free(function->name);
    g_free(function->file);
    g_free(function);
}

struct js_frames *js_frames_new(struct host *host, struct traced_process *process,
                                const struct node_program *program, uint64_t bias)
{
    struct js_frames frames = {.host = host, .process = process};
    for (int i = 0; i < V8_CONSTANT_COUNT; i++)
        if (!program->constants[i] ||
            !host_read(host, process, bias + program->constants[i], &frames.v8[i], sizeof(int)))
            return NULL;
    frames.functions = id_map_new(free_function);
    frames.lines = id_map_new((GDestroyNotify)g_array_unref);
    return g_memdup2(&frames, sizeof(frames));
}

void js_frames_free(struct js_frames *frames)
{
    if (!frames)
        return;
    g_hash_table_unref(frames->functions);
    g_hash_table_unref(frames->lines);
    g_free(frames);
}

// A reference to an object is its address plus one.
static bool read_field(const struct js_frames *frames, uint64_t object, uint64_t offset, void *to,
                       size_t size)
{
    return object & 1 && host_read(frames->host, frames->process, object - 1 + offset, to, size);
}

static uint64_t field(const struct js_frames *frames, uint64_t object, uint64_t offset)
{
    uint64_t word;
    return read_field(frames, object, offset, &word, sizeof(word)) ? word : 0;
}

// -1 for a small integer, or what cannot be read.
static int type_of(const struct js_frames *frames, uint64_t object)
{
    uint16_t type;
    uint64_t map = field(frames, object, 0);
    return read_field(frames, map, frames->v8[V8_MAP_TYPE], &type, sizeof(type)) ? type : -1;
}

static bool is_string(const struct js_frames *frames, uint64_t object)
{
    return (unsigned)type_of(frames, object) < FIRST_NONSTRING;
}

static uint32_t small_integer(uint64_t word)
{
    return word >> 32;
}

static bool append_characters(const struct js_frames *frames, GArray *units, uint64_t string,
                              size_t width, size_t limit)
{
    uint32_t length;
    if (!read_field(frames, string, STRING_LENGTH, &length, sizeof(length)) ||
        length > limit - units->len)
        return false;
    g_autofree uint8_t *bytes = g_malloc(length * width + 1);
    if (!read_field(frames, string, STRING_DATA, bytes, length * width))
        return false;
    size_t start = units->len;
    g_array_set_size(units, start + length);
    for (size_t i = 0; i < length; i++)
        g_array_index(units, gunichar2, start + i) =
            width == 1 ? bytes[i] : bytes[2 * i] | bytes[2 * i + 1] << 8;
    return true;
}

// A string's UTF-16 code units. NULL for one that is too long, or is not on the heap.
static GArray *read_units(const struct js_frames *frames, uint64_t string, size_t limit)
{
    g_autoptr(GArray) units = g_array_new(true, false, sizeof(gunichar2));
    uint64_t parts[MAX_PARTS + 1] = {string};
    for (int count = 1, visited = 0; count; visited++) {
        uint64_t part = parts[--count];
        int type = type_of(frames, part);
        if (type < 0 || type >= FIRST_NONSTRING || visited == MAX_PARTS)
            return NULL;
        if ((type & FORM) == CONCATENATED)
            parts[count++] = field(frames, part, STRING_DATA + WORD);
        if ((type & FORM) == CONCATENATED || (type & FORM) == THIN)
            parts[count++] = field(frames, part, STRING_DATA);
        else if ((type & FORM) != SEQUENTIAL ||
                 !append_characters(frames, units, part, type & ONE_BYTE ? 1 : 2, limit))
            return NULL;
    }
    return g_steal_pointer(&units);
}

// NULL also for an empty one.
static char *read_name(const struct js_frames *frames, uint64_t string)
{
    g_autoptr(GArray) units = read_units(frames, string, MAX_NAME);
    return units && units->len
               ? g_utf16_to_utf8((gunichar2 *)units->data, units->len, NULL, NULL, NULL)
               : NULL;
}

// 0 if the source cannot be read.
static int line_at(struct js_frames *frames, uint64_t source, uint32_t position)
{
    // With its hash and length, since another string may come to have its address.
    uint64_t key = source ^ field(frames, source, WORD) << 16;
    GArray *newlines = id_map_get(frames->lines, key);
    if (!newlines) {
        if (frames->kept_lines > MAX_KEPT_LINES) {
            g_hash_table_remove_all(frames->lines);
            frames->kept_lines = 0;
        }
        g_autoptr(GArray) units = read_units(frames, source, MAX_SOURCE);
        id_map_put(frames->lines, key, newlines = g_array_new(false, false, sizeof(uint32_t)));
        for (uint32_t i = 0; units && i <= units->len; i++)
            if (i == units->len || g_array_index(units, gunichar2, i) == '\n')
                g_array_append_val(newlines, i);
        frames->kept_lines += LINES_PER_SOURCE + newlines->len;
    }
    size_t low = 0, high = newlines->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(newlines, uint32_t, middle) < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low < newlines->len ? (int)low + 1 : 0;
}

static uint64_t slot(const struct js_frames *frames, uint64_t scope, uint64_t index)
{
    return field(frames, scope, (index + 1) * WORD);
}

// After its local variables, a function's scope has its name or 0, a number, and the name that V8
// inferred. The scope of a whole script has none of them.
static char *read_scope(const struct js_frames *frames, uint64_t scope, uint32_t *position)
{
    uint64_t locals = small_integer(slot(frames, scope, frames->v8[V8_SCOPE_LOCAL_COUNT]));
    uint64_t names = frames->v8[V8_SCOPE_LOCALS] + locals;
    names += locals > MOST_INLINED_NAMES ? 1 : locals;
    uint64_t own = slot(frames, scope, names), inferred = slot(frames, scope, names + 2);
    uint64_t number = slot(frames, scope, names + 1);
    bool is_function = own ? is_string(frames, own) && !(number & 1) : (int64_t)number < 0;
    if (frames->v8[V8_SCOPE_LOCALS] > SCOPE_POSITION)
        *position = small_integer(slot(frames, scope, SCOPE_POSITION));
    else
        *position = is_function ? small_integer(slot(frames, scope, names + 3)) : 0;
    return is_function && *position ? read_name(frames, own) ?: read_name(frames, inferred) : NULL;
}

static struct function *read_function(struct js_frames *frames, uint64_t shared, uint64_t scope)
{
    if (type_of(frames, shared) != frames->v8[V8_SHARED_TYPE])
        return NULL;
    uint32_t position = 0;
    // A built-in function has its name in place of a scope.
    bool has_scope = type_of(frames, scope) == frames->v8[V8_SCOPE_TYPE];
    struct function function = {.scope = scope};
    function.name = has_scope ? read_scope(frames, scope, &position) : read_name(frames, scope);
    uint64_t script = field(frames, shared, frames->v8[V8_SHARED_SCRIPT]);
    if (type_of(frames, script) == frames->v8[V8_SCRIPT_TYPE]) {
        function.file = read_name(frames, field(frames, script, frames->v8[V8_SCRIPT_NAME]));
        uint64_t source = field(frames, script, frames->v8[V8_SCRIPT_SOURCE]);
        function.line = has_scope && position ? line_at(frames, source, position) : 0;
    }
    // The process may have ended, or the function moved, halfway.
    if (field(frames, shared, frames->v8[V8_SHARED_SCOPE]) == scope)
        return g_memdup2(&function, sizeof(function));
    g_free(function.name);
    g_free(function.file);
    return NULL;
}

static const struct function *find_function(struct js_frames *frames, uint64_t shared)
{
    struct function *function = id_map_get(frames->functions, shared);
    uint64_t scope = field(frames, shared, frames->v8[V8_SHARED_SCOPE]);
    if (!scope || (function && function->scope == scope))
        return function;
    if (g_hash_table_size(frames->functions) == MAX_KNOWN)
        g_hash_table_remove_all(frames->functions);
    function = read_function(frames, shared, scope);
    if (function)
        id_map_put(frames->functions, shared, function);
    return function;
}

static bool is_our_module(const char *file)
{
    const char *slash = strrchr(file, '/');
    return slash && g_str_has_prefix(slash, "/whywait-") && g_str_has_suffix(slash, ".cjs");
}

static struct frame frame_of(const struct function *function)
{
    const char *file = function->file;
    if (file && g_str_has_prefix(file, "file://"))
        file += strlen("file://");
    bool is_library = !file || g_str_has_prefix(file, "node:") || strstr(file, "/node_modules/") ||
                      is_our_module(file);
    return (struct frame){function->name ?: "(anonymous)", file, function->line,
                          .library = is_library};
}

uint32_t js_frames_stack(struct js_frames *frames, const struct listed_frame *listed, size_t count)
{
    bool comes_first = frames->v8[V8_FUNCTION_SHARED] == V8_FIRST_CANDIDATE;
    uint32_t stack = 0;
    const struct function *function = NULL;
    for (size_t i = count; i--;) {
        uint64_t shared = comes_first ? listed[i].code : listed[i].position;
        if (!shared)
            continue;
        function = find_function(frames, shared);
        struct frame frame = function ? frame_of(function) : (struct frame){.library = true};
        stack = tasks_stack(frames->process->tasks, stack, &frame);
    }
    return function ? stack : 0;
}
