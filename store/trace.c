#include "store/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/schema_files.h"
#include "store/vocabulary.h"

static const char *const schema[] = {embedded_tables_sql, embedded_views_sql, embedded_locks_sql,
                                     embedded_experiments_sql};

// Whoever else can write in the folder could swap the file for a symlink. SQLite would refuse one
// anywhere in the path.
static struct db *open_without_following(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_autofree char *real_folder = realpath(folder, NULL);
    g_autofree char *real = g_build_filename(real_folder ?: folder, name, NULL);
    return db_open(real, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOFOLLOW, error);
}

struct db *trace_create(const char *path, bool crash_safe, GError **error)
{
    g_autoptr(db_t) trace = open_without_following(path, error);
    if (!trace)
        return NULL;
    // A journal is enough to survive the death of the recorder; syncing would disturb the program.
    g_autofree char *pragmas = g_strdup_printf(
        "PRAGMA page_size = %d; PRAGMA auto_vacuum = NONE;"
        "PRAGMA journal_mode = %s; PRAGMA synchronous = OFF;"
        "PRAGMA cache_size = -16384; BEGIN;"
        "PRAGMA application_id = %d; PRAGMA user_version = %d;",
        DB_PAGE_SIZE, crash_safe ? "DELETE" : "OFF", TRACE_APPLICATION_ID, TRACE_FORMAT);
    db_script(trace, pragmas);
    for (size_t i = 0; i < G_N_ELEMENTS(schema); i++)
        db_script(trace, schema[i]);
#define INSERT_CAUSE(name, word, meaning)                                                         \
    if (CAUSE_##name)                                                                             \
        db_run(trace, "INSERT INTO causes VALUES (?, ?, ?)", DB_INT(CAUSE_##name), DB_TEXT(word), \
               DB_TEXT(meaning));
    CAUSES(INSERT_CAUSE)
    for (int context = CONTEXT_THREAD; context < CONTEXT_COUNT; context++)
        db_run(trace, "INSERT INTO _contexts VALUES (?, ?)", DB_INT(context),
               DB_TEXT(context_word(context)));
    if (!db_check(trace, error)) {
        g_prefix_error(error, "cannot write %s: ", path);
        return NULL;
    }
    return g_steal_pointer(&trace);
}

static uint32_t big_endian_at(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof(value));
    return GUINT32_FROM_BE(value);
}

// SQLite opens these if they are there, and would wait for ever on a FIFO.
static bool check_neighbours(const char *path, GError **error)
{
    static const char *const suffixes[] = {"-journal", "-wal", "-shm"};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *neighbour = g_strconcat(path, suffixes[i], NULL);
        struct stat status;
        if (lstat(neighbour, &status) == 0 && !S_ISREG(status.st_mode))
            return fail(error, "cannot open %s: %s is not a regular file", path, neighbour);
    }
    return true;
}

// Reads SQLite's header directly, which tells more kinds of wrong file apart than SQLite does.
bool trace_check_header(const char *path, GError **error)
{
    enum { HEADER_BYTES = 100, VERSION_AT = 60, APPLICATION_AT = 68 };
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return fail(error, "cannot open %s: %s", path, g_strerror(errno));
    struct stat status;
    uint8_t header[HEADER_BYTES] = {0};
    bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    ssize_t length = regular ? read(file, header, sizeof(header)) : 0;
    close(file);
    if (!regular)
        return fail(error, "%s is not a whywait trace: it is not a regular file", path);
    if (length == 0)
        return fail(error, "%s is not a whywait trace: it is empty", path);
    if (memcmp(header, "SQLite format 3", sizeof("SQLite format 3")) != 0)
        return fail(error, "%s is not a whywait trace: it is not a SQLite database", path);
    if (length < HEADER_BYTES)
        return fail(error, "%s is damaged or cut short", path);
    if (big_endian_at(header + APPLICATION_AT) != TRACE_APPLICATION_ID)
        return fail(error, "%s is not a whywait trace: it is another program's database", path);
    uint32_t format = big_endian_at(header + VERSION_AT);
    if (format > TRACE_FORMAT)
        return fail(error,
                    "%s has trace format %u, and this whywait reads up to %d: upgrade whywait",
                    path, format, TRACE_FORMAT);
    return check_neighbours(path, error);
}

// A line for each column; NULL if one is computed.
// PRAGMA itself, since a view can take the name pragma_table_xinfo.
static char *columns_of(sqlite3 *handle, const char *table)
{
    enum { NAME = 1, TYPE, PLACE_IN_KEY = 5, HIDDEN };
    g_autofree char *pragma = g_strdup_printf("PRAGMA table_xinfo(%s)", table);
    GString *columns = g_string_new(NULL);
    sqlite3_stmt *row = NULL;
    bool refused = sqlite3_prepare_v2(handle, pragma, -1, &row, NULL);
    while (!refused && sqlite3_step(row) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(row, NAME) ?: "";
        const char *type = (const char *)sqlite3_column_text(row, TYPE) ?: "";
        // With their lengths, since a quoted name can hold anything.
        g_string_append_printf(columns, "%zu %s %zu %s %d\n", strlen(name), name, strlen(type),
                               type, sqlite3_column_int(row, PLACE_IN_KEY));
        refused = sqlite3_column_int(row, HIDDEN);
    }
    sqlite3_finalize(row);
    return g_string_free(columns, refused);
}

// Each of our tables' name and columns, in turn.
static void *list_own_tables(void *unused G_GNUC_UNUSED)
{
    static const char opening[] = "CREATE TABLE ";
    GPtrArray *tables = g_ptr_array_new();
    sqlite3 *memory;
    sqlite3_open(":memory:", &memory);
    for (size_t i = 0; i < G_N_ELEMENTS(schema); i++) {
        for (const char *at = schema[i]; (at = strstr(at, opening));) {
            sqlite3_stmt *creation = NULL;
            sqlite3_prepare_v2(memory, at, -1, &creation, NULL);
            if (sqlite3_step(creation) != SQLITE_DONE)
                g_error("cannot make a table in memory: %s", sqlite3_errmsg(memory));
            sqlite3_finalize(creation);
            at += strlen(opening);
            char *name = g_strndup(at, strcspn(at, " ("));
            g_ptr_array_add(tables, name);
            g_ptr_array_add(tables, columns_of(memory, name));
        }
    }
    sqlite3_close(memory);
    return tables;
}

// A stranger's view in place of a table could run for ever in any of our own queries, and so could
// a virtual table or a computed column. A column of another type would defeat their comparisons.
// More columns at the end are harmless.
static bool has_table(struct db *trace, const char *name, const char *own_columns)
{
    if (!db_int(trace, false,
                "SELECT min(type = 'table' AND rootpage > 0 AND sql GLOB 'CREATE TABLE *')"
                " FROM sqlite_schema WHERE name = ? COLLATE NOCASE",
                DB_TEXT(name)))
        return false;
    g_autofree char *columns = columns_of(db_handle(trace), name);
    return columns && g_str_has_prefix(columns, own_columns);
}

static bool has_every_table(struct db *trace, GError **error)
{
    static GOnce listed = G_ONCE_INIT;
    const GPtrArray *own = g_once(&listed, list_own_tables, NULL);
    for (size_t i = 0; i < own->len; i += 2)
        if (!has_table(trace, own->pdata[i], own->pdata[i + 1]))
            return db_check(trace, error) &&
                   fail(error, "it has no table %s as whywait defines it", (char *)own->pdata[i]);
    return true;
}

// Another tool may have put it in WAL mode, which SQLite reads only where it can make more files.
static bool lacks_room_for_log(const char *path)
{
    enum { READ_VERSION_AT = 19, WAL = 2 };
    uint8_t version = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_wal = pread(file, &version, 1, READ_VERSION_AT) == 1 && version == WAL;
    if (file >= 0)
        close(file);
    g_autofree char *real = is_wal ? realpath(path, NULL) : NULL;
    if (!real)
        return false;
    g_autofree char *folder = g_path_get_dirname(real), *log = g_strconcat(real, "-wal", NULL);
    return access(folder, W_OK) < 0 && access(log, F_OK) < 0;
}

struct db *trace_open(const char *path, GError **error)
{
    if (!trace_check_header(path, error))
        return NULL;
    g_autoptr(db_t) trace = lacks_room_for_log(path) ? db_open_immutable(path, error)
                                                     : db_open(path, SQLITE_OPEN_READONLY, error);
    if (!trace)
        return NULL;
    sqlite3_db_config(db_handle(trace), SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    if (!has_every_table(trace, error)) {
        g_prefix_error(error, "%s is damaged or cut short: ", path);
        return NULL;
    }
    return g_steal_pointer(&trace);
}

void trace_copy_names(struct db *trace, const char *raw_path)
{
    g_autofree char *plain = db_plain_path(raw_path);
    db_script(trace, "COMMIT");
    // As a blob, because a path need not be UTF-8.
    db_run(trace, "ATTACH CAST(? AS TEXT) AS raw", DB_BLOB(plain, strlen(plain)));
    db_script(trace, "BEGIN;"
                     "INSERT INTO capture SELECT * FROM raw.capture;"
                     "INSERT INTO request_groups SELECT * FROM raw.request_groups;"
                     "INSERT INTO _requests SELECT * FROM raw._requests;"
                     "INSERT INTO delays SELECT * FROM raw.delays;"
                     "INSERT INTO _calls SELECT * FROM raw._calls;"
                     "INSERT INTO _actors SELECT * FROM raw._actors;"
                     "INSERT INTO _marks SELECT * FROM raw._marks;"
                     "INSERT INTO _resources SELECT * FROM raw._resources;"
                     "INSERT INTO _modules SELECT * FROM raw._modules;"
                     "INSERT INTO _addresses SELECT * FROM raw._addresses;"
                     "INSERT INTO _frames SELECT * FROM raw._frames;"
                     "INSERT INTO _stacks SELECT * FROM raw._stacks;"
                     "INSERT INTO _lock_facts SELECT * FROM raw._lock_facts;"
                     "COMMIT; DETACH raw; BEGIN");
}

bool trace_is_finished(struct db *trace)
{
    return trace_int(trace, "finished", false);
}

void trace_set(struct db *trace, const char *key, struct db_value value)
{
    db_run(trace, "REPLACE INTO capture VALUES (?, ?)", DB_TEXT(key), value);
}

int64_t trace_int(struct db *trace, const char *key, int64_t otherwise)
{
    return db_int(trace, otherwise, "SELECT value FROM capture WHERE key = ?", DB_TEXT(key));
}

char *trace_text(struct db *trace, const char *key)
{
    return db_text(trace, "SELECT value FROM capture WHERE key = ?", DB_TEXT(key));
}
