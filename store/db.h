// A SQLite connection with cached statements and a sticky error.
//
// After the first failure every call does nothing and every query is empty, so callers can run a
// whole job and ask db_check() once. Statements are cached by the address of their text, which
// must therefore be a literal; a query cannot be nested inside itself.
#pragma once

#include <glib.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#define WHYWAIT_ERROR g_quark_from_static_string("whywait")
enum { ERROR_FAILED, ERROR_USAGE };

// Sets *error, and returns false.
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool fail_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

struct db;

enum { DB_PAGE_SIZE = 4096 }; // of the files that we write

struct db_value {
    int type; // an SQLITE_ type; 0 ends a list
    int64_t number;
    const void *data;
};

#define DB_INT(n) ((struct db_value){SQLITE_INTEGER, (int64_t)(n), NULL})
#define DB_ID(n) ((struct db_value){(n) ? SQLITE_INTEGER : SQLITE_NULL, (int64_t)(n), NULL})
#define DB_TEXT(text) ((struct db_value){SQLITE_TEXT, 0, (text)})
#define DB_BLOB(bytes, size) ((struct db_value){SQLITE_BLOB, (int64_t)(size), (bytes)})
#define DB_VALUES(...) ((const struct db_value[]){__VA_ARGS__ __VA_OPT__(, ){0}})

// For g_free(). SQLite gives names such as ":memory:" and "file:x" a meaning of their own.
char *db_plain_path(const char *path);
struct db *db_open(const char *path, int sqlite_flags, GError **error);
// For reading a file that nobody changes, with no locks and no log.
struct db *db_open_immutable(const char *path, GError **error);
void db_close(struct db *db);
sqlite3 *db_handle(struct db *db);
bool db_check(struct db *db, GError **error);
bool db_failed(const struct db *db);
// Makes this the sticky error, unless there is one.
void db_fail(struct db *db, const char *format, ...) G_GNUC_PRINTF(2, 3);

// `should_stop` is asked now and then during long work. If it says so, that fails as "interrupted".
void db_set_stopper(struct db *db, bool (*should_stop)(const void *data), const void *data);
// For long work on the file that SQLite does not see: asks that, and shows progress.
void db_tick(struct db *db);

// What `make` returned when it was first given for this connection. It is freed on closing.
void *db_companion(struct db *db, void *(*make)(struct db *), GDestroyNotify release);

void db_script(struct db *db, const char *sql);
sqlite3_stmt *db_bind(struct db *db, const char *sql, const struct db_value *values);
bool db_next(struct db *db, sqlite3_stmt *row);
int64_t db_first_int(struct db *db, sqlite3_stmt *row, int64_t otherwise);
char *db_first_text(struct db *db, sqlite3_stmt *row);

#define db_query(db, sql, ...) db_bind(db, sql, DB_VALUES(__VA_ARGS__))
#define db_run(db, sql, ...) ((void)db_next(db, db_query(db, sql, __VA_ARGS__)))
#define db_int(db, otherwise, sql, ...) db_first_int(db, db_query(db, sql, __VA_ARGS__), otherwise)
#define db_text(db, sql, ...) db_first_text(db, db_query(db, sql, __VA_ARGS__))

// A copy that is valid UTF-8, or NULL.
char *db_column_text(sqlite3_stmt *row, int column);

// Inserts rows of integers many to a statement, which is four times as fast as one by one.
struct db_batch;
#define DB_NULL INT64_MIN

struct db_batch *db_batch_new(struct db *db, const char *table, int columns);
void db_batch_add(struct db_batch *batch, const int64_t *row);
// Inserts what is left, and frees the batch.
void db_batch_finish(struct db_batch *batch);

static inline int64_t null_if_zero(int64_t value)
{
    return value ? value : DB_NULL;
}

typedef struct db db_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(db_t, db_close)
