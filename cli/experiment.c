#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "causal/units.h"
#include "causal/whatif/experiment.h"
#include "cli/cli.h"
#include "cli/fields.h"
#include "collector/privileges.h"
#include "collector/runtimes/delay/delay.h"

enum { DEFAULT_RUNS = 5, DEFAULT_LEVELS = 3, MOST_RUNS = 100, MOST_LEVELS = 20 };

struct experiment {
    char **command;
    const GArray *delays;
    char *folder;
    GArray *trials;
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal)
{
    interrupted = signal;
}

static char *scaled_delays(const GArray *delays, double scale)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < delays->len; i++) {
        const struct delay *delay = &g_array_index(delays, struct delay, i);
        g_autofree char *selector = selector_text(delay->selector);
        g_string_append_printf(list, "%s%.0fns@%s", i ? "," : "", scale * (double)delay->ns,
                               selector);
    }
    return g_string_free(list, false);
}

static char *trace_path(const struct experiment *experiment, size_t number)
{
    return g_strdup_printf("%s/%zu.db", experiment->folder, number);
}

static bool explain_failure(int messages, int status, GError **error)
{
    enum { SHOWN_LINES = 10, SHOWN_BYTES = 4096 };
    char text[SHOWN_BYTES + 1] = "";
    g_auto(GStrv) lines =
        g_strsplit(pread(messages, text, SHOWN_BYTES, 0) > 0 ? text : "", "\n", 0);
    for (size_t i = 0; lines[i] && *lines[i] && i < SHOWN_LINES; i++) {
        print_text(stderr, lines[i]);
        fputc('\n', stderr);
    }
    return fail(error, "a run ended with status %d, so the experiment has stopped",
                WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

// Each run has a recorder of its own, since a recorder gives up its privileges.
static bool record_trial(const struct experiment *experiment, size_t number, GError **error)
{
    g_autofree char *path = trace_path(experiment, number);
    g_autofree char *delays = scaled_delays(
        experiment->delays, g_array_index(experiment->trials, struct trial, number).scale);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "/proc/self/exe", "record", "-o", path, "--inject-delay",
                            delays, "--", NULL);
    g_strv_builder_addv(builder, (const char **)experiment->command);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    int messages = memfd_create("messages", MFD_CLOEXEC), status = 0;
    GPid recorder;
    bool started = g_spawn_async_with_fds(NULL, words, NULL,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                                          NULL, NULL, &recorder, -1, -1, messages, error);
    while (started && waitpid(recorder, &status, 0) < 0 && errno == EINTR)
        kill(recorder, interrupted);
    bool done = started && (interrupted ? fail(error, "interrupted")
                                        : !status || explain_failure(messages, status, error));
    if (messages >= 0)
        close(messages);
    return done;
}

static bool record_trials(const struct experiment *experiment, GError **error)
{
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        if (signals[i] != SIGHUP || !is_ignored(SIGHUP))
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    for (size_t i = 0; i < experiment->trials->len; i++) {
        double scale = g_array_index(experiment->trials, struct trial, i).scale;
        fprintf(stderr, "whywait: run %zu of %u, with %3.0f%% of the delay%c", i + 1,
                experiment->trials->len, 100 * scale,
                isatty(STDERR_FILENO) && i + 1 < experiment->trials->len ? '\r' : '\n');
        if (!record_trial(experiment, i, error))
            return false;
    }
    return true;
}

static bool measure_trials(const struct experiment *experiment, GError **error)
{
    g_autoptr(GHashTable) whole = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < experiment->delays->len; i++) {
        const struct delay *delay = &g_array_index(experiment->delays, struct delay, i);
        g_hash_table_insert(whole, selector_text(delay->selector), GSIZE_TO_POINTER(delay->ns));
    }
    for (size_t i = 0; i < experiment->trials->len; i++) {
        g_autofree char *path = trace_path(experiment, i);
        g_autoptr(analysis_t) analysis = analysis_open(path, error);
        if (!analysis || !trial_measure(analysis, whole,
                                        &g_array_index(experiment->trials, struct trial, i), error))
            return false;
        if (db_int(analysis->db, 0, "SELECT count(*) FROM gaps"))
            fprintf(stderr, "whywait: run %zu has a gap, so it may have had too few delays\n",
                    i + 1);
    }
    return true;
}

// Each round has every level once, so that a drift of the machine does not pass for an effect.
static GArray *shuffled_trials(unsigned runs, unsigned levels)
{
    GArray *trials = g_array_new(false, true, sizeof(struct trial));
    g_array_set_size(trials, runs * levels);
    for (struct trial *round = (struct trial *)trials->data; runs--; round += levels) {
        for (unsigned level = 0; level < levels; level++) {
            int place = g_random_int_range(0, (int)level + 1);
            round[level] = round[place];
            round[place].scale = (double)level / (levels - 1);
        }
    }
    return trials;
}

static void print_experiment(const cJSON *document)
{
    double delay = real_of(document, "delay_ns") / MILLISECOND, slope = real_of(document, "slope");
    double predicted = real_of(document, "predicted_slope");
    printf("With no delay it takes %s. A delay of %s is injected %.0f times a run.\n",
           DURATION(number_of(document, "baseline_ns")), DURATION(number_of(document, "delay_ns")),
           real_of(document, "injections"));
    printf("Measured:  slope %.2f (95%% interval %.2f to %.2f), so the whole delay adds %.1f ms.\n",
           slope, real_of(document, "slope_low"), real_of(document, "slope_high"), slope * delay);
    if (isnan(predicted))
        puts("Predicted: unknown, since the runs could not be replayed.");
    else
        printf("Predicted: slope %.2f, so the whole delay adds %.1f ms.\n", predicted,
               predicted * delay);
    bool is_real = cJSON_IsTrue(cJSON_GetObjectItem(document, "beyond_noise"));
    if (is_real && slope < 0)
        puts(
            "The effect is real, but the delay makes it faster: it may be easing some contention.");
    else if (is_real)
        printf("The effect is real: about %.0f of the injections are on the critical path.\n",
               fmin(slope, real_of(document, "injections")));
    else
        puts("The effect cannot be told from noise. More --runs or a longer delay would show a "
             "smaller one.");
}

static bool conduct(struct experiment *experiment, GError **error)
{
    experiment->folder = make_users_folder("whywait-XXXXXX", error);
    if (!experiment->folder)
        return false;
    bool recorded = record_trials(experiment, error);
    bool done =
        drop_privileges(recorded ? error : NULL) && recorded && measure_trials(experiment, error);
    remove_folder(experiment->folder);
    g_free(experiment->folder);
    return done;
}

static int run(const struct command *command, char **arguments)
{
    gboolean json = false;
    int runs = DEFAULT_RUNS, levels = DEFAULT_LEVELS;
    g_auto(GStrv) lists = NULL;
    const GOptionEntry entries[] = {
        {"inject-delay", 'J', 0, G_OPTION_ARG_FILENAME_ARRAY, &lists,
         "The longest delay to try, at func:NAME or lock:NAME", "TIME@WHAT"},
        {"runs", 0, 0, G_OPTION_ARG_INT, &runs, "Runs at each delay (5)", "N"},
        {"levels", 0, 0, G_OPTION_ARG_INT, &levels, "How many delays, zero included (3)", "N"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    g_autoptr(GArray) delays = parse_options(command, entries, NULL, true, &words, &error)
                                   ? parse_delays(lists, &error)
                                   : NULL;
    int64_t longest = 0;
    for (size_t i = 0; delays && i < delays->len; i++)
        longest = MAX(longest, g_array_index(delays, struct delay, i).ns);
    if (!error && (!longest || !words[1]))
        fail_usage(&error,
                   "experiment needs --inject-delay with more than 0, and a command after --");
    if (!error && (runs < 2 || runs > MOST_RUNS || levels < 2 || levels > MOST_LEVELS))
        fail_usage(&error, "--runs takes 2 to %d, and --levels 2 to %d", MOST_RUNS, MOST_LEVELS);
    if (error || !delays)
        return complain(command, error);
    g_autoptr(GArray) trials = shuffled_trials(runs, levels);
    if (!conduct(&(struct experiment){words + 1, delays, .trials = trials}, &error))
        return complain(command, error);
    g_autofree char *asked = g_strjoinv(",", lists);
    g_autofree char *json_text = experiment_document(trials, asked, longest);
    g_autoptr(cJSON) document = cJSON_Parse(json_text);
    if (json)
        puts(json_text);
    else
        print_experiment(document);
    return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command experiment_command = {
    .name = "experiment",
    .usage = "--inject-delay TIME@SELECTOR [--runs N] [--json] -- COMMAND...",
    .summary = "Slow a lock or function on purpose, and measure what that costs",
    .help = "It needs root. The command's input is empty, and its output is dropped.\n\n"
            "Example:\n  sudo whywait experiment --inject-delay 200us@lock:cache_lock -- ./bench\n",
    .run = run,
};
