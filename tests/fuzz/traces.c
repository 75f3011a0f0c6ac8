// Traces that somebody has tampered with. An input's first line names a scenario or a trace, and
// the rest is SQL that is run on it: before it is finished for `events`, and after for `rows`.
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "causal/finish.h"
#include "store/chunk.h"
#include "store/trace.h"
#include "tests/fuzz/readers.h"
#include "tests/fuzz/target.h"
#include "tests/unit/fixture.h"
#include "tests/unit/script.h"

#define SCENARIOS "tests/scenarios"
enum { PAGE = 4096 };

static GBytes *read_bytes(const char *path)
{
    char *contents;
    size_t size;
    require(g_file_get_contents(path, &contents, &size, NULL), "cannot read %s", path);
    return g_bytes_new_take(contents, size);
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
    return read_bytes(fixture->path);
}

// Made once, and kept.
static GBytes *original(const char *input, bool finished)
{
    static GHashTable *made[2];
    made[finished] = made[finished] ?: g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *path = g_strndup(input, strcspn(input, "\n"));
    if (!g_hash_table_contains(made[finished], path))
        g_hash_table_insert(made[finished], g_strdup(path),
                            g_str_has_suffix(path, ".db") ? read_bytes(path)
                                                          : record_scenario(path, finished));
    return g_hash_table_lookup(made[finished], path);
}

// every(N, R) is true of the rows whose number leaves R when divided by N.
static void sql_every(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    int *seen = sqlite3_user_data(context);
    sqlite3_result_int(context,
                       (*seen)++ % sqlite3_value_int(values[0]) == sqlite3_value_int(values[1]));
}

// event(ts, kind, actor, other, value, resource, bytes, cause, context, cpu, flags) is a chunk.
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

struct poke {
    off_t offset;
    uint8_t byte;
};

// poke(page, offset, byte) overwrites a byte of the file, once SQLite has closed it.
static void sql_poke(sqlite3_context *context, int count G_GNUC_UNUSED, sqlite3_value **values)
{
    struct poke poke = {(sqlite3_value_int64(values[0]) - 1) * PAGE + sqlite3_value_int(values[1]),
                        sqlite3_value_int(values[2])};
    g_array_append_vals(sqlite3_user_data(context), &poke, 1);
}

static void tamper(const char *path, char **statements)
{
    int seen;
    g_autoptr(GArray) pokes = g_array_new(false, false, sizeof(struct poke));
    struct db *db = db_open(path, SQLITE_OPEN_READWRITE, NULL);
    sqlite3_create_function(db_handle(db), "every", 2, SQLITE_UTF8, &seen, sql_every, NULL, NULL);
    sqlite3_create_function(db_handle(db), "event", 11, SQLITE_UTF8, NULL, sql_event, NULL, NULL);
    sqlite3_create_function(db_handle(db), "poke", 3, SQLITE_UTF8, pokes, sql_poke, NULL, NULL);
    db_script(db, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
    // One edit may make another impossible.
    for (; *statements; statements++) {
        seen = 0;
        sqlite3_exec(db_handle(db), *statements, NULL, NULL, NULL);
    }
    db_close(db);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    for (size_t i = 0; i < pokes->len; i++) {
        const struct poke *poke = &g_array_index(pokes, struct poke, i);
        assert_int_equal(pwrite(file, &poke->byte, 1, poke->offset), 1);
    }
    close(file);
}

static void run(const char *input, size_t size, bool finished)
{
    g_autofree char *text = g_strndup(input, size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    if (!lines[0] || !*lines[0])
        return;
    // The server keeps what it has worked out by the trace's path, so each has its own.
    g_autofree char *folder = g_dir_make_tmp("whywait-fuzz-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "trace.db", NULL);
    GBytes *bytes = original(text, finished);
    assert_true(g_file_set_contents_full(path, g_bytes_get_data(bytes, NULL),
                                         (gssize)g_bytes_get_size(bytes), 0, 0600, NULL));
    tamper(path, lines + 1);
    if (finished || finish_trace(path, NULL))
        read_every_way(path);
    remove_folder(folder);
}

static void run_events(const char *input, size_t size)
{
    run(input, size, false);
}

static void run_rows(const char *input, size_t size)
{
    run(input, size, true);
}

static void begin(GString *input, GRand *random, bool finished)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) folder = g_dir_open(SCENARIOS, 0, NULL);
    for (const char *name; (name = g_dir_read_name(folder));)
        if (g_str_has_suffix(name, ".txt"))
            g_ptr_array_add(names, g_strdup(name));
    if (finished && !below(random, 12))
        g_string_append(input, "demo/checkout.db\n");
    else
        g_string_append_printf(input, SCENARIOS "/%s\n",
                               (char *)names->pdata[below(random, (int)names->len)]);
}

static int64_t odd_number(GRand *random)
{
    static const int64_t extremes[] = {
        -1,         -1000000,         INT32_MAX,           UINT32_MAX, INT64_C(1) << 32,
        1 << 24,    INT64_C(1) << 58, -(INT64_C(1) << 58), INT64_MAX,  INT64_MIN,
        1000000000, INT64_C(1) << 44};
    int kind = below(random, 4);
    return kind == 0   ? below(random, 50) * INT64_C(1000000)
           : kind == 1 ? below(random, 8)
                       : PICK(random, extremes);
}

static char *odd_value(GRand *random, const char *column)
{
    static const char *const others[] = {
        "NULL",  "''", "char(27) || '[2J'", "x'ff80ffffffffffffffffff7f'", "'task'",
        "1e308", "id", "actor_id",          "hex(zeroblob(3000))"};
    int kind = below(random, 8);
    if (kind < 2)
        return g_strdup(PICK(random, others));
    if (kind == 2)
        return g_strdup_printf("%s + %" PRId64, column, odd_number(random));
    if (kind == 3)
        return g_strdup_printf("(%s | %d) - (%s & %d)", column, 1 << below(random, 29), column,
                               1 << below(random, 22));
    return g_strdup_printf("%" PRId64, odd_number(random));
}

static char *any_of(struct db *db, GRand *random, const char *query)
{
    g_autofree char *rows = rows_as_text(db, query);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(rows), "\n", -1);
    return lines[0] ? g_strdup(lines[below(random, (int)g_strv_length(lines))]) : NULL;
}

static void edit_summary(GString *input, GRand *random, struct db *db)
{
    static const char *const values[] = {"NULL",         "-1",         "1e300",       "'text'",
                                         "json('[]')",   "json('{}')", "json('[1]')", "9e18",
                                         "json('[{}]')", "char(27)"};
    g_autofree char *place = any_of(db, random,
                                    "SELECT quote(fullkey) FROM _summaries, json_tree(document)"
                                    " WHERE name IN ('report', 'locks')");
    g_string_append_printf(input,
                           "UPDATE _summaries SET document = json_replace(document, %s, %s)\n",
                           place, PICK(random, values));
}

static char *table_with_rows(struct db *db, GRand *random)
{
    while (true) {
        g_autofree char *table =
            any_of(db, random,
                   "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN"
                   " ('causes', '_contexts', '_summaries')");
        g_autofree char *query = g_strdup_printf("SELECT 1 FROM %s LIMIT 1", table);
        g_autofree char *found = rows_as_text(db, query);
        if (*found)
            return g_steal_pointer(&table);
    }
}

static void edit_rows(GString *input, GRand *random, bool finished)
{
    GBytes *bytes = original(input->str, finished);
    g_autoptr(db_t) db = db_open("/dev/null", SQLITE_OPEN_READONLY, NULL);
    sqlite3_deserialize(db_handle(db), "main", (void *)g_bytes_get_data(bytes, NULL),
                        (int64_t)g_bytes_get_size(bytes), (int64_t)g_bytes_get_size(bytes),
                        SQLITE_DESERIALIZE_READONLY);
    if (finished && !below(random, 10)) {
        edit_summary(input, random, db);
        return;
    }
    if (finished && !below(random, 10)) {
        g_string_append(input, "DELETE FROM _summaries\n");
        return;
    }
    g_autofree char *table =
        finished && !below(random, 5) ? g_strdup("_spans") : table_with_rows(db, random);
    if (finished && !below(random, 30)) {
        // A page's header is at its start, and its rows at its end.
        int offset = below(random, 3) ? PAGE - 1 - below(random, 200) : below(random, 24);
        g_string_append_printf(
            input, "SELECT poke(rootpage, %d, %d) FROM sqlite_schema WHERE name = '%s'\n", offset,
            below(random, 256), table);
        return;
    }
    g_autofree char *query = g_strdup_printf("SELECT name FROM pragma_table_info('%s')", table);
    g_autofree char *column = any_of(db, random, query), *value = odd_value(random, column);
    int stride = 1 + below(random, 4);
    if (below(random, 12))
        g_string_append_printf(input, "UPDATE OR IGNORE %s SET %s = %s", table, column, value);
    else
        g_string_append_printf(input, "DELETE FROM %s", table);
    g_string_append_printf(input, " WHERE every(%d, %d)\n", stride, below(random, stride));
}

static int64_t usually_below(GRand *random, int limit)
{
    return below(random, 12) ? below(random, limit) : odd_number(random);
}

static void add_event(GString *input, GRand *random)
{
    const int milliseconds = 40000000;
    const int limits[] = {6, 6, milliseconds, 4, 200};
    g_string_append_printf(input, "INSERT INTO _chunks VALUES (NULL, 0, event(%" PRId64 ", %d",
                           usually_below(random, milliseconds), below(random, EVENT_KIND_COUNT));
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        g_string_append_printf(input, ", %" PRId64, usually_below(random, limits[i]));
    uint32_t flags = g_rand_int(random);
    flags &= g_rand_int(random);
    flags &= g_rand_int(random);
    g_string_append_printf(input, ", %d, %d, %" PRId64 ", %u))\n", below(random, CAUSE_COUNT),
                           below(random, CONTEXT_COUNT), usually_below(random, 3), flags);
}

static void grow_events(GString *input, GRand *random)
{
    if (!input->len)
        begin(input, random, false);
    if (!below(random, 5))
        edit_rows(input, random, false);
    for (int count = below(random, 5); count--;)
        add_event(input, random);
}

static void grow_rows(GString *input, GRand *random)
{
    if (!input->len)
        begin(input, random, true);
    edit_rows(input, random, true);
}

const struct target events_target = {"events", run_events, grow_events, .is_script = true};
const struct target rows_target = {"rows", run_rows, grow_rows, .is_script = true};
