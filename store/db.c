#include "store/db.h"

#include <string.h>

#include "store/progress.h"

enum { BATCH_ROWS = 32, BUSY_TIMEOUT_MS = 2000, STEPS_BETWEEN_TICKS = 10000 };

struct companion {
    void *(*make)(struct db *);
    GDestroyNotify release;
    void *object;
    struct companion *next;
};

struct db {
    sqlite3 *handle;
    GHashTable *statements; // address of the SQL text -> sqlite3_stmt
    char *failure;          // the first error, or NULL
    struct companion *companions;
    bool (*should_stop)(const void *data);
    const void *stopper_data;
};

struct db_batch {
    struct db *db;
    sqlite3_stmt *many, *one;
    int columns, rows;
    int64_t values[];
};

static G_GNUC_PRINTF(3, 0) void set_error(GError **error, int code, const char *format,
                                          va_list arguments)
{
    g_propagate_error(error, g_error_new_valist(WHYWAIT_ERROR, code, format, arguments));
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, ERROR_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_usage(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, ERROR_USAGE, format, arguments);
    va_end(arguments);
    return false;
}

static void note_failure(struct db *db)
{
    if (db->failure)
        return;
    int code = sqlite3_errcode(db->handle), system = sqlite3_system_errno(db->handle);
    bool from_system = system && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    db->failure = g_strdup(from_system ? g_strerror(system) : sqlite3_errmsg(db->handle));
}

void db_fail(struct db *db, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    db->failure = db->failure ?: g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

void *db_companion(struct db *db, void *(*make)(struct db *), GDestroyNotify release)
{
    for (struct companion *known = db->companions; known; known = known->next)
        if (known->make == make)
            return known->object;
    struct companion companion = {make, release, make(db), db->companions};
    db->companions = g_memdup2(&companion, sizeof(companion));
    return companion.object;
}

void db_set_stopper(struct db *db, bool (*should_stop)(const void *data), const void *data)
{
    db->should_stop = should_stop;
    db->stopper_data = data;
}

// Returns whether to stop.
static int tick(void *data)
{
    const struct db *db = data;
    progress_tick();
    return db->should_stop && db->should_stop(db->stopper_data);
}

void db_tick(struct db *db)
{
    if (tick(db))
        db_fail(db, "%s", sqlite3_errstr(SQLITE_INTERRUPT));
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

char *db_plain_path(const char *path)
{
    return g_strconcat(g_path_is_absolute(path) ? "" : "./", path, NULL);
}

static struct db *open_named(const char *path, const char *name, int sqlite_flags, GError **error)
{
    g_autoptr(db_t) db = g_new0(struct db, 1);
    db->statements = g_hash_table_new_full(NULL, NULL, NULL, finalize);
    if (sqlite3_open_v2(name, &db->handle, sqlite_flags | SQLITE_OPEN_NOMUTEX, NULL)) {
        note_failure(db);
        fail(error, "cannot open %s: %s", path, db->failure);
        return NULL;
    }
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    sqlite3_progress_handler(db->handle, STEPS_BETWEEN_TICKS, tick, db);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    return g_steal_pointer(&db);
}

struct db *db_open(const char *path, int sqlite_flags, GError **error)
{
    g_autofree char *plain = db_plain_path(path);
    return open_named(path, plain, sqlite_flags, error);
}

struct db *db_open_immutable(const char *path, GError **error)
{
    g_autofree char *plain = db_plain_path(path);
    g_autofree char *escaped = g_uri_escape_string(plain, NULL, false);
    g_autofree char *uri = g_strconcat("file:", escaped, "?immutable=1", NULL);
    return open_named(path, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, error);
}

void db_close(struct db *db)
{
    if (!db)
        return;
    while (db->companions) {
        g_autofree struct companion *first = db->companions;
        db->companions = first->next;
        first->release(first->object);
    }
    g_hash_table_unref(db->statements);
    sqlite3_close(db->handle);
    g_free(db->failure);
    g_free(db);
}

sqlite3 *db_handle(struct db *db)
{
    return db->handle;
}

bool db_failed(const struct db *db)
{
    return db->failure;
}

bool db_check(struct db *db, GError **error)
{
    return !db->failure || fail(error, "%s", db->failure);
}

void db_script(struct db *db, const char *sql)
{
    if (!db->failure && sqlite3_exec(db->handle, sql, NULL, NULL, NULL))
        note_failure(db);
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (!db->failure &&
        sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL))
        note_failure(db);
    return statement;
}

sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *statement = g_hash_table_lookup(db->statements, sql);
    if (!statement) {
        statement = prepare(db, sql);
        if (!statement)
            return NULL;
        g_hash_table_insert(db->statements, (void *)sql, statement);
    }
    sqlite3_reset(statement);
    for (int i = 1; values->type; i++, values++) {
        if (values->type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, i, values->number);
        else if (values->type == SQLITE_BLOB)
            sqlite3_bind_blob64(statement, i, values->data, values->number, SQLITE_STATIC);
        else if (values->type == SQLITE_TEXT && values->data)
            sqlite3_bind_text(statement, i, g_utf8_make_valid(values->data, -1), -1, g_free);
        else
            sqlite3_bind_null(statement, i);
    }
    return statement;
}

bool db_next(struct db *db, sqlite3_stmt *row)
{
    if (db->failure)
        return false;
    int result = sqlite3_step(row);
    if (result == SQLITE_ROW)
        return true;
    if (result != SQLITE_DONE)
        note_failure(db);
    sqlite3_reset(row);
    return false;
}

int64_t db_first_int(struct db *db, sqlite3_stmt *row, int64_t otherwise)
{
    if (!db_next(db, row))
        return otherwise;
    int64_t value =
        sqlite3_column_type(row, 0) == SQLITE_NULL ? otherwise : sqlite3_column_int64(row, 0);
    sqlite3_reset(row);
    return value;
}

char *db_first_text(struct db *db, sqlite3_stmt *row)
{
    if (!db_next(db, row))
        return NULL;
    char *text = db_column_text(row, 0);
    sqlite3_reset(row);
    return text;
}

char *db_column_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return text ? g_utf8_make_valid(text, -1) : NULL;
}

static sqlite3_stmt *prepare_insert(struct db *db, const char *table, int columns, int rows)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    // OR FAIL spares SQLite a statement journal.
    g_string_printf(sql, "INSERT OR FAIL INTO %s VALUES ", table);
    for (int row = 0; row < rows; row++) {
        g_string_append(sql, row ? ",(?" : "(?");
        for (int column = 1; column < columns; column++)
            g_string_append(sql, ",?");
        g_string_append_c(sql, ')');
    }
    return prepare(db, sql->str);
}

struct db_batch *db_batch_new(struct db *db, const char *table, int columns)
{
    struct db_batch *batch = g_malloc(sizeof(*batch) + sizeof(int64_t) * columns * BATCH_ROWS);
    *batch = (struct db_batch){.db = db,
                               .columns = columns,
                               .many = prepare_insert(db, table, columns, BATCH_ROWS),
                               .one = prepare_insert(db, table, columns, 1)};
    return batch;
}

static void insert(struct db *db, sqlite3_stmt *statement, const int64_t *values, int count)
{
    if (db->failure)
        return;
    for (int i = 0; i < count; i++) {
        if (values[i] == DB_NULL)
            sqlite3_bind_null(statement, i + 1);
        else
            sqlite3_bind_int64(statement, i + 1, values[i]);
    }
    db_next(db, statement);
}

void db_batch_add(struct db_batch *batch, const int64_t *row)
{
    size_t columns = batch->columns;
    memcpy(batch->values + batch->rows * columns, row, columns * sizeof(*row));
    if (++batch->rows < BATCH_ROWS)
        return;
    insert(batch->db, batch->many, batch->values, BATCH_ROWS * batch->columns);
    batch->rows = 0;
}

void db_batch_finish(struct db_batch *batch)
{
    for (size_t row = 0; row < (size_t)batch->rows; row++)
        insert(batch->db, batch->one, batch->values + row * batch->columns, batch->columns);
    sqlite3_finalize(batch->many);
    sqlite3_finalize(batch->one);
    g_free(batch);
}
