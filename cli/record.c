#include <unistd.h>

#include "causal/documents.h"
#include "causal/finish.h"
#include "causal/units.h"
#include "cli/cli.h"
#include "collector/launch.h"
#include "collector/recorder.h"

enum { DEFAULT_BUFFER = 32 << 20, SMALLEST_BUFFER = 64 << 10, LARGEST_BUFFER = 1 << 30 };
enum { SMALLEST_TRACE = 1 << 20 };
// Not round numbers, so that samples do not keep step with the program's own timers.
enum { DEFAULT_SAMPLE_HZ = 997, WHOLE_SYSTEM_SAMPLE_HZ = 97, FASTEST_SAMPLE_HZ = 10000 };

struct flags {
    char *output, *cgroup, *duration, *buffer, *max_size, *locks, *counters, *sample_hz;
    char **pid_lists, **spans, **delays;
    gboolean everything, open, no_modules;
};

// Takes commas, and also the spaces and newlines that pidof and pgrep print.
static bool parse_pids(char **lists, GArray *pids, GError **error)
{
    g_autofree char *joined = g_strjoinv(",", lists);
    g_auto(GStrv) words = g_strsplit_set(joined, ", \t\r\n", 0);
    for (char **word = words; *word; word++) {
        guint64 pid;
        if (!**word)
            continue;
        if (!g_ascii_string_to_unsigned(*word, 10, 1, INT_MAX, &pid, NULL))
            return fail_usage(error, "'%s' is not a pid", *word);
        g_array_append_val(pids, (int){(int)pid});
    }
    return pids->len || fail_usage(error, "-p needs a pid");
}

static bool parse_limits(const struct flags *flags, struct recording_options *options,
                         GError **error)
{
    guint64 hz = flags->everything ? WHOLE_SYSTEM_SAMPLE_HZ : DEFAULT_SAMPLE_HZ;
    int64_t buffer = DEFAULT_BUFFER;
    if ((flags->duration &&
         !parse_duration(flags->duration, SECOND, &options->duration_ns, error)) ||
        (flags->buffer && !parse_size(flags->buffer, &buffer, error)))
        return false;
    if (flags->max_size && !parse_size(flags->max_size, &options->max_bytes, error))
        return false;
    if (flags->max_size && options->max_bytes < SMALLEST_TRACE)
        return fail_usage(error, "--max-size must be at least 1M");
    if (flags->duration && !options->duration_ns)
        return fail_usage(error, "--duration must be more than 0");
    if (buffer < SMALLEST_BUFFER || buffer > LARGEST_BUFFER)
        return fail_usage(error, "--buffer-size must be from 64K to 1G");
    if (flags->sample_hz &&
        !g_ascii_string_to_unsigned(flags->sample_hz, 10, 0, FASTEST_SAMPLE_HZ, &hz, NULL))
        return fail_usage(error, "--sample-hz must be a number from 0 to %d", FASTEST_SAMPLE_HZ);
    if (flags->counters && !counter_set_parse(flags->counters, &options->counters, error))
        return false;
    options->sample_hz = hz;
    options->count_locks = flags->locks && g_ascii_strcasecmp(flags->locks, "contended") != 0;
    if (options->count_locks && g_ascii_strcasecmp(flags->locks, "all") != 0)
        return fail_usage(error, "--locks takes all or contended, not '%s'", flags->locks);
    options->no_modules = flags->no_modules;
    if (options->count_locks && options->no_modules)
        return fail_usage(error, "--locks all preloads a library, which --no-modules forbids");
    // The kernel wants a power of two.
    options->buffer_bytes = INT64_C(1) << g_bit_storage(buffer - 1);
    return true;
}

static bool choose_spans(char **spans, struct recording_options *options, GError **error)
{
    options->spans = spans;
#ifndef __x86_64__
    if (spans)
        return fail(error, "--span works only on x86-64");
#endif
    for (size_t i = 0; spans && spans[i]; i++) {
        if (i == MOST_SPANS)
            return fail_usage(error, "--span takes at most %d functions", MOST_SPANS);
        if (!*g_strstrip(spans[i]))
            return fail_usage(error, "--span needs the name of a function");
    }
    return true;
}

static bool are_all_numbers(char **words)
{
    while (*words && g_ascii_string_to_unsigned(*words, 10, 1, INT_MAX, NULL, NULL))
        words++;
    return !*words;
}

static bool choose_target(const struct flags *flags, char **operands, GArray *pids,
                          struct recording_options *options, GError **error)
{
    // `-p $(pidof server)` leaves further pids as operands.
    bool more_pids = flags->pid_lists && *operands && are_all_numbers(operands);
    options->command = *operands && !more_pids ? operands : NULL;
    options->pids = flags->pid_lists ? pids : NULL;
    options->cgroup = flags->cgroup;
    options->everything = flags->everything;
    int targets = !!options->command + !!options->pids + !!options->cgroup + options->everything;
    if (targets != 1)
        return fail_usage(error, "record needs %s of: a command after --, -p, --cgroup, -a",
                          targets ? "only one" : "one");
    return !options->pids || (parse_pids(flags->pid_lists, pids, error) &&
                              (!more_pids || parse_pids(operands, pids, error)));
}

#define UNFINISHED_ADVICE "it opens as it is, and faster after `whywait finish`"

static bool finish(const char *path, GError **error)
{
    g_autofree char *if_stopped =
        g_strdup_printf("stopped. %s is recorded but not finished: " UNFINISHED_ADVICE, path);
    tell_if_stopped(if_stopped);
    bool finished = finish_trace(path, error);
    tell_if_stopped(NULL);
    if (!finished)
        g_prefix_error(error, "%s is recorded, but could not be finished: ", path);
    return finished;
}

static bool report(const char *path, GError **error)
{
    struct subject subject;
    g_autoptr(analysis_t) analysis = analysis_open(path, error);
    if (!analysis || !subject_choose(analysis, (struct subject_choice){0}, &subject, error))
        return false;
    g_autofree char *document = report_document(analysis, subject);
    fputc('\n', stderr);
    print_report(stderr, document, path);
    fputs("\nTo see the graph: whywait serve", stderr);
    print_word(stderr, path);
    fputc('\n', stderr);
    return true;
}

static int record(const struct command *command, const struct flags *flags, char **operands)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(int));
    struct recording_options options = {.output = flags->output ?: "trace.db", .tell = tell};
    g_autoptr(GArray) delays = parse_delays(flags->delays, &error);
    options.delays = delays;
    if (!delays || !choose_target(flags, operands, pids, &options, &error) ||
        !parse_limits(flags, &options, &error) || !choose_spans(flags->spans, &options, &error)) {
        complain(command, error);
        return STATUS_OWN_FAILURE;
    }
    struct recording_result result;
    bool recorded = record_trace(&options, &result, &error);
    bool finished = recorded && finish(options.output, &error);
    trace_file_release(&result.file);
    if (finished && report(options.output, &error) &&
        (!flags->open || serve_until_stopped(options.output, NULL, 0, true, stderr, &error)))
        return result.status;
    complain(command, error);
    if (result.has_trace && !finished) {
        g_autofree char *advice =
            g_strdup_printf("%s has what was recorded: " UNFINISHED_ADVICE, options.output);
        tell(advice);
    }
    return recorded ? STATUS_OWN_FAILURE : result.status;
}

static int run(const struct command *command, char **arguments)
{
    struct flags flags = {0};
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &flags.output, "Write the trace here (trace.db)",
         "FILE"},
        {"pid", 'p', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.pid_lists,
         "Attach to these processes and their new children", "PID,..."},
        {"cgroup", 0, 0, G_OPTION_ARG_FILENAME, &flags.cgroup,
         "Attach to everything in this cgroup", "PATH"},
        {"all", 'a', 0, G_OPTION_ARG_NONE, &flags.everything, "Attach to every process", NULL},
        {"duration", 'd', 0, G_OPTION_ARG_FILENAME, &flags.duration,
         "Stop after this long, such as 10s", "TIME"},
        {"open", 0, 0, G_OPTION_ARG_NONE, &flags.open,
         "Then show the trace in a browser, until Ctrl-C", NULL},
        {"span", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.spans,
         "Take each call of this function as a request", "FUNCTION"},
        {"inject-delay", 'J', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.delays,
         "Slow func:NAME or lock:NAME by up to 10ms each time", "TIME@WHAT"},
        {"counters", 0, 0, G_OPTION_ARG_FILENAME, &flags.counters,
         "Read auto (the hardware's, if any), hardware, software or none", "SET"},
        {"locks", 0, 0, G_OPTION_ARG_FILENAME, &flags.locks,
         "Also count and time a command's uncontended pthread locks", "all"},
        {"no-modules", 0, 0, G_OPTION_ARG_NONE, &flags.no_modules,
         "Load nothing into Node, Python or Erlang, and show their threads", NULL},
        {"max-size", 0, 0, G_OPTION_ARG_FILENAME, &flags.max_size,
         "Stop before the trace outgrows this, such as 500M", "SIZE"},
        {"buffer-size", 0, 0, G_OPTION_ARG_FILENAME, &flags.buffer,
         "The kernel's buffer (32M); raise it if events are lost", "SIZE"},
        {"sample-hz", 0, 0, G_OPTION_ARG_FILENAME, &flags.sample_hz,
         "Stack samples per second of running (997; 97 with -a)", "N"},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    int status = STATUS_OWN_FAILURE;
    if (parse_options(command, entries, NULL, true, &words, &error))
        status = record(command, &flags, words + 1);
    else
        complain(command, error);
    char *texts[] = {flags.output, flags.cgroup,    flags.duration, flags.buffer,
                     flags.locks,  flags.sample_hz, flags.counters, flags.max_size};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(flags.pid_lists);
    g_strfreev(flags.spans);
    g_strfreev(flags.delays);
    return status;
}

const struct command record_command = {
    .name = "record",
    .usage = "[-o FILE] (-- COMMAND... | -p PID,... | --cgroup PATH | -a) [--duration TIME]",
    .summary = "Record a program, and say where its time went",
    .help = "It needs root. Under sudo the command runs as you, and the trace is yours.\n"
            "It exits with the command's status, or 125 if whywait itself fails.\n\n"
            "Examples:\n"
            "  sudo whywait record -- make -j4\n"
            "  sudo whywait record -p 1234 --duration 10s -o server.db\n",
    .run = run,
};
