#include "tests/unit/fixture.h"

#include <glib/gstdio.h>
#include <stdlib.h>

#include "causal/finish.h"
#include "store/guarded_sql.h"
#include "store/trace.h"

static unsigned current_seed;

void fail_test(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_printerr("%s\n", message);
    g_free(message);
    if (current_seed)
        g_printerr("Repeat this with WHYWAIT_SEED=%u\n", current_seed);
    _fail(file, line);
    abort();
}

static unsigned number_from_environment(const char *name, unsigned otherwise)
{
    const char *text = g_getenv(name);
    return text ? g_ascii_strtoull(text, NULL, 10) : otherwise;
}

void for_each_seed(unsigned count, void (*test)(GRand *random))
{
    unsigned last =
        number_from_environment("WHYWAIT_SEED", number_from_environment("WHYWAIT_SEEDS", count));
    for (current_seed = number_from_environment("WHYWAIT_SEED", 1); current_seed <= last;
         current_seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(current_seed);
        test(random);
    }
    current_seed = 0;
}

struct fixture *fixture_new(void)
{
    g_autoptr(GError) error = NULL;
    struct fixture *fixture = g_new0(struct fixture, 1);
    fixture->folder = g_dir_make_tmp("whywait-test-XXXXXX", &error);
    require(fixture->folder, "%s", error->message);
    fixture->path = g_build_filename(fixture->folder, "trace.db", NULL);
    fixture->writer = writer_new(fixture->path, &error);
    require(fixture->writer, "%s", error->message);
    return fixture;
}

struct analysis *fixture_finish(struct fixture *fixture)
{
    g_autoptr(GError) error = NULL;
    trace_set(writer_db(fixture->writer), "complete", DB_INT(true));
    require(writer_commit(fixture->writer, &error), "%s", error->message);
    g_clear_pointer(&fixture->writer, writer_free);
    require(finish_trace(fixture->path, &error), "%s", error->message);
    fixture->analysis = analysis_open(fixture->path, &error);
    require(fixture->analysis, "%s", error->message);
    return fixture->analysis;
}

void fixture_free(struct fixture *fixture)
{
    if (!fixture)
        return;
    writer_free(fixture->writer);
    analysis_close(fixture->analysis);
    g_unlink(fixture->path);
    g_rmdir(fixture->folder);
    g_free(fixture->path);
    g_free(fixture->folder);
    g_free(fixture);
}

char *rows_as_text(struct db *db, const char *sql)
{
    g_autoptr(sqlite3_stmt) row = NULL;
    require(sqlite3_prepare_v2(db_handle(db), sql, -1, &row, NULL) == SQLITE_OK, "%s: %s", sql,
            sqlite3_errmsg(db_handle(db)));
    GString *text = g_string_new(NULL);
    int status;
    while ((status = sqlite3_step(row)) == SQLITE_ROW) {
        for (int i = 0; i < sqlite3_column_count(row); i++) {
            g_string_append(text, (const char *)sqlite3_column_text(row, i) ?: "-");
            g_string_append_c(text, i + 1 < sqlite3_column_count(row) ? ' ' : '\n');
        }
    }
    require(status == SQLITE_DONE, "%s: %s", sql, sqlite3_errmsg(db_handle(db)));
    return g_string_free(text, false);
}

struct subject whole_life(struct analysis *analysis, uint32_t actor)
{
    const struct actor *life = catalog_actor(analysis->names, actor);
    return (struct subject){actor, life->start, life->end, life->start, life->end, 0};
}
