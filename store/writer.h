// Writes an unfinished trace. Whatever has been committed survives the death of the process.
// Ids are dense, start at 1, and are never reused. Errors are sticky until writer_commit().
#pragma once

#include "store/db.h"
#include "store/vocabulary.h"

struct writer;

enum actor_role { ROLE_TRACED, ROLE_OUTSIDER, ROLE_KERNEL, ROLE_RECORDER };

struct actor_description {
    const char *name;
    const char *runtime; // makes it a task
    uint32_t pid, tid, parent;
    enum actor_role role;
};

struct resource {
    char *name;
    char *peer;        // the address of a socket's other end, or NULL
    uint32_t peer_pid; // its process, if that is known
    bool peer_traced;
};

struct frame {
    const char *function, *file; // either may be NULL
    int line;
    bool inlined;
    bool library; // belongs to the kernel, libc or a language's standard library
};

struct writer *writer_new(const char *path, GError **error);
// Drops what has not been committed.
void writer_free(struct writer *writer);
struct db *writer_db(struct writer *writer);
bool writer_commit(struct writer *writer, GError **error);

// About what the trace will take once it is finished, and seldom less.
int64_t writer_finished_bytes(struct writer *writer);

int64_t writer_events(const struct writer *writer);
void writer_event(struct writer *writer, const struct event *event);

uint32_t writer_actor(struct writer *writer, const struct actor_description *actor);
void writer_rename(struct writer *writer, int64_t ts, uint32_t actor, const char *name);
// Without a `rename` event: for a name that was only learnt late.
void writer_set_name(struct writer *writer, uint32_t actor, const char *name);
void writer_set_parent(struct writer *writer, uint32_t actor, uint32_t parent);
void writer_exec(struct writer *writer, int64_t ts, uint32_t actor, uint32_t tid,
                 const char *command);
void writer_command(struct writer *writer, uint32_t actor, const char *command);
void writer_exit_status(struct writer *writer, uint32_t actor, int status);

// Returns the request's id. `source` and `name` are its group's.
uint32_t writer_request(struct writer *writer, int64_t ts, uint32_t pid, const char *source,
                        const char *name);
void writer_request_end(struct writer *writer, int64_t ts, uint32_t request, uint32_t actor);

uint32_t writer_call(struct writer *writer, const char *name);
uint32_t writer_resource(struct writer *writer, const char *name);
void writer_describe_resource(struct writer *writer, uint32_t id, const struct resource *resource);

uint32_t writer_module(struct writer *writer, const char *path, const char *build_id);
// An `address` of 0 is stored as NULL.
uint32_t writer_address(struct writer *writer, uint32_t module, uint64_t address);
// Replaces the address's frames, innermost first. With none, the address is hidden.
void writer_frames(struct writer *writer, uint32_t address, const struct frame *frames,
                   size_t count);
// The stack that has `address` on top of the stack `caller`, interned.
uint32_t writer_stack(struct writer *writer, uint32_t caller, uint32_t address);

typedef struct writer writer_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(writer_t, writer_free)
