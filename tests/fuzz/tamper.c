#include "tests/fuzz/tamper.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "store/btree/format.h"
#include "store/chunk.h"
#include "tests/fuzz/target.h"
#include "tests/unit/fixture.h"
#include "tests/unit/script.h"

static GBytes *read_bytes(const char *path)
{
    char *contents;
    size_t size;
    require(g_file_get_contents(path, &contents, &size, NULL), "cannot read %s", path);
    return g_bytes_new_take(contents, size);
}

// Readers bring their own, and they are most of the work of opening a trace.
static void drop_views(const char *path)
{
    g_autoptr(db_t) db = db_open(path, SQLITE_OPEN_READWRITE, NULL);
    db_script(db, "PRAGMA synchronous = OFF; PRAGMA writable_schema = ON;"
                  "DELETE FROM sqlite_schema WHERE type = 'view'");
    assert_true(db_check(db, NULL));
}

static GBytes *record_scenario(const char *path, bool finished)
{
    g_autoptr(GBytes) text = read_bytes(path);
    g_auto(GStrv) lines = g_strsplit(g_bytes_get_data(text, NULL), "\n", -1);
    size_t count = 0;
    while (lines[count] && !g_str_has_prefix(lines[count], "? "))
        count++;
    g_autoptr(fixture_t) fixture = fixture_new();
    write_script(fixture->writer, lines, count);
    if (finished)
        fixture_finish(fixture);
    else
        assert_true(writer_commit(fixture->writer, NULL));
    g_clear_pointer(&fixture->analysis, analysis_close);
    drop_views(fixture->path);
    return read_bytes(fixture->path);
}

GBytes *original_trace(const char *script, bool finished)
{
    static GHashTable *made[2];
    made[finished] = made[finished] ?: g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *path = g_strndup(script, strcspn(script, "\n"));
    if (!g_hash_table_contains(made[finished], path))
        g_hash_table_insert(made[finished], g_strdup(path),
                            g_str_has_suffix(path, ".db") ? read_bytes(path)
                                                          : record_scenario(path, finished));
    return g_hash_table_lookup(made[finished], path);
}

static void sql_every(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    int *seen = sqlite3_user_data(context);
    sqlite3_result_int(context,
                       (*seen)++ % sqlite3_value_int(values[0]) == sqlite3_value_int(values[1]));
}

static void sql_event(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    struct event event = {0};
#define TAKE(field) event.field = sqlite3_value_int64(*values++)
    TAKE(ts), TAKE(kind), TAKE(actor), TAKE(other), TAKE(value), TAKE(resource), TAKE(bytes);
    TAKE(cause), TAKE(context), TAKE(cpu), TAKE(flags);
    g_autoptr(GByteArray) chunk = g_byte_array_new();
    chunk_append(chunk, &event);
    sqlite3_result_blob(context, chunk->data, (int)chunk->len, SQLITE_TRANSIENT);
}

struct page_edit {
    bool is_swap;
    int page, first, second;
};

static void note_page_edit(sqlite3_context *context, sqlite3_value **values, bool is_swap)
{
    struct page_edit edit = {is_swap, sqlite3_value_int(values[0]), sqlite3_value_int(values[1]),
                             sqlite3_value_int(values[2])};
    g_array_append_vals(sqlite3_user_data(context), &edit, 1);
}

static void sql_poke(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    note_page_edit(context, values, false);
}

static void sql_swap(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    note_page_edit(context, values, true);
}

static void sql_spoil(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    const void *blob = sqlite3_value_blob(values[0]), *patch = sqlite3_value_blob(values[2]);
    int size = sqlite3_value_bytes(values[0]);
    if (!size || !patch)
        return;
    int at = sqlite3_value_int(values[1]) % size;
    char *copy = g_memdup2(blob, size);
    memcpy(copy + at, patch, MIN(sqlite3_value_bytes(values[2]), size - at));
    sqlite3_result_blob(context, copy, size, g_free);
}

static void keep_event(const struct event *event, void *events)
{
    g_array_append_vals(events, event, 1);
}

static void sql_change(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    GArray *events = sqlite3_user_data(context);
    if (!events->len)
        return;
    struct event *event =
        &g_array_index(events, struct event, sqlite3_value_int(values[0]) % events->len);
    const char *field = (const char *)sqlite3_value_text(values[1]);
    int64_t value = sqlite3_value_int64(values[2]);
#define SET(name, how) event->name = strcmp(field, #name) == 0 ? (how) : event->name
    SET(ts, event->ts ^ value), SET(flags, event->flags ^ value);
    SET(kind, value), SET(actor, value), SET(other, value), SET(value, value);
    SET(resource, value), SET(reverse, value), SET(stack, value), SET(bytes, value);
    SET(cause, value), SET(context, value), SET(cpu, value);
}

static void sql_mix(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    GArray *events = sqlite3_user_data(context);
    size_t first = events->len;
    GBytes *file = original_trace((const char *)sqlite3_value_text(values[0]), false);
    g_autoptr(db_t) other = database_holding(g_bytes_get_data(file, NULL), g_bytes_get_size(file));
    chunks_replay(other, keep_event, events, NULL);
    for (size_t i = first; i < events->len; i++)
        g_array_index(events, struct event, i).ts += sqlite3_value_int(values[1]);
}

static void store_events(struct db *db, const GArray *events)
{
    g_autoptr(GByteArray) chunk = g_byte_array_new();
    for (size_t i = 0; i < events->len; i++)
        chunk_append(chunk, &g_array_index(events, struct event, i));
    db_run(db, "INSERT INTO _chunks VALUES (0, 0, ?)", DB_BLOB(chunk->data, chunk->len));
}

static void edit_page(int file, struct page_edit edit)
{
    union {
        uint8_t bytes[DB_PAGE_SIZE];
        uint16_t pairs[DB_PAGE_SIZE / 2];
    } page;
    off_t offset = (off_t)(edit.page - 1) * DB_PAGE_SIZE;
    assert_int_equal(pread(file, &page, sizeof(page), offset), sizeof(page));
    int count = (int)get16(page.bytes + CELL_COUNT_AT);
    uint16_t *cells = page.pairs + LEAF_HEADER / 2;
    if (!edit.is_swap) {
        page.bytes[edit.first] = edit.second;
    } else if (count) {
        uint16_t first = cells[edit.first % count];
        cells[edit.first % count] = cells[edit.second % count];
        cells[edit.second % count] = first;
    }
    assert_int_equal(pwrite(file, &page, sizeof(page), offset), sizeof(page));
}

void tamper(const char *path, char **statements)
{
    int seen;
    g_autoptr(GArray) page_edits = g_array_new(false, false, sizeof(struct page_edit));
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct event));
    struct db *db = db_open(path, SQLITE_OPEN_READWRITE, NULL);
#define DEFINE(name, count, data) \
    sqlite3_create_function(db_handle(db), #name, count, SQLITE_UTF8, data, sql_##name, NULL, NULL)
    DEFINE(every, 2, &seen), DEFINE(poke, 3, page_edits), DEFINE(swap, 3, page_edits),
        DEFINE(spoil, 3, NULL);
    DEFINE(event, 11, NULL), DEFINE(change, 3, events), DEFINE(mix, 2, events);
    db_script(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    chunks_replay(db, keep_event, events, NULL);
    db_script(db, "DELETE FROM _chunks");
    for (; *statements; statements++) {
        seen = 0;
        if (**statements != '?')
            sqlite3_exec(db_handle(db), *statements, NULL, NULL, NULL);
    }
    if (events->len)
        store_events(db, events);
    db_script(db, "COMMIT");
    db_close(db);
    int file = open(path, O_RDWR | O_CLOEXEC);
    for (size_t i = 0; i < page_edits->len; i++)
        edit_page(file, g_array_index(page_edits, struct page_edit, i));
    close(file);
}
