#include <string.h>

#include "cli/cli.h"

static G_NORETURN void print_help(const struct command *command, const GOptionEntry *const *lists)
{
    printf("Usage: whywait %s %s\n\n%s.\n\n", command->name, command->usage, command->summary);
    for (; *lists; lists++) {
        for (const GOptionEntry *entry = *lists; entry->long_name; entry++) {
            g_autofree char *flag =
                g_strdup_printf("--%s %s", entry->long_name, entry->arg_description ?: "");
            printf("  %c%c%c %-22s %s\n", entry->short_name ? '-' : ' ', entry->short_name ?: ' ',
                   entry->short_name ? ',' : ' ', flag, entry->description);
        }
    }
    if (command->help)
        printf("\n%s", command->help);
    exit(EXIT_SUCCESS);
}

bool parse_options(const struct command *command, const GOptionEntry *entries,
                   struct subject_choice *subject, bool stop_at_operand, char ***arguments,
                   GError **error)
{
    // Values are taken as file names, which GLib leaves as the bytes that were typed.
    struct subject_choice unused;
    struct subject_choice *choice = subject ?: &unused;
    const GOptionEntry subject_entries[] = {
        {"actor", 0, 0, G_OPTION_ARG_FILENAME, &choice->actor, "Explain this thread or task",
         "NAME|ID"},
        {"request", 0, 0, G_OPTION_ARG_FILENAME, &choice->request,
         "Explain this request: an id, slowest, p99, p50, or p99@GROUP", "WHICH"},
        {"from", 0, 0, G_OPTION_ARG_FILENAME, &choice->from,
         "Start here, such as 1.5s into the trace, or 14:03:07.250 from a log", "TIME"},
        {"to", 0, 0, G_OPTION_ARG_FILENAME, &choice->to, "End here", "TIME"},
        G_OPTION_ENTRY_NULL,
    };
    gboolean help = false;
    const GOptionEntry help_entries[] = {
        {"help", 'h', 0, G_OPTION_ARG_NONE, &help, "Show this help", NULL}, G_OPTION_ENTRY_NULL};
    const GOptionEntry *lists[] = {entries, subject ? subject_entries : help_entries,
                                   subject ? help_entries : NULL, NULL};
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_strict_posix(context, stop_at_operand);
    for (size_t i = 0; lists[i]; i++)
        g_option_context_add_main_entries(context, lists[i], NULL);
    g_autoptr(GError) wrong = NULL;
    if (!g_option_context_parse_strv(context, arguments, &wrong))
        return fail_usage(error, "%c%s", g_ascii_tolower(wrong->message[0]), wrong->message + 1);
    if (help)
        print_help(command, lists);
    // GLib keeps the `--` when what follows it looks like flags.
    char **words = *arguments;
    for (size_t i = 1; words[i] && (i == 1 || !stop_at_operand); i++) {
        if (strcmp(words[i], "--") == 0) {
            g_free(words[i]);
            memmove(words + i, words + i + 1, (g_strv_length(words + i + 1) + 1) * sizeof(*words));
            break;
        }
    }
    return true;
}

void subject_choice_clear(struct subject_choice *choice)
{
    g_free((char *)choice->actor);
    g_free((char *)choice->from);
    g_free((char *)choice->to);
    g_free((char *)choice->request);
}

struct analysis *open_trace(const char *path, GError **error)
{
    struct analysis *analysis = analysis_open(path, error);
    if (analysis && analysis->scratch && progress_was_shown()) {
        g_autofree char *advice = g_strdup_printf(
            "%s is unfinished, so each command finishes a copy; `whywait finish` does that once",
            path);
        tell(advice);
    }
    return analysis;
}

struct analysis *open_subject(const struct command *command, const GOptionEntry *entries,
                              char **arguments, struct subject *subject, GError **error)
{
    g_auto(GStrv) words = g_strdupv(arguments);
    g_auto(subject_choice_t) choice = {0};
    if (!parse_options(command, entries, &choice, false, &words, error))
        return NULL;
    if (g_strv_length(words) != 2) {
        fail_usage(error, "%s needs one trace file", command->name);
        return NULL;
    }
    g_autoptr(analysis_t) analysis = open_trace(words[1], error);
    return analysis && subject_choose(analysis, choice, subject, error) ? g_steal_pointer(&analysis)
                                                                        : NULL;
}
