#include "causal/documents.h"
#include "causal/sentences.h"
#include "causal/units.h"
#include "cli/cli.h"

static void print_step(struct catalog *names, const struct path *path, const struct step *step)
{
    g_autoptr(GString) text = g_string_new(NULL);
    const struct actor *actor = catalog_actor(names, step->actor);
    const char *resource = catalog_resource(names, step->resource)->name;
    g_string_printf(text, "%s #%u", actor->name, actor->id);
    if (resource)
        g_string_append_printf(text, " on %s", resource);
    append_site(text, names, step->stack);
    if (step->state == STATE_READY)
        append_behind(text, names, step);
    for (const struct via *via = path_via(path, step->via); via; via = path_via(path, via->outer))
        if (via->request)
            g_string_append_printf(text, ", serving request %u", via->request);
        else if (!via->actor)
            g_string_append(text, ", with the request unread");
        else
            g_string_append_printf(text, ", %s %s's %s wait", via->for_reply ? "serving" : "via",
                                   catalog_actor(names, via->actor)->name, cause_word(via->cause));
    g_string_append(text, step->flags & STEP_TRANSIT ? " (in transit)" : "");
    g_string_append(text, step->flags & STEP_INFERRED ? " (inferred)" : "");
    printf("%13.3f %13.3f  %-8s %-10s ", (double)step->start / MILLISECOND,
           (double)(step->end - step->start) / MILLISECOND, state_word(step->state),
           step->cause ? cause_word(step->cause) : "");
    print_text(stdout, text->str);
    putchar('\n');
}

static void print_path(struct analysis *analysis, const struct path *path)
{
    g_autofree char *label = subject_label(analysis, path->subject);
    print_text(stdout, label);
    printf(": %s in %zu step%s\n\n%13s %13s  %-8s %-10s %s\n",
           DURATION(path->subject.to - path->subject.from), path->steps->len,
           path->steps->len == 1 ? "" : "s", "start (ms)", "length (ms)", "state", "cause",
           "actor");
    for (size_t i = 0; i < path->steps->len; i++) {
        print_step(analysis->names, path, path_step(path, i));
        progress_at((int64_t)i, (int64_t)path->steps->len);
    }
    g_autoptr(fold_t) fold = fold_path(analysis, path, false);
    for (size_t i = fold->critical_count; i < fold->boxes->len; i++) {
        g_autofree char *sentence = box_sentence(analysis->names, path, fold->boxes->pdata[i]);
        fputs(i == fold->critical_count ? "\nOff the path:\n  " : "  ", stdout);
        print_text(stdout, sentence);
        putchar('\n');
    }
}

static int run(const struct command *command, char **arguments)
{
    gboolean json = false;
    const GOptionEntry entries[] = {
        {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Write JSON, with whole stacks", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    struct subject subject;
    g_autoptr(analysis_t) analysis = open_subject(command, entries, arguments, &subject, &error);
    if (!analysis)
        return complain(command, error);
    PHASE("listing the path");
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    if (json && !db_failed(analysis->db))
        write_path_json(stdout, analysis, path);
    else if (!db_failed(analysis->db))
        print_path(analysis, path);
    return finish_output(command, stdout, analysis);
}

const struct command path_command = {
    .name = "path",
    .usage = "FILE [--actor NAME|ID | --request WHICH] [--from TIME] [--to TIME] [--json]",
    .summary = "List every step of the critical path",
    .help =
        "Example:\n  whywait path trace.db --json | jq '.steps[] | select(.cause == \"lock\")'\n",
    .run = run,
};
