#include "tests/fuzz/readers.h"

#include <string.h>

#include "cli/cli.h"
#include "server/api.h"
#include "store/trace.h"

static const struct {
    const struct command *command;
    const char *words;
} commands[] = {
    {&report_command, ""},
    {&report_command, "--actor 1"},
    {&report_command, "--actor 2 --from 1ms --to 30ms"},
    {&report_command, "--request slowest"},
    {&path_command, ""},
    {&path_command, "--json --from 2ms"},
    {&locks_command, ""},
    {&locks_command, "--by owner --inspect"},
    {&requests_command, ""},
    {&whatif_command, ""},
    {&whatif_command, "--speedup 50%@actor:*"},
    {&export_command, "--format dag"},
    {&export_command, "--format dot"},
    {&export_command, "--format perfetto"},
    {&export_command, "--format folded"},
    {&diff_command, "TRACE"},
};

static const char *const routes[] = {
    "capture",
    "graph unfold 1",
    "graph node 4",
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

static void ask_routes(const char *path)
{
    g_autoptr(analysis_t) analysis = analysis_open(path, NULL);
    for (size_t i = 0; analysis && i < G_N_ELEMENTS(routes); i++) {
        g_auto(GStrv) words = g_strsplit(routes[i], " ", -1);
        struct api_request request = {words[0], parameter, words, &(int64_t){0}, NULL};
        g_autofree char *body = NULL;
        const char *type;
        api_answer(analysis, &request, &body, &type);
        g_assert(g_utf8_validate(body, -1, NULL));
    }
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
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        run_command(commands[i].command, path, commands[i].words);
    fclose(stdout);
    stdout = out;
    stderr = errors;
    g_assert(g_utf8_validate_len(text, size, NULL) && !memchr(text, '\x1b', size));
    ask_routes(path);
}
