#include "store/sql_values.h"

#include <string.h>

char *sql_value_text(sqlite3_stmt *row, int column)
{
    if (sqlite3_column_type(row, column) != SQLITE_BLOB)
        return db_column_text(row, column);
    const uint8_t *bytes = sqlite3_column_blob(row, column);
    GString *text = g_string_new(NULL);
    for (int i = 0; i < sqlite3_column_bytes(row, column); i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return g_string_free(text, false);
}

char *sql_column_name(sqlite3_stmt *row, int column)
{
    return g_utf8_make_valid(sqlite3_column_name(row, column), -1);
}

bool sql_is_number(sqlite3_stmt *row, int column)
{
    int type = sqlite3_column_type(row, column);
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

void csv_append_field(GString *line, sqlite3_stmt *row, int column, bool heading)
{
    bool is_text = heading || !sql_is_number(row, column);
    g_autofree char *text = heading ? sql_column_name(row, column) : sql_value_text(row, column);
    g_autoptr(GString) field = g_string_new(text);
    // A spreadsheet would run such text as a formula.
    if (is_text && field->len && strchr("=+-@\t\r", field->str[0]))
        g_string_prepend_c(field, '\'');
    if (strpbrk(field->str, "\",\r\n") || (text && !*text)) {
        g_string_replace(field, "\"", "\"\"", 0);
        g_string_append_c(g_string_prepend_c(field, '"'), '"');
    }
    g_string_append(g_string_append(line, column ? "," : ""), field->str);
}
