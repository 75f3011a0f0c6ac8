#include <inttypes.h>

#include "causal/requests_json.h"
#include "causal/units.h"
#include "cli/cli.h"
#include "cli/fields.h"

enum { MOST_ROWS = 20, MOST_DETAILS = 4 };

static void print_row(const cJSON *group)
{
    if (number_of(group, "id") < 0)
        printf("%5s", "-");
    else
        printf("%5" PRId64, number_of(group, "id"));
    printf("%10" PRId64, number_of(group, "count"));
    print_duration_cell(stdout, number_of(group, "p50_ns"));
    print_duration_cell(stdout, number_of(group, "p99_ns"));
    print_duration_cell(stdout, number_of(group, "max_ns"));
    fputs("  ", stdout);
    print_text(stdout, text_of(group, "name"));
    putchar('\n');
}

static void print_line(const char *text)
{
    fputs("  ", stdout);
    print_text(stdout, text);
    putchar('\n');
}

static void print_profile(const char *title, const cJSON *profile)
{
    enum { SMALLEST_PERCENT = 2 };
    int64_t whole = number_of(profile, "mean_ns"), rest = whole;
    if (whole <= 0)
        return;
    printf("  %s, %s", title, DURATION(whole));
    if (number_of(profile, "walked") < number_of(profile, "count"))
        printf(" (from %" PRId64 " of %" PRId64 " paths)", number_of(profile, "walked"),
               number_of(profile, "count"));
    puts(":");
    const cJSON *part;
    cJSON_ArrayForEach(part, cJSON_GetObjectItem(profile, "parts"))
    {
        int64_t mean = number_of(part, "mean_ns");
        if (mean < whole / 100 * SMALLEST_PERCENT)
            break;
        rest -= mean;
        fputs("  ", stdout);
        print_duration_cell(stdout, mean);
        printf(" %3.0f%%", 100.0 * (double)mean / (double)whole);
        print_line(text_of(part, "text"));
    }
    if (rest < whole / 100 * SMALLEST_PERCENT)
        return;
    fputs("  ", stdout);
    print_duration_cell(stdout, rest);
    printf(" %3.0f%%  smaller parts\n", 100.0 * (double)rest / (double)whole);
}

static void print_details(const cJSON *group)
{
    const cJSON *item, *slowest = cJSON_GetObjectItem(group, "slowest");
    putchar('\n');
    print_text(stdout, text_of(group, "name"));
    puts(":");
    if (*text_of(group, "contrast"))
        print_line(text_of(group, "contrast"));
    print_profile("The mean request", cJSON_GetObjectItem(group, "all"));
    if (*text_of(group, "contrast") &&
        number_of(group, "max_ns") / 2 > number_of(group, "p50_ns")) {
        print_profile("A typical one", cJSON_GetObjectItem(group, "typical"));
        print_profile("A slow one", cJSON_GetObjectItem(group, "slow"));
    }
    cJSON_ArrayForEach(item, slowest)
    {
        printf("%s%s %" PRId64 " (%s)%s", item == slowest->child ? "  Slowest: " : ", ",
               number_of(group, "id") < 0 ? "actor" : "request", number_of(item, "id"),
               DURATION(number_of(item, "dur_ns")), item->next ? "" : ".\n");
    }
    cJSON_ArrayForEach(item, cJSON_GetObjectItem(group, "notes")) print_line(text_of(item, "text"));
}

static void print_requests(const char *text)
{
    g_autoptr(cJSON) document = cJSON_Parse(text);
    const cJSON *groups = cJSON_GetObjectItem(document, "groups");
    int shown = MIN(cJSON_GetArraySize(groups), MOST_ROWS);
    if (!shown) {
        puts("No requests: no traced server answered on a connection.\n"
             "Name a task with --task NAME, or record with --span FUNCTION.");
        return;
    }
    printf("%5s%10s%10s%10s%10s  %s\n", "group", "count", "p50", "p99", "max", "name");
    for (int i = 0; i < shown; i++)
        print_row(cJSON_GetArrayItem(groups, i));
    if (number_of(document, "group_count") > shown)
        printf("... and %" PRId64 " more, in the table `request_groups`.\n",
               number_of(document, "group_count") - shown);
    for (int i = 0; i < MIN(shown, MOST_DETAILS); i++)
        print_details(cJSON_GetArrayItem(groups, i));
    if (shown > MOST_DETAILS)
        fputs("\nFor another group, add --group ID.", stdout);
    puts("\nTo explain one: whywait report FILE --request ID|slowest|p99|p50[@GROUP]");
}

static struct analysis *open_checked(char **operands, const char *task, const char *group,
                                     GError **error)
{
    if (g_strv_length(operands) != 1)
        fail_usage(error, "requests needs one trace file");
    else if (task && group)
        fail_usage(error, "give --task or --group, not both");
    else
        return open_trace(operands[0], error);
    return NULL;
}

static int run(const struct command *command, char **arguments)
{
    gboolean json = false;
    g_autofree char *task = NULL;
    g_autofree char *group = NULL;
    const GOptionEntry entries[] = {
        {"task", 0, 0, G_OPTION_ARG_FILENAME, &task, "Take each life of such a task as a request",
         "NAME"},
        {"group", 0, 0, G_OPTION_ARG_FILENAME, &group, "Show this group alone", "NAME|ID"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    if (!parse_options(command, entries, NULL, false, &words, &error))
        return complain(command, error);
    g_autoptr(analysis_t) analysis = open_checked(words + 1, task, group, &error);
    PHASE("profiling the requests");
    g_autofree char *document = analysis ? requests_document(analysis, task, group, &error) : NULL;
    if (!document)
        return complain(command, error);
    if (json && !db_failed(analysis->db))
        puts(document);
    else if (!db_failed(analysis->db))
        print_requests(document);
    return finish_output(command, stdout, analysis);
}

const struct command requests_command = {
    .name = "requests",
    .usage = "FILE [--task NAME | --group NAME|ID] [--json]",
    .summary = "List a server's requests, and say what makes the slow ones slow",
    .help = "Examples:\n"
            "  whywait requests trace.db\n"
            "  whywait requests trace.db --task handle_client\n"
            "  whywait report trace.db --request p99@nginx\n",
    .run = run,
};
