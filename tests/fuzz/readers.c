#include "tests/fuzz/readers.h"

#include <string.h>

#include "causal/documents.h"
#include "causal/exports.h"
#include "cli/cli.h"
#include "server/api.h"
#include "store/trace.h"

static const struct {
    const struct command *command;
    const char *words;
} commands[] = {
    {&report_command, ""}, {&report_command, "--actor 1"}, {&path_command, ""},
    {&locks_command, ""},  {&requests_command, ""},        {&locks_command, "--by owner --inspect"},
    {&whatif_command, ""}, {&diff_command, "TRACE"},
};

static const char *const routes[] = {
    "capture",
    "graph unfold 1",
    "graph node 4",
    "report actor 2 from 1ms to 30ms",
    "report request slowest",
    "locks actor 1",
    "whatif speedup 50%@actor:*",
    "groups",
    "latencies",
    "requests",
    "search q a",
    "segment actor 2 at 5ms",
    "timeline cells 50",
    "timeline cells 7 start 1ms end 9ms actor 2",
    "waiters actor 2 from 0 to 1s",
};

// After the route come names and values in turn.
static const char *parameter(void *words, const char *name)
{
    for (char **pair = (char **)words + 1; *pair; pair += 2)
        if (strcmp(*pair, name) == 0)
            return pair[1];
    return NULL;
}

static void ask_routes(struct analysis *analysis)
{
    for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
        g_auto(GStrv) words = g_strsplit(routes[i], " ", -1);
        struct api_request request = {words[0], parameter, words, &(int64_t){0}, NULL};
        g_autofree char *body = NULL;
        const char *type;
        api_answer(analysis, &request, &body, &type);
        fputs(body, stdout);
    }
}

static void export(struct analysis *analysis)
{
    void (*const writers[])(FILE *, struct analysis *, const struct path *) = {
        write_path_json, write_dot, write_perfetto, write_folded, write_dag_json};
    struct subject subject;
    if (!subject_choose(analysis, (struct subject_choice){0}, &subject, NULL))
        return;
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++)
        writers[i](stdout, analysis, path);
}

static void run_command(const struct command *command, const char *path, const char *words)
{
    g_auto(GStrv) flags = g_strsplit(words, " ", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, command->name, path, NULL);
    for (char **flag = flags; *flag; flag++)
        g_strv_builder_add(builder, strcmp(*flag, "TRACE") == 0 ? path : *flag);
    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    command->run(command, arguments);
}

// Whatever the trace holds, no command may drive the terminal.
void read_every_way(const char *path)
{
    FILE *out = stdout, *errors = stderr;
    g_autofree char *text = NULL;
    size_t size;
    stdout = stderr = open_memstream(&text, &size);
    g_autoptr(analysis_t) analysis = analysis_open(path, NULL);
    if (analysis) {
        ask_routes(analysis);
        export(analysis);
    }
    // Each command opens the trace anew, which takes longer than the rest. A search takes turns.
    static size_t turn;
    bool searching = g_getenv("WHYWAIT_FUZZ");
    turn = (turn + 1) % G_N_ELEMENTS(commands);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (!searching || i == turn)
            run_command(commands[i].command, path, commands[i].words);
    fclose(stdout);
    stdout = out;
    stderr = errors;
    g_assert(g_utf8_validate_len(text, size, NULL) && !memchr(text, '\x1b', size));
}
