#include "store/writer.h"

#include "store/chunk.h"
#include "store/id_map.h"
#include "store/requests.h"
#include "store/trace.h"

enum { CHUNK_BYTES = 256 * 1024 };

struct open_chunk {
    GByteArray *bytes;
    int64_t first_ns;
};

struct writer {
    struct db *db;
    struct open_chunk chunk, late;
    int64_t latest_ns, events, polls, stored_event_bytes;
    GHashTable *stacks; // (caller, address) -> stack
    GHashTable *request_groups;
    uint32_t last_actor, last_call, last_resource, last_module, last_address, last_stack,
        last_request;
};

struct writer *writer_new(const char *path, GError **error)
{
    struct db *db = trace_create(path, true, error);
    if (!db)
        return NULL;
    struct writer *writer = g_new0(struct writer, 1);
    writer->db = db;
    writer->chunk.bytes = g_byte_array_new();
    writer->late.bytes = g_byte_array_new();
    writer->stacks = id_map_new(NULL);
    writer->request_groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    trace_set(db, "complete", DB_INT(false));
    trace_set(db, "lost_events", DB_INT(0));
    return writer;
}

void writer_free(struct writer *writer)
{
    if (!writer)
        return;
    db_close(writer->db);
    g_byte_array_unref(writer->chunk.bytes);
    g_byte_array_unref(writer->late.bytes);
    g_hash_table_unref(writer->stacks);
    g_hash_table_unref(writer->request_groups);
    g_free(writer);
}

struct db *writer_db(struct writer *writer)
{
    return writer->db;
}

static void store_chunk(struct writer *writer, struct open_chunk *chunk)
{
    if (chunk->bytes->len)
        db_run(writer->db, "INSERT INTO _chunks VALUES (NULL, ?, ?)", DB_INT(chunk->first_ns),
               DB_BLOB(chunk->bytes->data, chunk->bytes->len));
    writer->stored_event_bytes += chunk->bytes->len;
    g_byte_array_set_size(chunk->bytes, 0);
}

bool writer_commit(struct writer *writer, GError **error)
{
    store_chunk(writer, &writer->chunk);
    store_chunk(writer, &writer->late);
    db_script(writer->db, "COMMIT; BEGIN");
    return db_check(writer->db, error);
}

int64_t writer_finished_bytes(struct writer *writer)
{
    enum { BYTES_PER_EVENT = 48, BYTES_PER_ADDRESS = 200, BYTES_PER_ACTOR = 200 };
    enum { BYTES_PER_POLL = 120, SUMMARY_BYTES = 400000 }; // a poll also divides its thread's time
    int64_t file = db_int(writer->db, 0,
                          "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
    return file - writer->stored_event_bytes + writer->events * BYTES_PER_EVENT +
           writer->polls * BYTES_PER_POLL + (int64_t)writer->last_address * BYTES_PER_ADDRESS +
           (int64_t)writer->last_actor * BYTES_PER_ACTOR + SUMMARY_BYTES;
}

int64_t writer_events(const struct writer *writer)
{
    return writer->events;
}

void writer_event(struct writer *writer, const struct event *event)
{
    writer->events++;
    writer->polls += event->kind == EVENT_RUN && event->flags & EVENT_TASK;
    writer->latest_ns = MAX(writer->latest_ns, event->ts);
    struct open_chunk *chunk =
        event->ts < writer->latest_ns - LATE_NS ? &writer->late : &writer->chunk;
    if (!chunk->bytes->len || event->ts < chunk->first_ns)
        chunk->first_ns = event->ts;
    chunk_append(chunk->bytes, event);
    if (chunk->bytes->len >= CHUNK_BYTES)
        store_chunk(writer, chunk);
}

uint32_t writer_actor(struct writer *writer, const struct actor_description *actor)
{
    uint32_t id = ++writer->last_actor;
    db_run(writer->db, "INSERT INTO _actors VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
           DB_INT(id), DB_TEXT(actor->runtime ? "task" : "thread"), DB_TEXT(actor->name),
           DB_ID(actor->pid), DB_ID(actor->tid), DB_ID(actor->parent), DB_TEXT(actor->runtime),
           DB_INT(actor->role));
    return id;
}

void writer_set_parent(struct writer *writer, uint32_t actor, uint32_t parent)
{
    db_run(writer->db, "UPDATE _actors SET parent_id = ? WHERE id = ?", DB_ID(parent),
           DB_INT(actor));
}

static void mark(struct writer *writer, int64_t ts, uint32_t actor, const char *kind,
                 const char *detail)
{
    db_run(writer->db, "INSERT INTO _marks VALUES (?, ?, ?, ?)", DB_INT(ts), DB_INT(actor),
           DB_TEXT(kind), DB_TEXT(detail));
}

void writer_set_name(struct writer *writer, uint32_t actor, const char *name)
{
    db_run(writer->db, "UPDATE _actors SET name = ? WHERE id = ?", DB_TEXT(name), DB_INT(actor));
}

void writer_rename(struct writer *writer, int64_t ts, uint32_t actor, const char *name)
{
    writer_set_name(writer, actor, name);
    mark(writer, ts, actor, "rename", name);
}

void writer_command(struct writer *writer, uint32_t actor, const char *command)
{
    db_run(writer->db, "UPDATE _actors SET command = ? WHERE id = ?", DB_TEXT(command),
           DB_INT(actor));
}

void writer_exec(struct writer *writer, int64_t ts, uint32_t actor, uint32_t tid,
                 const char *command)
{
    // A thread that calls exec takes over its leader's tid.
    db_run(writer->db, "UPDATE _actors SET tid = ? WHERE id = ?", DB_ID(tid), DB_INT(actor));
    writer_command(writer, actor, command);
    mark(writer, ts, actor, "exec", command);
}

void writer_exit_status(struct writer *writer, uint32_t actor, int status)
{
    db_run(writer->db, "UPDATE _actors SET exit_status = ? WHERE id = ?", DB_INT(status),
           DB_INT(actor));
}

uint32_t writer_request(struct writer *writer, int64_t ts, uint32_t pid, const char *source,
                        const char *name)
{
    uint32_t id = ++writer->last_request;
    uint32_t group = request_group_intern(writer->db, writer->request_groups, source, name);
    db_run(writer->db, "INSERT INTO _requests VALUES (?, ?, ?, NULL, ?, NULL, 0, 0, 0, 0)",
           DB_INT(id), DB_INT(group), DB_INT(ts), DB_ID(pid));
    return id;
}

void writer_request_end(struct writer *writer, int64_t ts, uint32_t request, uint32_t actor)
{
    db_run(writer->db,
           "UPDATE _requests SET dur_ns = max(? - start_ns, 0), actor_id = ? WHERE id = ?",
           DB_INT(ts), DB_INT(actor), DB_INT(request));
}

uint32_t writer_call(struct writer *writer, const char *name)
{
    uint32_t id = ++writer->last_call;
    db_run(writer->db, "INSERT INTO _calls VALUES (?, ?)", DB_INT(id), DB_TEXT(name));
    return id;
}

uint32_t writer_resource(struct writer *writer, const char *name)
{
    uint32_t id = ++writer->last_resource;
    writer_describe_resource(writer, id, &(struct resource){.name = (char *)name});
    return id;
}

void writer_describe_resource(struct writer *writer, uint32_t id, const struct resource *resource)
{
    db_run(writer->db, "REPLACE INTO _resources VALUES (?, ?, ?, ?, ?)", DB_INT(id),
           DB_TEXT(resource->name), DB_TEXT(resource->peer), DB_ID(resource->peer_pid),
           DB_INT(resource->peer_traced));
}

uint32_t writer_module(struct writer *writer, const char *path, const char *build_id)
{
    uint32_t id = ++writer->last_module;
    db_run(writer->db, "INSERT INTO _modules VALUES (?, ?, ?)", DB_INT(id), DB_TEXT(path),
           DB_TEXT(build_id));
    return id;
}

uint32_t writer_address(struct writer *writer, uint32_t module, uint64_t address)
{
    uint32_t id = ++writer->last_address;
    db_run(writer->db, "INSERT INTO _addresses VALUES (?, ?, ?)", DB_INT(id), DB_ID(module),
           DB_ID(address));
    return id;
}

void writer_frames(struct writer *writer, uint32_t address, const struct frame *frames,
                   size_t count)
{
    db_run(writer->db, "DELETE FROM _frames WHERE address_id = ?", DB_INT(address));
    for (size_t i = 0; i < count; i++)
        db_run(writer->db, "INSERT INTO _frames VALUES (?, ?, ?, ?, ?, ?, ?)", DB_INT(address),
               DB_INT(i), DB_TEXT(frames[i].function), DB_TEXT(frames[i].file),
               DB_ID(frames[i].line), DB_INT(frames[i].inlined), DB_INT(frames[i].library));
}

uint32_t writer_stack(struct writer *writer, uint32_t caller, uint32_t address)
{
    uint64_t key = id_pair(caller, address);
    uint32_t id = id_map_number(writer->stacks, key);
    if (id)
        return id;
    id = ++writer->last_stack;
    id_map_put_number(writer->stacks, key, id);
    db_run(writer->db, "INSERT INTO _stacks VALUES (?, ?, ?)", DB_INT(id), DB_ID(caller),
           DB_INT(address));
    return id;
}
