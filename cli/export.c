#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "causal/documents.h"
#include "causal/exports.h"
#include "cli/cli.h"
#include "server/page.h"
#include "store/temporaries.h"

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

struct output {
    FILE *stream;
    const char *path;
    char *temporary; // to be renamed to `path`, or NULL
};

static mode_t mode_of_new_files(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

// A plain file is replaced only once its successor is whole. NULL where that would change more than
// its contents, or cannot be done.
static FILE *open_successor(struct output *output)
{
    struct stat old;
    bool exists = lstat(output->path, &old) == 0;
    if (exists && (!S_ISREG(old.st_mode) || old.st_nlink > 1 || old.st_uid != geteuid() ||
                   access(output->path, W_OK) < 0))
        return NULL;
    g_autofree char *name = g_strconcat(output->path, ".XXXXXX", NULL);
    int file = temporary_file(name);
    if (file < 0)
        return NULL;
    bool same_group = !exists || fchown(file, -1, old.st_gid) == 0;
    fchmod(file, !exists ? mode_of_new_files() : old.st_mode & (same_group ? 0777 : 0707));
    output->temporary = g_steal_pointer(&name);
    return fdopen(file, "w");
}

static bool open_output(struct output *output, const struct analysis *analysis, GError **error)
{
    struct stat file, trace;
    const char *path = output->path;
    output->stream = stdout;
    if (!path || strcmp(path, "-") == 0)
        return true;
    if (stat(path, &file) == 0 && stat(analysis->source, &trace) == 0 &&
        file.st_dev == trace.st_dev && file.st_ino == trace.st_ino)
        return fail(error, "%s is the trace itself; choose another output file", path);
    output->stream = open_successor(output) ?: fopen(path, "we");
    return output->stream || fail(error, "cannot write %s: %s", path, g_strerror(errno));
}

static void close_output(struct output *output, bool is_whole, GError **error)
{
    bool closed = output->stream == stdout || fclose(output->stream) == 0;
    bool kept =
        is_whole && closed && (!output->temporary || rename(output->temporary, output->path) == 0);
    if (is_whole && !kept)
        fail(error, "cannot write %s: %s", output->path, g_strerror(errno));
    if (output->temporary) {
        if (!kept)
            unlink(output->temporary);
        temporary_forget(output->temporary);
        g_free(output->temporary);
    }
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
    exporter *export = analysis ? exporter_named(format, &error) : NULL;
    struct output out = {.path = output};
    if (!export || !open_output(&out, analysis, &error))
        return complain(command, error);
    PHASE("exporting");
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    export(out.stream, analysis, path);
    int status = finish_output(command, out.stream, analysis);
    close_output(&out, status == EXIT_SUCCESS, &error);
    return error ? complain(command, error) : status;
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
