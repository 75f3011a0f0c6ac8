#include "cli/cli.h"
#include "collector/requirements.h"

static int run(const struct command *command, char **arguments)
{
    static const char *const verdicts[] = {"ok", "limited", "MISSING"};
    g_autofree char *pid_text = NULL;
    const GOptionEntry entries[] = {
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME, &pid_text, "Also look at this process", "PID"},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    guint64 pid = 0;
    if (parse_options(command, entries, NULL, false, &words, &error)) {
        if (words[1])
            fail_usage(&error, "doctor takes no '%s'", words[1]);
        else if (pid_text &&
                 !g_ascii_string_to_unsigned(g_strstrip(pid_text), 10, 1, INT_MAX, &pid, NULL))
            fail_usage(&error, "'%s' is not a pid", pid_text);
    }
    if (error)
        return complain(command, error);

    g_autoptr(GArray) checks = requirements_survey((int)pid);
    bool can_record = true;
    for (size_t i = 0; i < checks->len; i++) {
        const struct check *check = &g_array_index(checks, struct check, i);
        printf("%-8s %-13s ", verdicts[check->verdict], check->topic);
        print_text(stdout, check->finding);
        if (check->remedy)
            printf("\n%22s To fix: %s.", "", check->remedy);
        putchar('\n');
        can_record &= check->verdict != VERDICT_MISSING;
    }
    puts(can_record ? "\nwhywait can record here."
                    : "\nwhywait cannot record this way. Reading a trace needs none of this.");
    return can_record ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "[-p PID]",
    .summary = "Say what this machine allows, and how to fix the rest",
    .help = "It exits with 1 if recording would fail.\n",
    .run = run,
};
