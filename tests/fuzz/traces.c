// Traces that somebody has tampered with. An input is a script (tamper.h) with questions
// (readers.h). It is run before the trace is finished for `events`, and after for `rows`.
#include <inttypes.h>
#include <string.h>

#include "causal/finish.h"
#include "store/trace.h"
#include "tests/fuzz/readers.h"
#include "tests/fuzz/tamper.h"
#include "tests/fuzz/target.h"
#include "tests/unit/fixture.h"

#define SCENARIOS "tests/scenarios"
enum { SCENE_NS = 40000000 };

static void run(const char *input, size_t size, bool finished)
{
    g_autofree char *text = g_strndup(input, size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    if (!lines[0] || !*lines[0])
        return;
    // The server keeps what it has worked out by the trace's path, so each has its own.
    g_autofree char *folder = g_dir_make_tmp("whywait-fuzz-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(folder, "trace.db", NULL);
    GBytes *bytes = original_trace(text, finished);
    assert_true(g_file_set_contents_full(path, g_bytes_get_data(bytes, NULL),
                                         (gssize)g_bytes_get_size(bytes), 0, 0600, NULL));
    tamper(path, lines + 1);
    if (finished || finish_trace(path, NULL))
        ask_questions(path, lines + 1);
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

static const char *any_scenario(GRand *random)
{
    static GPtrArray *paths;
    g_autoptr(GDir) folder = paths ? NULL : g_dir_open(SCENARIOS, 0, NULL);
    paths = paths ?: g_ptr_array_new();
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        if (g_str_has_suffix(name, ".txt"))
            g_ptr_array_add(paths, g_build_filename(SCENARIOS, name, NULL));
    return paths->pdata[below(random, (int)paths->len)];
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
    if (strcmp(column, "phases") == 0 && kind)
        return g_strdup_printf("spoil(phases, %d, x'%08x%s')", below(random, 900),
                               g_rand_int(random), kind % 2 ? "ffffffffffffffff7f" : "");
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

// A page's header is at its start, and its rows at its end.
static void edit_page(GString *input, GRand *random, const char *table)
{
    int offset = below(random, 3) ? DB_PAGE_SIZE - 1 - below(random, 200) : below(random, 24);
    g_string_append_printf(input,
                           "SELECT poke(rootpage, %d, %d) FROM sqlite_schema WHERE name = '%s'\n",
                           offset, below(random, below(random, 2) ? 10 : 256), table);
}

// SQLite checks only one end of a range, and takes rows to be in the order of their keys.
static void disorder(GString *input, GRand *random, const char *table)
{
    int first = below(random, 2) ? 0 : below(random, 12);
    g_string_append_printf(input,
                           "SELECT swap(rootpage, %d, %d) FROM sqlite_schema WHERE name = '%s'\n",
                           first, below(random, 12), table);
}

static void renumber_actor(GString *input, GRand *random)
{
    int actor = 1 + below(random, 4);
    int64_t id = odd_number(random);
    g_string_append_printf(input,
                           "UPDATE _actors SET id = %1$" PRId64 " WHERE id = %2$d;"
                           " UPDATE _lives SET actor_id = %1$" PRId64 " WHERE actor_id = %2$d\n",
                           id, actor);
    disorder(input, random, below(random, 2) ? "_lives" : "_actors");
}

static void edit_column(GString *input, GRand *random, struct db *db, const char *table)
{
    g_autofree char *query = g_strdup_printf("SELECT name FROM pragma_table_info('%s')", table);
    g_autofree char *column = any_of(db, random, query), *value = odd_value(random, column);
    int stride = 1 + below(random, 4);
    if (below(random, 12))
        g_string_append_printf(input, "UPDATE OR IGNORE %s SET %s = %s", table, column, value);
    else
        g_string_append_printf(input, "DELETE FROM %s", table);
    g_string_append_printf(input, " WHERE every(%d, %d)\n", stride, below(random, stride));
}

// Reading a schema takes longer than growing an input, so each original stays open.
static struct db *original_of(const GString *input, bool finished)
{
    static GHashTable *opened;
    opened = opened ?: g_hash_table_new(NULL, NULL);
    GBytes *file = original_trace(input->str, finished);
    if (!g_hash_table_contains(opened, file))
        g_hash_table_insert(opened, file,
                            database_holding(g_bytes_get_data(file, NULL), g_bytes_get_size(file)));
    return g_hash_table_lookup(opened, file);
}

static void edit_rows(GString *input, GRand *random, bool finished)
{
    struct db *db = original_of(input, finished);
    g_autofree char *table =
        finished && !below(random, 5) ? g_strdup("_spans") : table_with_rows(db, random);
    int kind = below(random, 30);
    if (finished && kind < 3)
        edit_summary(input, random, db);
    else if (finished && kind < 8)
        g_string_append(input, "DELETE FROM _summaries\n");
    else if (kind == 8 || kind == 9)
        edit_page(input, random, table);
    else if (kind == 10)
        renumber_actor(input, random);
    else if (kind == 11 || kind == 12)
        disorder(input, random, table);
    else
        edit_column(input, random, db, table);
}

static int64_t usually_below(GRand *random, int limit)
{
    return below(random, 12) ? below(random, limit) : odd_number(random);
}

static void add_event(GString *input, GRand *random)
{
    const int limits[] = {6, 6, SCENE_NS, 4, 200};
    g_string_append_printf(input, "INSERT INTO _chunks VALUES (NULL, 0, event(%" PRId64 ", %d",
                           usually_below(random, SCENE_NS), below(random, EVENT_KIND_COUNT));
    for (size_t i = 0; i < G_N_ELEMENTS(limits); i++)
        g_string_append_printf(input, ", %" PRId64, usually_below(random, limits[i]));
    uint32_t flags = g_rand_int(random);
    flags &= g_rand_int(random);
    flags &= g_rand_int(random);
    g_string_append_printf(input, ", %d, %d, %" PRId64 ", %u))\n", below(random, CAUSE_COUNT),
                           below(random, CONTEXT_COUNT), usually_below(random, 3), flags);
}

static void change_event(GString *input, GRand *random)
{
    static const struct field {
        const char *name;
        int limit; // 0 for a bit
    } fields[] = {{"ts", 0},           {"flags", 0},   {"actor", 6},
                  {"other", 6},        {"bytes", 200}, {"kind", EVENT_KIND_COUNT},
                  {"resource", 4},     {"reverse", 4}, {"cause", CAUSE_COUNT},
                  {"value", SCENE_NS}, {"stack", 4},   {"context", CONTEXT_COUNT},
                  {"cpu", 3}};
    struct field field = PICK(random, fields);
    bool is_word = strstr("kind cause context", field.name);
    int64_t value = !field.limit ? INT64_C(1) << below(random, below(random, 8) ? 27 : 58)
                    : is_word    ? below(random, field.limit)
                                 : usually_below(random, field.limit);
    g_string_append_printf(input, "SELECT change(%d, '%s', %" PRId64 ")\n", below(random, 300),
                           field.name, value);
}

static void grow_events(GString *input, GRand *random)
{
    if (!input->len)
        g_string_printf(input, "%s\n", any_scenario(random));
    if (!below(random, 6))
        edit_rows(input, random, false);
    if (!below(random, 4))
        g_string_append_printf(input, "SELECT mix('%s', %d)\n", any_scenario(random),
                               below(random, 2) ? below(random, SCENE_NS) : 0);
    for (int count = below(random, 4); count--;)
        (below(random, 2) ? add_event : change_event)(input, random);
    if (!strstr(input->str, "\n? ") || !below(random, 6))
        add_question(input, random);
}

static void grow_rows(GString *input, GRand *random)
{
    if (!input->len)
        g_string_printf(input, "%s\n",
                        below(random, 12) ? any_scenario(random) : "demo/checkout.db");
    edit_rows(input, random, true);
    if (!strstr(input->str, "\n? ") || !below(random, 3))
        add_question(input, random);
}

const struct target events_target = {"events", run_events, grow_events, .is_script = true};
const struct target rows_target = {"rows", run_rows, grow_rows, .is_script = true};
