#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "causal/documents.h"
#include "causal/exports.h"
#include "cli/cli.h"
#include "server/page.h"

typedef void exporter(FILE *out, struct analysis *analysis, const struct path *path);

#define FORMATS "dag|dot|perfetto|folded|html"

static const struct format {
    const char *name;
    exporter *write;
} formats[] = {
    {"dag", write_dag_json},  {"dot", write_dot},   {"perfetto", write_perfetto},
    {"folded", write_folded}, {"html", write_page},
};

static exporter *exporter_named(const char *format, GError **error)
{
    for (size_t i = 0; format && i < G_N_ELEMENTS(formats); i++)
        if (g_ascii_strcasecmp(format, formats[i].name) == 0)
            return formats[i].write;
    if (format)
        fail_usage(error, "there is no format '%s'; the formats are " FORMATS, format);
    else
        fail_usage(error, "export needs --format " FORMATS);
    return NULL;
}

static FILE *open_output(const char *path, const struct analysis *analysis, GError **error)
{
    struct stat output, trace;
    if (!path || strcmp(path, "-") == 0)
        return stdout;
    if (stat(path, &output) == 0 && stat(analysis->source, &trace) == 0 &&
        output.st_dev == trace.st_dev && output.st_ino == trace.st_ino) {
        fail(error, "%s is the trace itself; choose another output file", path);
        return NULL;
    }
    FILE *out = fopen(path, "we");
    if (!out)
        fail(error, "cannot write %s: %s", path, g_strerror(errno));
    return out;
}

static int run(const struct command *command, char **arguments)
{
    g_autofree char *format = NULL, *output = NULL;
    const GOptionEntry entries[] = {
        {"format", 'f', 0, G_OPTION_ARG_FILENAME, &format, "One of the formats below", "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "Write here, not to standard output",
         "OUT"},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    struct subject subject;
    g_autoptr(analysis_t) analysis = open_subject(command, entries, arguments, &subject, &error);
    exporter *write = analysis ? exporter_named(format, &error) : NULL;
    FILE *out = write ? open_output(output, analysis, &error) : NULL;
    if (!out)
        return complain(command, error);
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    write(out, analysis, path);
    int status = finish_output(command, out, analysis);
    if (out != stdout)
        fclose(out);
    return status;
}

const struct command export_command = {
    .name = "export",
    .usage =
        "FILE [--actor NAME|ID | --request WHICH] [--from TIME] [--to TIME] --format " FORMATS " "
        "[-o OUT]",
    .summary = "Write the DAG for other programs",
    .help = "Formats:\n"
            "  dag       every node and edge, as JSON\n"
            "  dot       the folded graph, for Graphviz\n"
            "  perfetto  trace-event JSON with flow arrows\n"
            "  folded    the critical path's stacks, for flamegraph tools\n"
            "  html      the viewer's page for this subject, in one file that needs no server\n"
            "\n"
            "Examples:\n"
            "  whywait export trace.db --format dag -o dag.json\n"
            "  whywait export trace.db --format dot | dot -Tsvg -o graph.svg\n",
    .run = run,
};
