#include "tests/fuzz/readers.h"

#include <string.h>

#include "cli/cli.h"
#include "server/api.h"
#include "tests/fuzz/target.h"

// A capital letter stands for one of the `choices` below.
static const char *const kinds[] = {
    "report S",
    "path S J",
    "locks S --by B --sort K J",
    "locks S --by B --inspect J",
    "locks --owner A --thread A --caller a --lock c",
    "requests J",
    "requests --task W",
    "whatif S J",
    "whatif S --speedup U --curve --json",
    "diff TRACE S J",
    "diff demo/checkout.db J",
    "export S --format dag",
    "export S --format dot",
    "export S --format perfetto",
    "export S --format folded",
    "/capture",
    "/graph R",
    "/graph R unfold 1",
    "/graph node N",
    "/graph actor A walk_from 0 walk_to 1s from F to T",
    "/report R",
    "/locks R",
    "/whatif R speedup U",
    "/groups",
    "/latencies group 1 columns C rows C",
    "/latencies task W start F end T",
    "/requests group 1",
    "/search q W",
    "/segment actor A at F",
    "/timeline R cells C",
    "/timeline R cells C start F end T show A",
    "/waiters actor A from F to T",
};

static const char *const choices['Z' + 1] = {
    ['A'] = "1|1|2|2|3|4|5",
    ['B'] = "class|caller|thread|address|owner|type",
    ['C'] = "50|1|2|7",
    ['F'] = "0|0|1|1ms|5ms|10ms",
    ['J'] = "|--json",
    ['K'] = "path|total|count|max|average|tries",
    ['N'] = "0|1|2|4|6|8|10|15|29",
    ['R'] = "||actor A|actor A from F to T|request slowest|request A",
    ['S'] = "||--actor A|--actor A --from F --to T|--request slowest|--request A",
    ['T'] = "1s|2|6ms|11ms|30ms|2000h",
    ['U'] = "50%@actor:*|100%@actor:A|2x@lock:*|30%@func:*",
    ['W'] = "a|e|*",
};

// Without `random`, each letter gets its first choice.
static void append_question(GString *text, const char *kind, GRand *random)
{
    g_autoptr(GString) question = g_string_new(kind);
    for (size_t at = 0; at < question->len; at++) {
        const char *letter = question->str + at;
        if (!g_ascii_isupper(*letter) || g_ascii_isupper(letter[-1]) || g_ascii_isupper(letter[1]))
            continue;
        g_auto(GStrv) words = g_strsplit(choices[(int)*letter], "|", -1);
        g_string_erase(question, (gssize)at, 1);
        int choice = random ? below(random, (int)g_strv_length(words)) : 0;
        g_string_insert(question, (gssize)at--, words[choice]);
    }
    g_string_append_printf(text, "? %s\n", question->str);
}

void add_question(GString *input, GRand *random)
{
    append_question(input, PICK(random, kinds), random);
}

static const char *parameter(void *words, const char *name)
{
    for (char **pair = (char **)words + 1; pair[0] && pair[1]; pair += 2)
        if (strcmp(*pair, name) == 0)
            return pair[1];
    return NULL;
}

static void ask_route(struct analysis *analysis, char **words)
{
    struct api_request request = {words[0] + 1, parameter, words, &(int64_t){0}, NULL};
    g_autofree char *body = NULL;
    const char *type;
    api_answer(analysis, &request, &body, &type);
    fputs(body, stdout);
}

static void run_command(char **words)
{
    static const struct command *const commands[] = {
        &report_command, &path_command, &locks_command, &requests_command,
        &whatif_command, &diff_command, &export_command};
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(commands[i]->name, words[0]) == 0)
            commands[i]->run(commands[i], words);
}

// Opening a trace takes longer than most answers, so routes share *analysis.
static void ask(const char *path, const char *question, struct analysis **analysis)
{
    g_auto(GStrv) typed = g_strsplit(question, " ", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **word = typed; *word; word++) {
        if (**word)
            g_strv_builder_add(builder, strcmp(*word, "TRACE") == 0 ? path : *word);
        if (word == typed && **word != '/')
            g_strv_builder_add(builder, path);
    }
    g_auto(GStrv) words = g_strv_builder_end(builder);
    if (*question != '/')
        run_command(words);
    else if ((*analysis = *analysis ?: analysis_open(path, NULL)))
        ask_route(*analysis, words);
}

static bool ask_lines(const char *path, char **lines)
{
    g_autoptr(analysis_t) analysis = NULL;
    bool asked = false;
    for (; *lines; lines++) {
        if (g_str_has_prefix(*lines, "? ") && (*lines)[2]) {
            ask(path, *lines + 2, &analysis);
            asked = true;
        }
    }
    return asked;
}

static void ask_every_kind(const char *path)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        append_question(text, kinds[i], NULL);
        append_question(text, kinds[i], random);
    }
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    ask_lines(path, lines);
}

// Whatever the trace holds, no command may drive the terminal.
void ask_questions(const char *path, char **lines)
{
    FILE *out = stdout, *errors = stderr;
    g_autofree char *text = NULL;
    size_t size;
    stdout = stderr = open_memstream(&text, &size);
    if (!ask_lines(path, lines))
        ask_every_kind(path);
    fclose(stdout);
    stdout = out;
    stderr = errors;
    g_assert(g_utf8_validate_len(text, size, NULL) && !memchr(text, '\x1b', size));
}
