#include <math.h>
#include <string.h>

#include "causal/diff/diff.h"
#include "causal/units.h"
#include "cli/cli.h"
#include "cli/fields.h"
#include "store/trace.h"

enum { MOST_TRACES = 200, MOST_ROWS = 12 };

static struct short_text signed_duration(double ns)
{
    struct short_text text;
    g_snprintf(text.text, sizeof(text.text), "%c%.20s", ns < 0 ? '-' : '+',
               DURATION(llround(fabs(ns))));
    return text;
}

static void append_times(GString *text, const cJSON *times)
{
    double before = real_of(times, "before_ns"), change = real_of(times, "change_ns");
    g_string_append_printf(text, "%s before, %s after: %s (%+.1f%%", DURATION((int64_t)before),
                           DURATION(number_of(times, "after_ns")), signed_duration(change).text,
                           100 * change / fmax(before, 1));
    if (!isnan(real_of(times, "change_low_ns")))
        g_string_append_printf(text, "; 95%% interval %s to %s",
                               signed_duration(real_of(times, "change_low_ns")).text,
                               signed_duration(real_of(times, "change_high_ns")).text);
    g_string_append(text, ").");
}

static const char *verdict_of(const cJSON *object)
{
    const char *verdict = text_of(object, "verdict");
    return g_str_equal(verdict, "regression") ? " That is a regression."
           : g_str_equal(verdict, "improvement")
               ? " That is an improvement."
               : " No regression: that cannot be told from noise.";
}

static void print_verdicts(GString *text, const cJSON *document)
{
    g_string_printf(text, "%s took ", text_of(document, "subject"));
    append_times(text, document);
    double outside = real_of(document, "outside_change_ns");
    if (fabs(outside) > real_of(document, "before_ns") / 50)
        g_string_append_printf(text, " Waiting for a CPU behind other programs (%s) is left out.",
                               signed_duration(outside).text);
    flush_line(stdout, g_string_append(text, verdict_of(document)));
    FOR_EACH_IN(group, document, "requests")
    {
        g_string_printf(text, "The median of %s was ", text_of(group, "name"));
        append_times(text, cJSON_GetObjectItem(group, "p50"));
        flush_line(stdout, g_string_append(text, verdict_of(group)));
    }
    if (isnan(real_of(document, "change_low_ns")))
        puts("Give several traces a side, with --vs between, for intervals.");
}

static void print_changes(GString *text, const cJSON *document)
{
    int rows = 0;
    FOR_EACH_IN(change, document, "changes")
    {
        if (rows == MOST_ROWS)
            break;
        fputs(rows++ ? "" : "\nOn the critical path (? is within noise):\n", stdout);
        struct short_text size = signed_duration(real_of(change, "change_ns"));
        g_string_printf(text, "%*s%s%c %-8s  %s", (int)(11 - g_utf8_strlen(size.text, -1)), "",
                        size.text,
                        cJSON_IsTrue(cJSON_GetObjectItem(change, "significant")) ? ' ' : '?',
                        text_of(change, "status"), text_of(change, "text"));
        flush_line(stdout, text);
    }
}

static void print_counts(GString *text, const cJSON *document)
{
    printf("\n%15s %15s %9s\n", "before", "after", "change");
    for (int kind = 0; kind < COUNT_KINDS; kind++) {
        const cJSON *count =
            cJSON_GetObjectItem(cJSON_GetObjectItem(document, "counts"), count_keys[kind]);
        double scale = kind == COUNT_CPU_NS ? MICROSECOND : 1;
        double before = real_of(count, "before") / scale, after = real_of(count, "after") / scale;
        if (isnan(before) || isnan(after))
            continue;
        g_string_printf(text, before ? "%+.1f%%" : "-", 100 * (after - before) / fmax(before, 1));
        printf("%15.0f %15.0f %9s  %s%s\n", before, after, text->str, count_nouns[kind],
               kind == COUNT_CPU_NS ? " (µs)" : "");
    }
    g_string_printf(text, "Instructions, cycles and cache misses are absent: %s.",
                    text_of(document, "counters_absent_because"));
    if (*text_of(document, "counters_absent_because"))
        flush_line(stdout, text);
}

static bool add_profile(GPtrArray *side, const char *path, struct subject_choice choice,
                        GError **error)
{
    struct subject subject;
    g_autoptr(analysis_t) analysis = open_trace(path, error);
    if (!analysis)
        return false;
    if (!trace_int(analysis->db, "complete", false)) {
        g_autofree char *warning =
            g_strdup_printf("%s was cut short, so its times and counts may be too low", path);
        tell(warning);
    }
    if (subject_choose(analysis, choice, &subject, error))
        g_ptr_array_add(side, profile_new(analysis, subject));
    if (!*error && db_check(analysis->db, error))
        return true;
    g_prefix_error(error, "%s: ", path);
    return false;
}

// GLib gathers the operands, so the place of --vs among them is marked first.
static const char divider[] = "\n";

static bool load_runs(char **files, struct subject_choice choice, struct runs *runs, GError **error)
{
    size_t count = g_strv_length(files), dividers = 0, place = 0;
    for (size_t i = 0; i < count; i++) {
        dividers += g_str_equal(files[i], divider);
        place = g_str_equal(files[i], divider) ? i : place;
    }
    if (dividers ? dividers > 1 || !place || place + 1 == count : count != 2)
        return fail_usage(error, "diff needs two traces, or one or more on each side of --vs");
    if (count > MOST_TRACES + 1)
        return fail_usage(error, "diff takes at most %d traces", MOST_TRACES);
    for (size_t i = 0; i < count; i++)
        if ((!dividers || i != place) &&
            !add_profile(runs->sides[i > place], files[i], choice, error))
            return false;
    return true;
}

static int compare(const struct runs *runs, bool json, double limit)
{
    double worst;
    g_autofree char *json_text = diff_document(runs, &worst);
    g_autoptr(cJSON) document = cJSON_Parse(json_text);
    g_autoptr(GString) text = g_string_new(NULL);
    if (json) {
        puts(json_text);
    } else {
        print_verdicts(text, document);
        print_changes(text, document);
        print_counts(text, document);
    }
    g_string_printf(text, "a regression of %.1f%% is above the limit of %g%%", worst, limit);
    if (fflush(stdout) || worst > limit)
        tell(worst > limit ? text->str : "cannot write the output");
    return worst > limit || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct command *command, char **arguments)
{
    gboolean json = false, unused = false;
    g_autofree char *limit_text = NULL;
    const GOptionEntry entries[] = {{"vs", 0, 0, G_OPTION_ARG_NONE, &unused,
                                     "Divides the traces before from those after", NULL},
                                    {"fail-above", 0, 0, G_OPTION_ARG_FILENAME, &limit_text,
                                     "Exit with 1 on a regression of more than this", "N%"},
                                    {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
                                    G_OPTION_ENTRY_NULL};
    g_auto(GStrv) words = g_strdupv(arguments);
    for (char **word = words; *word; word++)
        if (g_str_equal(*word, "--vs"))
            g_strlcpy(*word, divider, sizeof("--vs"));
    g_autoptr(GError) error = NULL;
    g_auto(subject_choice_t) choice = {0};
    g_autoptr(GPtrArray) before = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    g_autoptr(GPtrArray) after = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    struct runs runs = {{before, after}};
    double limit = INFINITY;
    PHASE("comparing");
    if (!parse_options(command, entries, &choice, false, &words, &error) ||
        (limit_text && !parse_percent(limit_text, &limit, &error)) ||
        !load_runs(words + 1, choice, &runs, &error))
        return complain(command, error);
    return compare(&runs, json, limit);
}

const struct command diff_command = {
    .name = "diff",
    .usage = "(BEFORE AFTER | BEFORE... --vs AFTER...) [SUBJECT] [--fail-above N%] [--json]",
    .summary = "Compare runs: what grew, shrank, appeared and vanished",
    .help = "Examples:\n"
            "  whywait diff old.db new.db\n"
            "  whywait diff old-*.db --vs new-*.db --fail-above 10%\n"
            "  whywait serve new.db --baseline old.db\n",
    .run = run,
};
