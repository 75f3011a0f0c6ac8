// The results of users' SQL, as text.
#pragma once

#include "store/db.h"

// Both are for g_free(). A NULL value gives NULL, and a blob hexadecimal.
char *sql_value_text(sqlite3_stmt *row, int column);
char *sql_column_name(sqlite3_stmt *row, int column);
bool sql_is_number(sqlite3_stmt *row, int column);

// Appends one field, after a comma unless it is the first. With `heading`, the column's name.
void csv_append_field(GString *line, sqlite3_stmt *row, int column, bool heading);
