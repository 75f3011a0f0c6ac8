#include "causal/documents.h"
#include "cli/cli.h"

static int run(const struct command *command, char **arguments)
{
    gboolean json = false;
    const GOptionEntry entries[] = {{"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
                                    G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    struct subject subject;
    g_autoptr(analysis_t) analysis = open_subject(command, entries, arguments, &subject, &error);
    if (!analysis)
        return complain(command, error);
    PHASE("making the report");
    g_autofree char *report = report_document(analysis, subject);
    if (json && !db_failed(analysis->db))
        puts(report);
    else if (!db_failed(analysis->db))
        print_report(stdout, report, analysis->source);
    return finish_output(command, stdout, analysis);
}

const struct command report_command = {
    .name = "report",
    .usage = "FILE [--actor NAME|ID | --request WHICH] [--from TIME] [--to TIME] [--json]",
    .summary = "Say where the time went, in sentences",
    .help = "Examples:\n"
            "  whywait report trace.db\n"
            "  whywait report trace.db --actor worker-3 --from 1.5s --to 2s\n",
    .run = run,
};
