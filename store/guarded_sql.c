#include "store/guarded_sql.h"

#include <poll.h>
#include <string.h>

#include "store/schema_files.h"

enum { LONGEST_VALUE = 64 << 20 };

// sqlite3_stmt_readonly() is not enough: it accepts ATTACH and some pragmas that write.
static int authorize(void *data, int action, const char *first, const char *second,
                     const char *database, const char *view)
{
    static const char *const describing_pragmas[] = {"table_info", "table_xinfo", "table_list",
                                                     "index_list", "index_info",  NULL};
    static const char *const reading_pragmas[] = {
        "application_id",  "user_version", "page_count", "page_size",
        "integrity_check", "quick_check",  NULL};
    (void)data, (void)database, (void)view;
    switch (action) {
    case SQLITE_SELECT:
    case SQLITE_READ:
    case SQLITE_RECURSIVE:
        return SQLITE_OK;
    case SQLITE_FUNCTION:
        return strcmp(second, "load_extension") != 0 && strcmp(second, "fts3_tokenizer") != 0
                   ? SQLITE_OK
                   : SQLITE_DENY;
    case SQLITE_UPDATE:
        // How SQLite asks to set up a table-valued function such as json_each.
        return strcmp(first, "sqlite_master") == 0 ? SQLITE_IGNORE : SQLITE_DENY;
    case SQLITE_PRAGMA: {
        g_autofree char *pragma = g_ascii_strdown(first, -1);
        return g_strv_contains(describing_pragmas, pragma) ||
                       (!second && g_strv_contains(reading_pragmas, pragma))
                   ? SQLITE_OK
                   : SQLITE_DENY;
    }
    default:
        return SQLITE_DENY;
    }
}

static gboolean keep_if_quoted(const GMatchInfo *match, GString *sql, void *unused G_GNUC_UNUSED)
{
    g_autofree char *quoted = g_match_info_fetch(match, 1);
    g_string_append(sql, quoted && *quoted ? quoted : " ");
    return false;
}

// SQLite takes a no-break space for a letter, and does not end a comment at a carriage return.
static char *as_sqlite_reads(const char *typed)
{
    static const char quoted[] = "'[^']*'|\"[^\"]*\"|`[^`]*`|\\[[^]]*]|/\\*.*?\\*/";
    g_autofree char *pattern = g_strdup_printf("(%s)|--[^\\r\\n]*|\\xc2\\xa0", quoted);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL);
    return g_regex_replace_eval(regex, typed, -1, 0, 0, keep_if_quoted, NULL, NULL);
}

sqlite3_stmt *guarded_prepare(struct db *trace, const char *typed, GError **error)
{
    static const char only_reading[] = "a trace is read-only: only SELECT is allowed";
    sqlite3 *handle = db_handle(trace);
    sqlite3_limit(handle, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, LONGEST_VALUE);
    sqlite3_set_authorizer(handle, authorize, NULL);

    g_autofree char *sql = as_sqlite_reads(typed);
    g_autoptr(sqlite3_stmt) statement = NULL, second = NULL;
    const char *rest = sql;
    if (!sql || !g_utf8_validate(sql, -1, NULL)) {
        fail(error, "the query is not UTF-8; save it as that");
    } else if (sqlite3_prepare_v2(handle, sql, -1, &statement, &rest)) {
        const char *message = sqlite3_errmsg(handle);
        bool writes = sqlite3_errcode(handle) == SQLITE_AUTH || strstr(message, "it is a view");
        fail(error, "%s", writes ? only_reading : message);
    } else if (!statement) {
        fail_usage(error, "the query is empty");
    } else if (sqlite3_prepare_v2(handle, rest, -1, &second, NULL) || second) {
        fail(error, "give one SQL statement at a time");
    } else if (!sqlite3_stmt_readonly(statement)) {
        fail(error, "%s", only_reading);
    } else {
        return g_steal_pointer(&statement);
    }
    return NULL;
}

static bool has_run_out(const void *data)
{
    const struct patience *patience = data;
    return g_get_monotonic_time() > patience->deadline ||
           poll(&(struct pollfd){.fd = patience->asker, .events = POLLRDHUP}, 1, 0) > 0;
}

void guarded_set_patience(struct db *trace, const struct patience *patience)
{
    db_set_stopper(trace, has_run_out, patience);
}

void guarded_use_own_views(struct db *trace)
{
    g_autoptr(GString) views = g_string_new(embedded_views_sql);
    g_string_replace(views, "CREATE VIEW ", "CREATE TEMP VIEW IF NOT EXISTS ", 0);
    db_script(trace, views->str);
}
