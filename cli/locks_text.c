#include "cli/locks_text.h"

#include <inttypes.h>

#include "causal/units.h"
#include "cli/cli.h"
#include "cli/fields.h"

enum { BAR_WIDTH = 40, MOST_HANGS = 40 };

static const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItem(object, key);
}

static void print_line(FILE *out, const char *before, const char *text)
{
    fputs(before, out);
    print_text(out, text);
    fputc('\n', out);
}

static const struct column {
    const char *key, *title;
    enum { COUNT, TIME, PERCENTAGE } form;
    int width;
} columns[] = {
    {"path_ns", "on path", TIME, 9},
    {"instances", "instances", COUNT, 9},
    {"tries", "tries", COUNT, 9},
    {"collisions", "collisions", COUNT, 10},
    {"collision_pct", "coll. %", PERCENTAGE, 7},
    {"wait_ns", "wait", TIME, 8},
    {"duration_pct", "% of run", PERCENTAGE, 8},
    {"max_ns", "max", TIME, 8},
    {"avg_ns", "average", TIME, 8},
    {"held_ns", "held", TIME, 8},
};

static void print_cell(FILE *out, const cJSON *row, const struct column *column)
{
    int64_t value = number_of(row, column->key);
    g_autofree char *text = value < 0 ? g_strdup("-")
                            : column->form == PERCENTAGE
                                ? g_strdup_printf("%.1f", real_of(row, column->key))
                            : column->form == TIME && value ? g_strdup(DURATION(value))
                                                            : g_strdup_printf("%" PRId64, value);
    fprintf(out, "%*s%s ", MAX(column->width - (int)g_utf8_strlen(text, -1), 0), "", text);
}

static void print_table(FILE *out, const cJSON *rows, size_t most, const char *heading)
{
    const cJSON *row;
    size_t column_count = G_N_ELEMENTS(columns) - 1, shown = 0;
    cJSON_ArrayForEach(row, rows)
    {
        if (number_of(row, "held_ns") >= 0)
            column_count = G_N_ELEMENTS(columns);
    }
    for (size_t i = 0; i < column_count; i++)
        fprintf(out, "%*s ", columns[i].width, columns[i].title);
    fprintf(out, " %-15s ", "type");
    print_line(out, "", heading);
    for (row = rows->child; row && shown++ < most; row = row->next) {
        for (size_t i = 0; i < column_count; i++)
            print_cell(out, row, &columns[i]);
        g_autofree char *type = printable(*text_of(row, "type") ? text_of(row, "type") : "-");
        fprintf(out, " %-15s ", type);
        print_line(out, "", text_of(row, "name"));
    }
}

static void print_histogram(FILE *out, const cJSON *buckets)
{
    const cJSON *bucket;
    int64_t most = 1;
    cJSON_ArrayForEach(bucket, buckets)
    {
        most = MAX(most, number_of(bucket, "collisions"));
    }
    cJSON_ArrayForEach(bucket, buckets)
    {
        int64_t count = number_of(bucket, "collisions");
        print_cell(out, bucket, &(struct column){"from_ns", NULL, TIME, 9});
        fputs("to", out);
        print_cell(out, bucket, &(struct column){"to_ns", NULL, TIME, 9});
        fprintf(out, "%9" PRId64 " ", count);
        for (int i = 0; i < BAR_WIDTH * (double)count / (double)most; i++)
            fputc('#', out);
        fputc('\n', out);
    }
}

static void print_holders(FILE *out, const cJSON *row)
{
    FOR_EACH_IN(holder, row, "holders")
    {
        print_cell(out, holder, &(struct column){"wait_ns", NULL, TIME, 9});
        print_line(out, " ", text_of(holder, "text"));
    }
}

static void print_stack(FILE *out, const cJSON *stack)
{
    const cJSON *frame;
    cJSON_ArrayForEach(frame, stack)
    {
        int64_t line = number_of(frame, "line");
        g_autofree char *label =
            frame_label(&(struct named_frame){.function = (char *)text_of(frame, "function"),
                                              .file = cJSON_GetStringValue(member(frame, "file")),
                                              .line = (int)CLAMP(line, 0, INT_MAX)});
        print_line(out, "      ", label);
    }
}

static void inspect(FILE *out, const cJSON *row)
{
    const cJSON *worst = member(row, "worst");
    print_line(out, "\n== ", text_of(row, "name"));
    print_table(out, member(row, "addresses"), SIZE_MAX, "instance");
    if (!cJSON_IsObject(worst))
        return;
    fputc('\n', out);
    print_table(out, member(row, "sites"), SIZE_MAX, "caller");
    fputs("\nWaiting, by holder:\n", out);
    print_holders(out, row);
    fputs("\nCollisions, by length:\n", out);
    print_histogram(out, member(row, "histogram"));
    fprintf(out, "\nThe longest began at %s", DURATION(number_of(worst, "start_ns")));
    print_line(out, ", in ", text_of(member(worst, "actor"), "name"));
    print_stack(out, member(worst, "stack"));
}

static void print_conflicts(FILE *out, const cJSON *document, struct lock_view view)
{
    const cJSON *rows = member(document, "locks"), *first = cJSON_GetArrayItem(rows, 0);
    if (!first) {
        fputs(view.filtered ? "No wait for a lock matches.\n" : "Nobody waited for a lock.\n", out);
        return;
    }
    const char *by = text_of(document, "by");
    fprintf(out, "Locks during %s", DURATION(number_of(document, "duration_ns")));
    print_line(out, "; the path is that of ", text_of(member(document, "subject"), "label"));
    fputc('\n', out);
    print_table(out, rows, view.rows, g_str_equal(by, "class") ? "lock" : by);
    int64_t more =
        number_of(document, "omitted") + MAX(cJSON_GetArraySize(rows) - (int64_t)view.rows, 0);
    if (more > 0)
        fprintf(out, "... and %" PRId64 " more; --top shows them.\n", more);
    size_t shown = 0;
    for (const cJSON *row = first; view.inspect && row && shown++ < view.rows; row = row->next)
        if (cJSON_GetArraySize(member(row, "addresses")))
            inspect(out, row);
    if (!view.inspect && number_of(first, "path_ns") > 0 && g_str_equal(by, "class")) {
        print_line(out, "\nWaiting, by holder, for ", text_of(first, "name"));
        print_holders(out, first);
    }
}

static void print_hangs(FILE *out, const cJSON *document)
{
    const cJSON *hangs = member(document, "hangs");
    FOR_EACH_IN(deadlock, document, "deadlocks")
    {
        print_line(out, "\n", text_of(deadlock, "headline"));
        FOR_EACH_IN(wait, deadlock, "waits")
        {
            print_line(out, "  ", text_of(wait, "text"));
            print_stack(out, member(wait, "stack"));
        }
    }
    int count = cJSON_GetArraySize(hangs);
    if (count)
        fputs("\nStill waiting at the end:\n", out);
    for (int i = 0; i < MIN(count, MOST_HANGS); i++) {
        const cJSON *wait = cJSON_GetArrayItem(hangs, i);
        print_cell(out, wait, &(struct column){"dur_ns", NULL, TIME, 9});
        print_line(out, " ", text_of(wait, "text"));
    }
    if (count > MOST_HANGS)
        fputs("... and more; the `hangs` table has them all.\n", out);
}

void print_locks(FILE *out, const char *locks_document, struct lock_view view)
{
    g_autoptr(cJSON) document = cJSON_Parse(locks_document);
    print_conflicts(out, document, view);
    if (!view.filtered)
        print_hangs(out, document);
    const cJSON *note, *notes = member(document, "notes");
    if (cJSON_GetArraySize(notes))
        fputs("\nNotes:\n", out);
    cJSON_ArrayForEach(note, notes)
    {
        print_line(out, "  ", text_of(note, "text"));
    }
}
