#include "collector/runtimes/marks.h"

#include <string.h>

#include "store/id_map.h"

enum { MAX_TEXT = 1024, KEPT_CALLS = 4096 };

struct marks {
    GString *text;
    GHashTable *stacks; // the module's number -> stack
    GArray *calls;      // struct loop_call, oldest first
};

struct marks *marks_new(void)
{
    struct marks marks = {g_string_new(""), id_map_new(NULL),
                          g_array_new(false, false, sizeof(struct loop_call))};
    return g_memdup2(&marks, sizeof(marks));
}

void marks_free(struct marks *marks)
{
    if (!marks)
        return;
    g_string_free(marks->text, true);
    g_hash_table_unref(marks->stacks);
    g_array_unref(marks->calls);
    g_free(marks);
}

static void add_text(GString *text, const char *mark)
{
    const char *piece = mark + MARK_TEXT_OFFSET;
    if (mark[offsetof(struct mark, how)])
        g_string_truncate(text, 0);
    if (text->len < MAX_TEXT)
        g_string_append_len(text, piece,
                            (gssize)strnlen(piece, sizeof(struct mark) - MARK_TEXT_OFFSET));
}

static void define_frame(struct marks *marks, struct tasks *tasks, const struct mark *mark)
{
    g_auto(GStrv) parts = g_strsplit(marks->text->str, "\n", 2);
    uint32_t caller = id_map_number(marks->stacks, mark->key), stack = 0;
    if (parts[0] && (caller || !mark->key))
        stack = tasks_stack(tasks, caller,
                            &(struct frame){.function = parts[0],
                                            .file = parts[1],
                                            .line = (int)mark->value,
                                            .library = mark->how});
    id_map_put_number(marks->stacks, mark->number, stack);
}

static void note_call(struct marks *marks, struct loop_call call)
{
    if (marks->calls->len == 2 * KEPT_CALLS)
        g_array_remove_range(marks->calls, 0, KEPT_CALLS);
    g_array_append_val(marks->calls, call);
}

void marks_read(struct marks *marks, struct tasks *tasks, struct moment at,
                const struct runtime_record *record, mark_handler *handle, void *data)
{
    if (record->cookie != COOKIE_MARKS) {
        note_call(marks, (struct loop_call){.ts = at.ts, .cookie = record->cookie});
        return;
    }
    int64_t collected = at.ts;
    struct mark mark;
    for (size_t offset = sizeof(*record); offset + sizeof(mark) <= record->size;
         offset += sizeof(mark)) {
        const char *bytes = (const char *)record + offset;
        memcpy(&mark, bytes, sizeof(mark));
        if (mark.kind == MARK_TEXT) {
            add_text(marks->text, bytes);
            continue;
        }
        at.ts = MIN(tasks_time(tasks, mark.ts), collected);
        if (mark.kind == MARK_FRAME)
            define_frame(marks, tasks, &mark);
        else
            handle(&mark, marks->text->str, at, data);
        g_string_truncate(marks->text, 0);
    }
}

uint32_t marks_stack(const struct marks *marks, uint32_t number)
{
    return id_map_number(marks->stacks, number);
}

static struct loop_call *call_between(const struct marks *marks, uint32_t cookie, int64_t from,
                                      int64_t to)
{
    for (unsigned i = marks->calls->len; i--;) {
        struct loop_call *call = &g_array_index(marks->calls, struct loop_call, i);
        if (call->ts >= to)
            continue;
        if (call->ts <= from || call->cookie == COOKIE_POLLS)
            break;
        if (call->cookie == cookie)
            return call;
    }
    return NULL;
}

struct loop_call *marks_read_between(const struct marks *marks, int64_t from, int64_t to)
{
    return call_between(marks, COOKIE_READS, from, to);
}

struct loop_call *marks_write_between(const struct marks *marks, int64_t from, int64_t to)
{
    return call_between(marks, COOKIE_WRITES, from, to);
}
