#include <pwd.h>
#include <signal.h>
#include <unistd.h>

#include "causal/diff/diff.h"
#include "cli/cli.h"
#include "server/server.h"

static void reset_signals(void *unused)
{
    sigset_t none;
    (void)unused;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
}

// After `sudo whywait record --open` this process is the user's again, but HOME is still root's.
static char **own_environment(void)
{
    const struct passwd *user = g_getenv("SUDO_UID") ? getpwuid(getuid()) : NULL;
    char **environment = g_get_environ();
    if (!user)
        return environment;
    environment = g_environ_setenv(environment, "HOME", user->pw_dir, true);
    environment = g_environ_setenv(environment, "USER", user->pw_name, true);
    return g_environ_setenv(environment, "LOGNAME", user->pw_name, true);
}

static bool open_browser(const char *url)
{
    const char *chosen = g_getenv("BROWSER");
    if (chosen && !*chosen)
        chosen = NULL;
    // Without a display, xdg-open would start a text browser, which cannot show the page.
    if (!chosen && !g_getenv("DISPLAY") && !g_getenv("WAYLAND_DISPLAY"))
        return false;
    g_auto(GStrv) environment = own_environment();
    char *command[] = {(char *)(chosen ?: "xdg-open"), (char *)url, NULL};
    return g_spawn_async(NULL, command, environment,
                         G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL |
                             G_SPAWN_STDERR_TO_DEV_NULL,
                         reset_signals, NULL, NULL, NULL);
}

static bool add_profile(GPtrArray *side, struct analysis *analysis, GError **error)
{
    struct subject subject;
    if (subject_choose(analysis, (struct subject_choice){0}, &subject, error))
        g_ptr_array_add(side, profile_new(analysis, subject));
    if (!*error && db_check(analysis->db, error))
        return true;
    g_prefix_error(error, "%s: ", analysis->source);
    return false;
}

static char *compare_with(char **baselines, struct analysis *analysis, GError **error)
{
    g_autoptr(GPtrArray) before = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    g_autoptr(GPtrArray) after = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    for (; *baselines; baselines++) {
        g_autoptr(analysis_t) baseline = open_trace(*baselines, error);
        if (!baseline || !add_profile(before, baseline, error))
            return NULL;
    }
    double worst;
    return add_profile(after, analysis, error)
               ? diff_document(&(struct runs){{before, after}}, &worst)
               : NULL;
}

bool serve_until_stopped(const char *path, char **baselines, unsigned port, bool in_browser,
                         FILE *url_out, GError **error)
{
    g_autoptr(analysis_t) analysis = open_trace(path, error);
    g_autofree char *diff = analysis && baselines ? compare_with(baselines, analysis, error) : NULL;
    if (!analysis || *error)
        return false;
    // Each request opens the trace for itself, and between them it is not locked.
    db_script(analysis->db, "COMMIT");

    // Blocked before the server's threads exist, so that they inherit it.
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    if (!is_ignored(SIGHUP))
        sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    struct server *server = server_start(analysis->path, diff, port, error);
    if (!server)
        return false;
    fprintf(url_out, "%s\n", server_url(server));
    fflush(url_out);
    tell(in_browser && open_browser(server_url(server))
             ? "opening that in your browser; press Ctrl-C to stop"
             : "open that in a browser; press Ctrl-C to stop");
    int received;
    sigwait(&stopping, &received);
    server_stop(server);
    return true;
}

static int run(const struct command *command, char **arguments)
{
    g_autofree char *port_text = NULL;
    g_auto(GStrv) baselines = NULL;
    gboolean no_open = false;
    const GOptionEntry entries[] = {
        {"port", 0, 0, G_OPTION_ARG_FILENAME, &port_text,
         "Listen here; 0, the default, picks a free port", "N"},
        {"baseline", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &baselines,
         "Show what changed since this trace; may be repeated", "BEFORE"},
        {"no-open", 0, 0, G_OPTION_ARG_NONE, &no_open, "Only print the URL", NULL},
        G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    guint64 port = 0;
    if (parse_options(command, entries, NULL, false, &words, &error)) {
        if (g_strv_length(words) != 2)
            fail_usage(&error, "serve needs one trace file%s",
                       baselines ? ", and a --baseline before each earlier one" : "");
        else if (port_text &&
                 !g_ascii_string_to_unsigned(port_text, 10, 0, UINT16_MAX, &port, NULL))
            fail_usage(&error, "'%s' is not a port: give a number from 0 to 65535", port_text);
    }
    if (error || !serve_until_stopped(words[1], baselines, port, !no_open, stdout, &error))
        return complain(command, error);
    return EXIT_SUCCESS;
}

const struct command serve_command = {
    .name = "serve",
    .usage = "FILE [--port N] [--no-open] [--baseline BEFORE]...",
    .summary = "Show the DAG in a browser",
    .help =
        "It listens on loopback only, and prints its URL as the first line of standard output.\n"
        "For a trace on another machine, forward the port: ssh -L 8000:127.0.0.1:8000 HOST\n",
    .run = run,
};
