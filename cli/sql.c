#include <math.h>
#include <string.h>
#include <unistd.h>

#include "causal/json.h"
#include "cli/cli.h"
#include "store/guarded_sql.h"
#include "store/sql_values.h"

// Column widths are taken from this many rows; the rest are streamed.
enum { ROWS_MEASURED = 1000, WIDEST_PADDING = 80 };

static void print_csv_line(sqlite3_stmt *row, bool heading)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (int i = 0; i < sqlite3_column_count(row); i++)
        csv_append_field(line, row, i, heading);
    if (isatty(STDOUT_FILENO))
        print_text(stdout, line->str);
    else
        fputs(line->str, stdout);
    putchar('\n');
}

static void print_csv(struct db *db, sqlite3_stmt *row)
{
    for (print_csv_line(row, true); db_next(db, row);)
        print_csv_line(row, false);
}

// A repeated name gets a suffix, since an object cannot hold it twice.
static GPtrArray *distinct_names(sqlite3_stmt *row)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        g_autofree char *own = sql_column_name(row, i);
        char *name = g_strdup(own);
        for (int n = 1; g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL); n++) {
            g_free(name);
            name = g_strdup_printf("%s:%d", own, n);
        }
        g_ptr_array_add(names, name);
    }
    return names;
}

static void print_json(struct db *db, sqlite3_stmt *row)
{
    g_autoptr(GPtrArray) names = distinct_names(row);
    cJSON *document = json_document("sql"), *columns = cJSON_AddArrayToObject(document, "columns");
    for (size_t i = 0; i < names->len; i++)
        cJSON_AddItemToArray(columns, cJSON_CreateString(names->pdata[i]));
    json_write_open(stdout, document);
    fputs(",\"rows\":[", stdout);
    for (const char *separator = "\n"; db_next(db, row); separator = ",\n") {
        cJSON *object = cJSON_CreateObject();
        for (int i = 0; i < (int)names->len; i++) {
            if (sqlite3_column_type(row, i) == SQLITE_INTEGER)
                json_int(object, names->pdata[i], sqlite3_column_int64(row, i));
            else if (sqlite3_column_type(row, i) == SQLITE_FLOAT)
                cJSON_AddNumberToObject(object, names->pdata[i], sqlite3_column_double(row, i));
            else
                json_take_text(object, names->pdata[i], sql_value_text(row, i));
        }
        fputs(separator, stdout);
        json_write(stdout, object);
    }
    fputs("\n]}\n", stdout);
}

struct table {
    int columns;
    GPtrArray *cells; // not yet printed
    long *widths;
    bool *numeric;
};

static void add_cell(struct table *table, int column, char *owned, bool measure)
{
    g_autofree char *text = owned;
    char *cell = printable(text ?: "NULL");
    long width = g_utf8_strlen(cell, -1);
    if (measure)
        table->widths[column] = CLAMP(width, table->widths[column], WIDEST_PADDING);
    g_ptr_array_add(table->cells, cell);
}

static void flush_cells(struct table *table)
{
    for (size_t i = 0; i < table->cells->len; i++) {
        const char *cell = table->cells->pdata[i];
        int column = (int)i % table->columns;
        int padding = (int)MAX(table->widths[column] - g_utf8_strlen(cell, -1), 0);
        bool last = column + 1 == table->columns, right = table->numeric[column];
        printf("%*s%s%*s%s", right ? padding : 0, "", cell, right || last ? 0 : padding, "",
               last ? "\n" : "  ");
    }
    g_ptr_array_set_size(table->cells, 0);
}

static void print_table(struct db *db, sqlite3_stmt *row)
{
    int columns = sqlite3_column_count(row);
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    g_autofree long *widths = g_new0(long, columns);
    g_autofree bool *numeric = g_new0(bool, columns);
    struct table table = {columns, cells, widths, numeric};
    for (int i = 0; i < columns; i++)
        add_cell(&table, i, sql_column_name(row, i), true);
    for (long count = 0; db_next(db, row); count++) {
        for (int i = 0; i < columns; i++) {
            numeric[i] |= count < ROWS_MEASURED && sql_is_number(row, i);
            add_cell(&table, i, sql_value_text(row, i), count < ROWS_MEASURED);
        }
        if (count >= ROWS_MEASURED)
            flush_cells(&table);
    }
    flush_cells(&table);
}

static char *read_query(const char *argument, GError **error)
{
    if (g_str_has_suffix(argument, ".sql") && g_file_test(argument, G_FILE_TEST_IS_REGULAR)) {
        fail_usage(error, "to run a file, write: whywait sql FILE - < %s", argument);
        return NULL;
    }
    if (strcmp(argument, "-") != 0)
        return g_strdup(argument);
    char *text = NULL;
    gsize length = 0;
    g_autoptr(GIOChannel) input = g_io_channel_unix_new(STDIN_FILENO);
    g_io_channel_set_encoding(input, NULL, NULL);
    if (g_io_channel_read_to_end(input, &text, &length, error) != G_IO_STATUS_NORMAL ||
        strlen(text) == length)
        return text;
    // Some Windows editors save as UTF-16.
    g_autofree char *wide = text;
    text = g_convert(wide, (gssize)length, "UTF-8", "UTF-16", NULL, NULL, NULL);
    if (!text)
        fail(error, "the query has a NUL byte, but is not UTF-16");
    return text;
}

static int run(const struct command *command, char **arguments)
{
    gboolean json = false, csv = false;
    const GOptionEntry entries[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
                                    {"csv", 0, 0, G_OPTION_ARG_NONE, &csv, "Write CSV", NULL},
                                    G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    // A query that opens with a comment is not a flag.
    for (char **word = words; *word; word++) {
        if (g_str_has_prefix(*word, "--") && strchr(*word, '\n')) {
            g_autofree char *query = *word;
            *word = g_strconcat(" ", query, NULL);
        }
    }
    if (parse_options(command, entries, NULL, false, &words, &error)) {
        if (g_strv_length(words) != 3)
            fail_usage(&error, "sql needs a trace file and one query, in quotes");
        else if (json && csv)
            fail_usage(&error, "choose --json or --csv, not both");
    }
    g_autofree char *query = error ? NULL : read_query(words[2], &error);
    g_autoptr(analysis_t) analysis = error ? NULL : open_trace(words[1], &error);
    g_autoptr(sqlite3_stmt) row = analysis ? guarded_prepare(analysis->db, query, &error) : NULL;
    if (!row)
        return complain(command, error);
    PHASE("running the query");
    (json ? print_json : csv ? print_csv : print_table)(analysis->db, row);
    return db_check(analysis->db, &error) ? finish_output(command, stdout, analysis)
                                          : complain(command, error);
}

const struct command sql_command = {
    .name = "sql",
    .usage = "FILE QUERY [--json | --csv]",
    .summary = "Query a trace",
    .help =
        "A QUERY of - is read from standard input. The main tables are actors, waits,\n"
        "critical_path, nodes, edges, messages, requests, locks, stacks, events and capture.\n"
        "`pragma table_list` lists them all, and `pragma table_info(waits)` the columns of one.\n\n"
        "Examples:\n"
        "  whywait sql trace.db 'select * from waits order by dur_ns desc limit 10'\n"
        "  whywait sql trace.db 'select cause, sum(dur_ns) from critical_path group by 1'\n",
    .run = run,
};
