// The report document as text.
#include <inttypes.h>
#include <string.h>

#include "causal/json.h"
#include "causal/sentences.h"
#include "causal/units.h"
#include "cli/cli.h"
#include "cli/fields.h"

// Every time in the chain is printed in one unit, so that the column can be added up.
struct scale {
    int64_t tick; // nanoseconds per last digit
    int decimals;
    const char *unit;
};

static struct scale scale_for(int64_t total)
{
    if (total >= INT64_C(10) * SECOND)
        return (struct scale){SECOND / 100, 2, "s"};
    if (total >= INT64_C(20) * MILLISECOND)
        return (struct scale){MILLISECOND / 10, 1, "ms"};
    return (struct scale){MICROSECOND, 3, "ms"};
}

// A figure that is absent takes no time.
static int64_t time_of(const cJSON *object, const char *key)
{
    return CLAMP(number_of(object, key), 0, INT64_C(1) << 56);
}

static int64_t in_ticks(int64_t ns, struct scale scale)
{
    return (ns + scale.tick / 2) / scale.tick;
}

static void print_ticks(FILE *out, int width, int64_t ticks, struct scale scale)
{
    int64_t per_unit = scale.decimals == 1 ? 10 : scale.decimals == 2 ? 100 : 1000;
    fprintf(out, "%*.*f %s", width, scale.decimals, (double)ticks / (double)per_unit, scale.unit);
}

static void print_chain(FILE *out, const cJSON *report, int64_t total, struct scale scale)
{
    enum { WIDTH = 9 };
    int64_t so_far = 0;
    const cJSON *line;
    cJSON_ArrayForEach(line, cJSON_GetObjectItem(report, "chain"))
    {
        // Rounding the running total, not each part, makes the parts sum to the whole.
        int64_t ns = time_of(line, "dur_ns");
        print_ticks(out, WIDTH, in_ticks(so_far + ns, scale) - in_ticks(so_far, scale), scale);
        so_far += ns;
        fprintf(out, " %3.0f%%  ", 100.0 * (double)ns / (double)total);
        print_text(out, text_of(line, "text"));
        fputc('\n', out);
    }
    fputs("\nBy state:", out);
    const char *separator = " ";
    for (int state = 0; state < STATE_COUNT; state++) {
        g_autofree char *key = g_strconcat(state_word(state), "_ns", NULL);
        if (!time_of(report, key))
            continue;
        fprintf(out, "%s%s %s", separator, DURATION(time_of(report, key)), state_word(state));
        separator = ", ";
    }
    fputs(".\n", out);
}

static void print_section(FILE *out, const char *title, const cJSON *items, int most)
{
    int count = cJSON_GetArraySize(items);
    if (count)
        fprintf(out, "\n%s:\n", title);
    for (int i = 0; i < MIN(count, most); i++) {
        fputs("  ", out);
        print_text(out, text_of(cJSON_GetArrayItem(items, i), "text"));
        fputc('\n', out);
    }
    if (count > most)
        fprintf(out, "  ... and %d more.\n", count - most);
}

static void print_with_parts(FILE *out, const char *title, const cJSON *item, const char *parts)
{
    fprintf(out, "\n%s: ", title);
    print_text(out, text_of(item, "text"));
    fputc('\n', out);
    const cJSON *part;
    cJSON_ArrayForEach(part, cJSON_GetObjectItem(item, parts))
    {
        fputs("  ", out);
        print_text(out, text_of(part, "text"));
        fputc('\n', out);
    }
}

static void print_fan_outs(FILE *out, const cJSON *report)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(report, "batches"))
        print_with_parts(out, "Batch", item, "phases");
    // The branches of a single join are among those off the path.
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(report, "joins"))
    {
        if (time_of(item, "rounds") > 1)
            print_with_parts(out, "Join", item, "branches");
    }
}

void print_word(FILE *out, const char *word)
{
    bool is_plain =
        *word && !word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-_./:@%+=,")];
    g_autofree char *quoted = is_plain ? g_strdup(word) : g_shell_quote(word);
    fputc(' ', out);
    print_text(out, quoted);
}

static void print_evidence(FILE *out, const cJSON *evidence, const char *file)
{
    g_autofree char *operand = g_strconcat(*file == '-' ? "./" : "", file, NULL);
    fputs("whywait", out);
    print_word(out, text_of(evidence, "command"));
    print_word(out, operand);
    const cJSON *argument;
    cJSON_ArrayForEach(argument, cJSON_GetObjectItem(evidence, "arguments"))
        print_word(out, cJSON_GetStringValue(argument) ?: "");
}

// The program's own frames, if there is more to them than the one that the text names.
static void print_callers(FILE *out, const cJSON *stack)
{
    enum { MOST_FRAMES = 4, LONGEST_FUNCTION = 60 };
    g_autoptr(GString) text = g_string_new(NULL);
    int count = 0;
    const cJSON *frame;
    cJSON_ArrayForEach(frame, stack)
    {
        bool is_named = !strstr(text_of(frame, "function"), "+0x");
        if (cJSON_IsTrue(cJSON_GetObjectItem(frame, "library")) || !is_named ||
            count++ >= MOST_FRAMES)
            continue;
        g_string_append(text, count > 1 ? " < " : "");
        append_shortened(text, text_of(frame, "function"), LONGEST_FUNCTION);
        g_autofree char *file = g_path_get_basename(text_of(frame, "file"));
        if (time_of(frame, "line"))
            g_string_append_printf(text, " (%s:%" PRId64 ")", file, time_of(frame, "line"));
    }
    if (count > 1) {
        fputs("\n     Stack: ", out);
        print_text(out, text->str);
    }
}

static void print_finding(FILE *out, int number, const cJSON *finding, int64_t total,
                          const char *file)
{
    int64_t cost = time_of(finding, "cost_ns");
    fprintf(out, "  %d. ", number);
    print_text(out, text_of(finding, "kind"));
    fprintf(out, ", %s", DURATION(cost));
    if (cJSON_IsTrue(cJSON_GetObjectItem(finding, "beside"))) {
        fputs(", on the path of ", out);
        print_text(out, text_of(cJSON_GetObjectItem(finding, "subject"), "label"));
    } else if (total) {
        fprintf(out, " (%.0f%%)", 100.0 * (double)cost / (double)total);
    }
    fputs(":\n     ", out);
    print_text(out, text_of(finding, "text"));
    print_callers(out, cJSON_GetObjectItem(finding, "stack"));
    fputs("\n     Remedy: ", out);
    print_text(out, text_of(finding, "remedy"));
    fputs("\n     See: ", out);
    print_evidence(out, cJSON_GetObjectItem(finding, "evidence"), file);
    fputc('\n', out);
}

static void print_findings(FILE *out, const cJSON *findings, int64_t total, const char *file)
{
    if (cJSON_GetArraySize(findings))
        fputs("\nFindings:\n", out);
    else if (total)
        fputs("\nFindings: nothing stands out.\n", out);
    int number = 0;
    const cJSON *finding;
    cJSON_ArrayForEach(finding, findings) print_finding(out, ++number, finding, total, file);
}

void print_report(FILE *out, const char *report_document, const char *file)
{
    enum { MOST_ITEMS = 8 };
    g_autoptr(cJSON) report = cJSON_Parse(report_document);
    int64_t total = time_of(report, "duration_ns");
    struct scale scale = scale_for(total);
    if (total) {
        print_text(out, text_of(cJSON_GetObjectItem(report, "subject"), "label"));
        fputs(" took ", out);
        print_ticks(out, 0, in_ticks(total, scale), scale);
        fputs(". Its critical path, in order:\n\n", out);
        print_chain(out, report, total, scale);
    } else {
        fputs("Nothing was recorded.\n", out);
    }
    print_findings(out, cJSON_GetObjectItem(report, "findings"), total, file);
    print_section(out, "Requests", cJSON_GetObjectItem(report, "requests"), MOST_ITEMS);
    print_fan_outs(out, report);
    print_section(out, "Off the path", cJSON_GetObjectItem(report, "branches"), MOST_ITEMS);
    print_section(out, "Notes", cJSON_GetObjectItem(report, "notes"), MOST_ITEMS);
    const char *closing[] = {text_of(cJSON_GetObjectItem(report, "work"), "text"),
                             text_of(report, "recorded")};
    fputc('\n', out);
    for (size_t i = 0; i < G_N_ELEMENTS(closing); i++) {
        print_text(out, closing[i]);
        fputs(*closing[i] ? "\n" : "", out);
    }
}
