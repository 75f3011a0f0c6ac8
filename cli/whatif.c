#include <math.h>

#include "causal/units.h"
#include "causal/whatif/whatif.h"
#include "cli/cli.h"
#include "cli/fields.h"

static void append_change(GString *text, int64_t before, int64_t after)
{
    double percent = 100.0 * (double)llabs(before - after) / (double)MAX(before, 1);
    if (percent < 0.1)
        g_string_append_printf(text, "%s, as before", DURATION(after));
    else
        g_string_append_printf(text, "%s instead of %s: %s (%.1f%%) %s", DURATION(after),
                               DURATION(before), DURATION(llabs(before - after)), percent,
                               after < before ? "less" : "more");
}

static void print_prediction(GString *text, const cJSON *document)
{
    FOR_EACH_IN(speedup, document, "speedups")
    g_string_append_printf(text, "%s%g%% off %s", text->len ? " and " : "With ",
                           real_of(speedup, "percent"), text_of(speedup, "selector"));
    g_string_append_printf(text, ", %s would take ",
                           text_of(cJSON_GetObjectItem(document, "subject"), "label"));
    append_change(text, number_of(document, "baseline_ns"), number_of(document, "predicted_ns"));
    flush_line(stdout, g_string_append_c(text, '.'));
    const char *const keys[][3] = {{"p50", "baseline_p50_ns", "predicted_p50_ns"},
                                   {"p99", "baseline_p99_ns", "predicted_p99_ns"}};
    for (size_t i = 0; *text_of(document, "group") && i < G_N_ELEMENTS(keys); i++) {
        g_string_printf(text, "The %s of %s would be ", keys[i][0], text_of(document, "group"));
        append_change(text, number_of(document, keys[i][1]), number_of(document, keys[i][2]));
        flush_line(stdout, g_string_append_c(text, '.'));
    }
    const cJSON *bottleneck = cJSON_GetObjectItem(document, "bottleneck");
    if (!cJSON_IsObject(bottleneck))
        return;
    g_string_printf(text, "%s %s. The critical path would hold:",
                    cJSON_IsTrue(cJSON_GetObjectItem(bottleneck, "takes_over"))
                        ? "The bottleneck that takes over is"
                        : "Nothing new takes over; the largest part is",
                    text_of(bottleneck, "name"));
    flush_line(stdout, text);
    FOR_EACH_IN(limit, document, "limits")
    {
        print_duration_cell(stdout, number_of(limit, "path_ns"));
        g_string_printf(text, "  %s", text_of(limit, "name"));
        flush_line(stdout, text);
    }
}

static void print_opportunities(GString *text, const cJSON *document)
{
    int64_t baseline = number_of(document, "baseline_ns");
    bool any = cJSON_GetArraySize(cJSON_GetObjectItem(document, "opportunities"));
    g_string_printf(text, "%s took %s. %s",
                    text_of(cJSON_GetObjectItem(document, "subject"), "label"), DURATION(baseline),
                    any ? "Halving one of these would save:"
                        : "Halving no one actor, function or lock would save 1% of that.");
    flush_line(stdout, text);
    FOR_EACH_IN(opportunity, document, "opportunities")
    {
        const cJSON *next = cJSON_GetObjectItem(opportunity, "bottleneck");
        print_duration_cell(stdout, number_of(opportunity, "gain_ns"));
        g_string_printf(text, " %3.0f%%  %s",
                        100 * real_of(opportunity, "gain_ns") / (double)baseline,
                        text_of(opportunity, "selector"));
        if (cJSON_IsTrue(cJSON_GetObjectItem(next, "takes_over")))
            g_string_append_printf(text, " (then %s takes over)", text_of(next, "name"));
        flush_line(stdout, text);
    }
}

static void print_whatif(const char *json)
{
    g_autoptr(cJSON) document = cJSON_Parse(json);
    g_autoptr(GString) text = g_string_new(NULL);
    if (cJSON_HasObjectItem(document, "opportunities"))
        print_opportunities(text, document);
    else
        print_prediction(text, document);
    FOR_EACH_IN(caveat, document, "caveats")
    flush_line(stdout, g_string_append(text, cJSON_GetStringValue(caveat)));
}

static int run(const struct command *command, char **arguments)
{
    gboolean json = false, alone = false, curve = false;
    g_auto(GStrv) lists = NULL;
    const GOptionEntry entries[] = {
        {"speedup", 's', 0, G_OPTION_ARG_FILENAME_ARRAY, &lists,
         "Take this much off actor:NAME, func:NAME or lock:NAME", "N%@WHAT"},
        {"alone", 0, 0, G_OPTION_ARG_NONE, &alone,
         "With --request: replay only its own time, not its whole group", NULL},
        {"curve", 0, 0, G_OPTION_ARG_NONE, &curve, "With --json: also predict 0 to 100%", NULL},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) speedups = speedups_new();
    struct whatif_question question = {.speedups = speedups};
    g_autoptr(analysis_t) analysis =
        open_subject(command, entries, arguments, &question.subject, &error);
    for (char **list = lists; !error && list && *list; list++)
        speedups_parse(*list, speedups, &error);
    question.whole_group = !alone;
    question.with_curve = curve;
    PHASE("replaying");
    g_autofree char *document = error ? NULL : whatif_document(analysis, &question, &error);
    if (!document)
        return complain(command, error);
    if (json)
        puts(document);
    else
        print_whatif(document);
    return finish_output(command, stdout, analysis);
}

const struct command whatif_command = {
    .name = "whatif",
    .usage = "FILE [SUBJECT] [--speedup N%@SELECTOR]... [--json]",
    .summary = "Predict what a speed-up would gain, or list the best ones",
    .help = "Examples:\n"
            "  whywait whatif trace.db\n"
            "  whywait whatif trace.db --speedup 50%@actor:pricing --speedup 2x@func:parse\n"
            "  whywait whatif trace.db --request p99 --speedup 30%@lock:cache_lock\n",
    .run = run,
};
