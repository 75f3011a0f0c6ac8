#include "store/catalog.h"

#include <inttypes.h>
#include <string.h>

#include "store/id_map.h"

// A trace can have millions, so they are read and kept in blocks of neighbours.
enum { ACTORS_PER_BLOCK = 16, TEXT_BLOCK_BYTES = 4096 };

struct stack {
    uint32_t caller;
    const GPtrArray *frames; // of its innermost address
};

struct catalog {
    struct db *db;
    GHashTable *actors; // first id -> a block of struct actor
    GStringChunk *actor_texts;
    GHashTable *resources, *calls, *stacks;
    GHashTable *addresses; // id -> GPtrArray of struct named_frame
};

static void free_resource(void *data)
{
    struct resource *resource = data;
    g_free(resource->name);
    g_free(resource->peer);
    g_free(resource);
}

static void free_frame(void *data)
{
    struct named_frame *frame = data;
    g_free(frame->function);
    g_free(frame->file);
    g_free(frame->module);
    g_free(frame);
}

struct catalog *catalog_new(struct db *trace)
{
    struct catalog *catalog = g_new(struct catalog, 1);
    *catalog = (struct catalog){.db = trace,
                                .actors = id_map_new(g_free),
                                .actor_texts = g_string_chunk_new(TEXT_BLOCK_BYTES),
                                .resources = id_map_new(free_resource),
                                .calls = id_map_new(g_free),
                                .stacks = id_map_new(g_free),
                                .addresses = id_map_new((GDestroyNotify)g_ptr_array_unref)};
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    g_hash_table_unref(catalog->actors);
    g_string_chunk_free(catalog->actor_texts);
    g_hash_table_unref(catalog->resources);
    g_hash_table_unref(catalog->calls);
    g_hash_table_unref(catalog->stacks);
    g_hash_table_unref(catalog->addresses);
    g_free(catalog);
}

// Neighbours often have the same.
static char *actor_text(struct catalog *catalog, sqlite3_stmt *row, int column, char *neighbours)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    if (!text || g_strcmp0(text, neighbours) == 0)
        return text ? neighbours : NULL;
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_string_chunk_insert(catalog->actor_texts, valid);
}

// Times from a damaged file are cut, so that sums of them cannot overflow.
static int64_t time_at(sqlite3_stmt *row, int column)
{
    int64_t ns = sqlite3_column_int64(row, column);
    return CLAMP(ns, 0, INT64_C(1) << 58);
}

static struct actor *read_actors(struct catalog *catalog, uint32_t first)
{
    struct actor *block = g_new(struct actor, ACTORS_PER_BLOCK), last = {0};
    for (uint32_t i = 0; i < ACTORS_PER_BLOCK; i++)
        block[i] = (struct actor){.id = first + i, .name = "?"};
    sqlite3_stmt *row =
        db_query(catalog->db,
                 "SELECT id, pid, tid, parent_id, role, kind = 'task', name, command, runtime,"
                 " start_ns, end_ns, ended, voluntary_switches + involuntary_switches = 0"
                 " FROM _actors LEFT JOIN _lives ON actor_id = id WHERE id BETWEEN ? AND ?",
                 DB_INT(first), DB_INT(first + ACTORS_PER_BLOCK - 1));
    while (db_next(catalog->db, row)) {
        uint32_t place = (uint64_t)sqlite3_column_int64(row, 0) % ACTORS_PER_BLOCK;
        block[place] = last = (struct actor){.id = first + place,
                                             .pid = sqlite3_column_int64(row, 1),
                                             .tid = sqlite3_column_int64(row, 2),
                                             .parent = sqlite3_column_int64(row, 3),
                                             .role = sqlite3_column_int(row, 4),
                                             .is_task = sqlite3_column_int(row, 5),
                                             .name = actor_text(catalog, row, 6, last.name) ?: "?",
                                             .command = actor_text(catalog, row, 7, last.command),
                                             .runtime = actor_text(catalog, row, 8, last.runtime),
                                             .start = time_at(row, 9),
                                             .end = time_at(row, 10),
                                             .ended = sqlite3_column_int(row, 11),
                                             .never_stopped = sqlite3_column_int(row, 12)};
    }
    return block;
}

const struct actor *catalog_actor(struct catalog *catalog, uint32_t id)
{
    uint32_t first = id - id % ACTORS_PER_BLOCK;
    struct actor *block = id_map_get(catalog->actors, first);
    if (!block)
        id_map_put(catalog->actors, first, block = read_actors(catalog, first));
    return &block[id - first];
}

const struct resource *catalog_resource(struct catalog *catalog, uint32_t id)
{
    struct resource *resource = id_map_get(catalog->resources, id);
    if (resource)
        return resource;
    resource = g_new0(struct resource, 1);
    sqlite3_stmt *row = db_query(
        catalog->db, "SELECT name, peer, peer_pid, peer_traced FROM _resources WHERE id = ?",
        DB_INT(id));
    if (db_next(catalog->db, row))
        *resource = (struct resource){db_column_text(row, 0), db_column_text(row, 1),
                                      sqlite3_column_int64(row, 2), sqlite3_column_int(row, 3)};
    sqlite3_reset(row);
    id_map_put(catalog->resources, id, resource);
    return resource;
}

int64_t catalog_last_exec(struct catalog *catalog, uint32_t actor)
{
    return db_int(catalog->db, 0,
                  "SELECT ts_ns FROM _marks WHERE actor_id = ? AND kind = 'exec'"
                  " ORDER BY ts_ns DESC LIMIT 1",
                  DB_INT(actor));
}

const char *catalog_call(struct catalog *catalog, uint32_t id)
{
    char *name = id_map_get(catalog->calls, id);
    if (id && !name) {
        name = db_text(catalog->db, "SELECT name FROM _calls WHERE id = ?", DB_INT(id));
        id_map_put(catalog->calls, id, name);
    }
    return name;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const GPtrArray *frames_at(struct catalog *catalog, uint32_t address)
{
    GPtrArray *frames = id_map_get(catalog->addresses, address);
    if (frames)
        return frames;
    frames = g_ptr_array_new_with_free_func(free_frame);
    sqlite3_stmt *row =
        db_query(catalog->db,
                 "SELECT function, file, line, inlined, library, path, address FROM _frames"
                 " JOIN _addresses a ON a.id = address_id LEFT JOIN _modules m ON m.id = module_id"
                 " WHERE address_id = ? ORDER BY depth",
                 DB_INT(address));
    while (db_next(catalog->db, row)) {
        struct named_frame *frame = g_new(struct named_frame, 1);
        *frame = (struct named_frame){.function = db_column_text(row, 0),
                                      .file = db_column_text(row, 1),
                                      .line = sqlite3_column_int(row, 2),
                                      .inlined = sqlite3_column_int(row, 3),
                                      .library = sqlite3_column_int(row, 4),
                                      .module = db_column_text(row, 5)};
        frame->named = frame->function;
        if (!frame->named)
            frame->function = g_strdup_printf("%s+0x%" PRIx64, base_name(frame->module ?: "?"),
                                              (uint64_t)sqlite3_column_int64(row, 6));
        g_ptr_array_add(frames, frame);
    }
    id_map_put(catalog->addresses, address, frames);
    return frames;
}

static const struct stack *stack_of(struct catalog *catalog, uint32_t id)
{
    struct stack *stack = id_map_get(catalog->stacks, id);
    if (stack)
        return stack;
    stack = g_new0(struct stack, 1);
    uint32_t address = 0;
    // A caller is always older, so even a damaged tree has no cycle.
    sqlite3_stmt *row =
        db_query(catalog->db,
                 "SELECT iif(caller_id BETWEEN 0 AND id - 1, caller_id, 0), address_id FROM _stacks"
                 " WHERE id = ?",
                 DB_INT(id));
    if (db_next(catalog->db, row)) {
        stack->caller = sqlite3_column_int64(row, 0);
        address = sqlite3_column_int64(row, 1);
    }
    sqlite3_reset(row);
    stack->frames = frames_at(catalog, address);
    id_map_put(catalog->stacks, id, stack);
    return stack;
}

GPtrArray *catalog_frames(struct catalog *catalog, uint32_t stack)
{
    GPtrArray *frames = g_ptr_array_new();
    for (; stack; stack = stack_of(catalog, stack)->caller)
        g_ptr_array_extend(frames, (GPtrArray *)stack_of(catalog, stack)->frames, NULL, NULL);
    return frames;
}

static const struct named_frame *first_frame(struct catalog *catalog, uint32_t stack,
                                             bool (*wanted)(const struct named_frame *))
{
    for (; stack; stack = stack_of(catalog, stack)->caller) {
        const GPtrArray *frames = stack_of(catalog, stack)->frames;
        for (unsigned i = 0; i < frames->len; i++)
            if (wanted(frames->pdata[i]))
                return frames->pdata[i];
    }
    return NULL;
}

static bool is_in_user_space(const struct named_frame *frame)
{
    return g_strcmp0(frame->module, "[kernel]") != 0;
}

static bool is_own(const struct named_frame *frame)
{
    return !frame->library;
}

const struct named_frame *catalog_leaf(struct catalog *catalog, uint32_t stack)
{
    return first_frame(catalog, stack, is_in_user_space);
}

const struct named_frame *catalog_site(struct catalog *catalog, uint32_t stack)
{
    return first_frame(catalog, stack, is_own) ?: catalog_leaf(catalog, stack);
}

static bool is_own_and_named(const struct named_frame *frame)
{
    return !frame->library && frame->named;
}

const struct named_frame *catalog_named_site(struct catalog *catalog, uint32_t stack)
{
    return first_frame(catalog, stack, is_own_and_named);
}

char *frame_label(const struct named_frame *frame)
{
    if (!frame->file || !frame->line)
        return g_strdup(frame->function);
    return g_strdup_printf("%s (%s:%d)", frame->function, base_name(frame->file), frame->line);
}
