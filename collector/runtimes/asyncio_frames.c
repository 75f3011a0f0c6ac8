#include "collector/runtimes/asyncio_frames.h"

#include <string.h>

#include "store/id_map.h"

enum { OLDEST_MINOR = 11, MAX_CHARACTERS = 1024, MAX_LINE_TABLE = 1 << 20, MAX_KNOWN = 1 << 18 };
// Offsets that all these versions share.
enum { OBJECT_TYPE = 8, OBJECT_SIZE = 16, BYTES_DATA = 32, STRING_STATE = 32 };

static const struct layout {
    unsigned first_line, names, instructions; // in a code object
    unsigned ascii_data, other_data;          // in a string
} layouts[] = {
    {72, 112, 184, 48, 72},
    {68, 112, 192, 40, 56},
    {68, 112, 200, 40, 56},
    {68, 112, 208, 40, 56},
};

struct code_names {
    uint64_t file, name, qualified_name, line_table;
};

struct known_frame {
    struct listed_frame listed;
    char *function, *file;
    int line;
};

struct python_frames {
    const struct layout *layout;
    uint64_t code_type;
    char *standard_library;
    GHashTable *known; // position -> struct known_frame
};

struct memory {
    struct host *host;
    struct traced_process *process;
};

static void free_known(void *data)
{
    struct known_frame *known = data;
    g_free(known->function);
    g_free(known->file);
    g_free(known);
}

struct python_frames *python_frames_new(unsigned minor_version, uint64_t code_type,
                                        const char *standard_library)
{
    if (minor_version - OLDEST_MINOR >= G_N_ELEMENTS(layouts))
        return NULL;
    struct python_frames frames = {&layouts[minor_version - OLDEST_MINOR], code_type,
                                   g_strdup(standard_library), id_map_new(free_known)};
    return g_memdup2(&frames, sizeof(frames));
}

void python_frames_free(struct python_frames *frames)
{
    if (!frames)
        return;
    g_hash_table_unref(frames->known);
    g_free(frames->standard_library);
    g_free(frames);
}

static bool fetch(struct memory memory, uint64_t address, void *bytes, size_t size)
{
    return host_read(memory.host, memory.process, address, bytes, size);
}

static char *read_string(struct memory memory, const struct layout *layout, uint64_t address)
{
    uint64_t length;
    uint8_t state, data[MAX_CHARACTERS * sizeof(gunichar)];
    if (!fetch(memory, address + OBJECT_SIZE, &length, sizeof(length)) ||
        !fetch(memory, address + STRING_STATE, &state, sizeof(state)))
        return NULL;
    size_t width = state >> 2 & 7;
    bool compact = state >> 5 & 1, ascii = state >> 6 & 1;
    if (!compact || !width || width > sizeof(gunichar) || length > MAX_CHARACTERS ||
        !fetch(memory, address + (ascii ? layout->ascii_data : layout->other_data), data,
               length * width))
        return NULL;
    GString *text = g_string_new("");
    for (size_t i = 0; i < length; i++) {
        gunichar character = 0;
        memcpy(&character, data + i * width, width);
        g_string_append_unichar(text, g_unichar_validate(character) ? character : '?');
    }
    return g_string_free(text, false);
}

// Six bits a byte, lowest first; the number's own lowest bit is its sign.
static int64_t signed_number(const uint8_t *at, const uint8_t *end)
{
    uint32_t value = 0;
    for (unsigned shift = 0; at < end && shift < 30; shift += 6) {
        value |= (uint32_t)(*at & 63) << shift;
        if (!(*at++ & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
}

// An entry begins at each byte whose top bit is set. It has a form and a count of instructions.
static int line_at(const uint8_t *table, size_t size, int64_t line, int64_t instruction)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    for (size_t i = 0; i < size && instruction >= 0; i++) {
        if (!(table[i] & 128))
            continue;
        int form = table[i] >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += signed_number(table + i + 1, table + size);
        else if (form > SAME_LINE && form != NO_LINE)
            line += form - SAME_LINE;
        instruction -= (table[i] & 7) + 1;
    }
    return (int)CLAMP(line, 0, INT_MAX);
}

static int read_line(struct memory memory, const struct layout *layout,
                     const struct listed_frame *listed, uint64_t line_table)
{
    int first;
    uint64_t size;
    if (!fetch(memory, listed->code + layout->first_line, &first, sizeof(first)) ||
        !fetch(memory, line_table + OBJECT_SIZE, &size, sizeof(size)) || size > MAX_LINE_TABLE)
        return 0;
    g_autofree uint8_t *table = g_malloc(size);
    int64_t offset = (int64_t)(listed->position - listed->code - layout->instructions);
    return fetch(memory, line_table + BYTES_DATA, table, size)
               ? line_at(table, size, first, offset / 2)
               : 0;
}

static struct known_frame *read_frame(const struct python_frames *frames, struct memory memory,
                                      const struct listed_frame *listed)
{
    uint64_t type;
    struct code_names names;
    if (!fetch(memory, listed->code + OBJECT_TYPE, &type, sizeof(type)) ||
        type != frames->code_type ||
        !fetch(memory, listed->code + frames->layout->names, &names, sizeof(names)) ||
        names.line_table != listed->identity)
        return NULL;
    struct known_frame known = {*listed, read_string(memory, frames->layout, names.qualified_name),
                                read_string(memory, frames->layout, names.file),
                                read_line(memory, frames->layout, listed, names.line_table)};
    struct known_frame *copy = g_memdup2(&known, sizeof(known));
    if (known.function && known.file)
        return copy;
    free_known(copy);
    return NULL;
}

static const struct known_frame *find_frame(struct python_frames *frames, struct memory memory,
                                            const struct listed_frame *listed)
{
    struct known_frame *known = id_map_get(frames->known, listed->position);
    if (known && known->listed.code == listed->code && known->listed.identity == listed->identity)
        return known;
    if (g_hash_table_size(frames->known) == MAX_KNOWN)
        g_hash_table_remove_all(frames->known);
    known = read_frame(frames, memory, listed);
    if (known)
        id_map_put(frames->known, listed->position, known);
    return known;
}

static bool is_library(const struct python_frames *frames, const char *file)
{
    return g_str_has_prefix(file, frames->standard_library) || g_str_has_prefix(file, "<frozen ") ||
           strstr(file, "/site-packages/") || strstr(file, "/dist-packages/");
}

uint32_t python_frames_stack(struct python_frames *frames, struct host *host,
                             struct traced_process *process, const struct listed_frame *listed,
                             size_t count)
{
    uint32_t stack = 0;
    const struct known_frame *known = NULL;
    for (size_t i = count; i--;) {
        // Where C calls Python there is a frame with no code, or with a stand-in.
        known = listed[i].position ? find_frame(frames, (struct memory){host, process}, &listed[i])
                                   : NULL;
        if (known && !g_str_has_suffix(known->file, "/whywait_asyncio.py") &&
            strcmp(known->function, "<interpreter trampoline>") != 0)
            stack = tasks_stack(process->tasks, stack,
                                &(struct frame){known->function, known->file, known->line,
                                                .library = is_library(frames, known->file)});
    }
    return known ? stack : 0;
}
