// One test for each file in tests/scenarios, whose README.md gives the format.
#include <inttypes.h>
#include <string.h>

#include "causal/documents.h"
#include "causal/whatif/whatif.h"
#include "tests/unit/fixture.h"
#include "tests/unit/script.h"

// To a tenth of a millisecond, which hides the nanoseconds that keep events in order.
static double in_ms(int64_t ns)
{
    int64_t tenths = (ns + 50000) / 100000;
    return (double)tenths / 10;
}

static void sql_ms(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    if (sqlite3_value_type(values[0]) != SQLITE_NULL)
        sqlite3_result_text(context, g_strdup_printf("%g", in_ms(sqlite3_value_int64(values[0]))),
                            -1, g_free);
}

static void sql_who(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    if (sqlite3_value_type(values[0]) != SQLITE_NULL)
        sqlite3_result_text(
            context, catalog_actor(sqlite3_user_data(context), sqlite3_value_int(values[0]))->name,
            -1, SQLITE_STATIC);
}

static void append_vias(GString *text, struct catalog *names, const struct path *path, uint32_t id)
{
    size_t place = text->len;
    for (const struct via *via = path_via(path, id); via; via = path_via(path, via->outer)) {
        g_autofree char *word = g_strdup_printf(" %s:%s", via->for_reply ? "for" : "via",
                                                via->resource && via->cause != CAUSE_QUEUE
                                                    ? catalog_resource(names, via->resource)->name
                                                    : cause_word(via->cause));
        g_autofree char *request = g_strdup_printf(" request:%u", via->request);
        g_string_insert(text, (gssize)place, via->request ? request : word);
    }
}

static char *describe_step(struct catalog *names, const struct path *path, const struct step *step)
{
    static const char *const flags[] = {"inferred", "transit", "unended", "for-room", "earlier"};
    GString *text = g_string_new(catalog_actor(names, step->actor)->name);
    g_string_append_printf(text, " %s", state_word(step->state));
    if (step->state == STATE_WAITING || step->state == STATE_READY)
        g_string_append_printf(text, " %s", cause_word(step->cause));
    for (int i = 0; step->state == STATE_READY && i < MAX_BEHIND && step->behind[i]; i++)
        g_string_append_printf(text, " behind:%s", catalog_actor(names, step->behind[i])->name);
    if (step->state == STATE_WAITING && step->waker && !(step->flags & STEP_TRANSIT))
        g_string_append_printf(text, " by:%s", catalog_actor(names, step->waker)->name);
    append_vias(text, names, path, step->via);
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        if (step->flags & 1 << i)
            g_string_append_printf(text, " %s", flags[i]);
    return g_string_free(text, false);
}

static char *path_as_text(struct catalog *names, const struct path *path)
{
    GString *text = g_string_new(NULL);
    g_autofree char *last = NULL;
    size_t last_line = 0;
    double start = 0;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        if (in_ms(step->start) == in_ms(step->end))
            continue;
        char *description = describe_step(names, path, step);
        if (g_strcmp0(description, last) != 0) {
            start = in_ms(step->start);
            last_line = text->len;
        }
        g_string_truncate(text, last_line);
        g_string_append_printf(text, "%g %g %s\n", start, in_ms(step->end), description);
        g_free(last);
        last = description;
    }
    return g_string_free(text, false);
}

static char *boxes_as_text(struct analysis *analysis, const struct path *path, bool critical)
{
    g_autoptr(fold_t) fold = fold_path(analysis, path, false);
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < fold->boxes->len; i++) {
        const struct box *box = fold->boxes->pdata[i];
        if (box->critical != critical || (critical && in_ms(box->tally.ns) == 0))
            continue;
        g_string_append(text, box->name);
        if (box->count > 1)
            g_string_append_printf(text, " x%" PRId64, box->count);
        if (critical)
            g_string_append_printf(text, " %g", in_ms(box->tally.ns));
        else if (box->slack >= 0)
            g_string_append_printf(text, " slack %g%s", in_ms(box->slack),
                                   box->inferred_link ? " inferred" : "");
        g_string_append_c(text, '\n');
    }
    return g_string_free(text, false);
}

static char *prediction_as_text(struct analysis *analysis, struct subject subject, const char *list)
{
    g_autoptr(GArray) speedups = speedups_new();
    g_autoptr(GError) error = NULL;
    require(speedups_parse(list, speedups, &error), "%s", error->message);
    g_autofree char *text = whatif_document(
        analysis, &(struct whatif_question){subject, speedups, true, false}, &error);
    if (!text)
        return g_strconcat(error->message, "\n", NULL);
    g_autoptr(cJSON) document = cJSON_Parse(text);
    const cJSON *limit = cJSON_GetObjectItem(document, "bottleneck");
    return g_strdup_printf(
        "%g %s%s\n", in_ms((int64_t)cJSON_GetObjectItem(document, "predicted_ns")->valuedouble),
        cJSON_GetObjectItem(limit, "name")->valuestring,
        cJSON_IsTrue(cJSON_GetObjectItem(limit, "takes_over")) ? " takes over" : "");
}

// The values of those keys that it has. An actor is shown by name, and a true value by its key.
static void append_fields(GString *text, const cJSON *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const cJSON *value = cJSON_GetObjectItem(object, *keys);
        value = cJSON_IsObject(value) ? cJSON_GetObjectItem(value, "name") : value;
        if (cJSON_IsString(value) || cJSON_IsTrue(value))
            g_string_append_printf(text, "%s ", cJSON_GetStringValue(value) ?: *keys);
        else if (cJSON_IsNumber(value))
            g_string_append_printf(text, "%g ",
                                   g_str_has_suffix(*keys, "_ns")
                                       ? in_ms((int64_t)value->valuedouble)
                                       : value->valuedouble);
    }
}

static char *report_as_text(struct analysis *analysis, struct subject subject, const char *part)
{
    static const char *const keys[] = {"kind",   "cost_ns", "culprit", "delayed",
                                       "beside", "members", "calls",   "plateau",
                                       "limit",  "rounds",  NULL};
    static const char *const inner_keys[] = {"dur_ns", "last", "mean_slack_ns", NULL};
    g_autofree char *document = report_document(analysis, subject);
    g_autoptr(cJSON) report = cJSON_Parse(document);
    GString *text = g_string_new(NULL);
    const cJSON *item, *inner;
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(report, part))
    {
        append_fields(text, item, keys);
        const cJSON *list =
            cJSON_GetObjectItem(item, "phases") ?: cJSON_GetObjectItem(item, "branches");
        cJSON_ArrayForEach(inner, list) append_fields(text, inner, inner_keys);
        text->str[text->len - 1] = '\n';
    }
    return g_string_free(text, false);
}

static char *answer(struct analysis *analysis, const char *question)
{
    if (g_str_has_prefix(question, "SELECT "))
        return rows_as_text(analysis->db, question);
    g_auto(GStrv) words = split_words(question);
    g_autofree char *speedups = NULL;
    if (g_str_equal(words[0], "whatif")) {
        speedups = words[1];
        memmove(words + 1, words + 2, g_strv_length(words + 1) * sizeof(*words));
    }
    unsigned count = g_strv_length(words);
    require(count == 1 || count == 2 || count == 4, "bad question: %s", question);
    struct subject_choice choice = {.from = count == 4 ? words[2] : NULL,
                                    .to = count == 4 ? words[3] : NULL};
    if (words[1] && g_str_has_prefix(words[1], "request="))
        choice.request = words[1] + strlen("request=");
    else
        choice.actor = words[1];
    struct subject subject;
    g_autoptr(GError) error = NULL;
    require(subject_choose(analysis, choice, &subject, &error), "%s", error->message);
    if (speedups)
        return prediction_as_text(analysis, subject, speedups);
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    check_path(analysis, path);
    if (g_strv_contains((const char *[]){"findings", "batches", "joins", NULL}, words[0]))
        return report_as_text(analysis, subject, words[0]);
    if (g_str_equal(words[0], "path"))
        return path_as_text(analysis->names, path);
    require(g_str_equal(words[0], "boxes") || g_str_equal(words[0], "branches"), "bad question: %s",
            question);
    return boxes_as_text(analysis, path, g_str_equal(words[0], "boxes"));
}

static size_t lines_before_question(char **lines)
{
    size_t count = 0;
    while (lines[count] && !g_str_has_prefix(lines[count], "? "))
        count++;
    return count;
}

static void check_answer(struct analysis *analysis, const char *question, char **lines)
{
    g_autoptr(GString) expected = g_string_new(NULL);
    for (size_t i = 0, count = lines_before_question(lines); i < count; i++) {
        g_auto(GStrv) words = split_words(lines[i]);
        for (char **word = words; *word; word++)
            g_string_append_printf(expected, "%s%c", *word, word[1] ? ' ' : '\n');
    }
    g_autofree char *actual = answer(analysis, question);
    require(g_str_equal(actual, expected->str), "? %s\nExpected:\n%sGot:\n%s", question,
            expected->str, actual);
}

static void run_scenario(void **file)
{
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(*file, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    size_t script_lines = lines_before_question(lines);
    require(lines[script_lines], "the scenario asks nothing");

    g_autoptr(fixture_t) fixture = fixture_new();
    write_script(fixture->writer, lines, script_lines);
    struct analysis *analysis = fixture_finish(fixture);
    sqlite3 *handle = db_handle(analysis->db);
    sqlite3_create_function(handle, "ms", 1, SQLITE_UTF8, NULL, sql_ms, NULL, NULL);
    sqlite3_create_function(handle, "who", 1, SQLITE_UTF8, analysis->names, sql_who, NULL, NULL);
    for (char **line = lines + script_lines; *line; line += 1 + lines_before_question(line + 1))
        check_answer(analysis, *line + 2, line + 1);

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    check_graph(analysis);
    check_every_path(analysis, random);
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct CMUnitTest *)left)->name,
                  ((const struct CMUnitTest *)right)->name);
}

int main(int argc, char **argv)
{
    const char *folder = g_getenv("WHYWAIT_SCENARIOS") ?: "tests/scenarios";
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) tests = g_array_new(false, false, sizeof(struct CMUnitTest));
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (!g_str_has_suffix(name, ".txt") || (argc > 1 && !strstr(name, argv[1])))
            continue;
        char *file = g_build_filename(folder, name, NULL);
        struct CMUnitTest test = {strrchr(file, '/') + 1, run_scenario, .initial_state = file};
        g_ptr_array_add(files, file);
        g_array_append_val(tests, test);
    }
    if (!tests->len) {
        g_printerr("no scenario to run in %s\n", folder);
        return 1;
    }
    g_array_sort(tests, by_name);
    return _cmocka_run_group_tests("scenarios", (struct CMUnitTest *)tests->data, tests->len, NULL,
                                   NULL);
}
