// What the user sees of long work: a line of progress, and a clean stop at a signal.
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "store/temporaries.h"

enum { QUIET_MS = 500, REDRAW_US = 100000 };

static const char erase[] = "\r\033[K";

static volatile sig_atomic_t is_drawn;
static char *_Atomic last_words;
static int64_t quiet_us;
static int64_t began, next_draw; // 0 while there is no work
static bool was_shown;
static bool is_mid_line; // of standard output, on a terminal

static void write_error(const char *text)
{
    G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, text, strlen(text));
}

void progress_erase(void)
{
    if (is_drawn)
        write_error(erase);
    is_drawn = false;
}

// A job in the background would write over the prompt.
static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

static void show(const struct phase *phase)
{
    if (!phase) {
        progress_erase();
        began = 0;
        return;
    }
    int64_t now = g_get_monotonic_time();
    if (!began) {
        began = now;
        next_draw = now + quiet_us;
    }
    if (now < next_draw || is_mid_line)
        return;
    next_draw = now + REDRAW_US;
    if (is_in_background())
        return;
    char part[16] = "", line[128];
    if (phase->done >= 0)
        g_snprintf(part, sizeof(part), ", %d%%", (int)(phase->done * 100));
    // The cursor goes back, so that what a later command of a pipeline prints starts at the margin.
    g_snprintf(line, sizeof(line), "%swhywait: %s%s (%d s)\r", erase, phase->doing, part,
               (int)((now - began) / G_USEC_PER_SEC));
    is_drawn = was_shown = true;
    write_error(line);
}

bool progress_was_shown(void)
{
    return was_shown;
}

// Results that appear are progress enough.
static ssize_t write_results(void *unused, const char *bytes, size_t size)
{
    (void)unused;
    progress_erase();
    size_t done = 0;
    for (ssize_t written; done < size; done += written)
        if ((written = write(STDOUT_FILENO, bytes + done, size - done)) <= 0)
            break;
    is_mid_line = done && bytes[done - 1] != '\n';
    next_draw = g_get_monotonic_time() + MAX(quiet_us, REDRAW_US);
    return (ssize_t)done;
}

void progress_to_terminal(void)
{
    if (!isatty(STDERR_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return;
    guint64 quiet_ms = QUIET_MS;
    g_ascii_string_to_unsigned(g_getenv("WHYWAIT_PROGRESS_MS") ?: "", 10, 0, INT32_MAX, &quiet_ms,
                               NULL);
    quiet_us = (int64_t)quiet_ms * 1000;
    progress_watch(show);
    FILE *results = isatty(STDOUT_FILENO)
                        ? fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_results})
                        : NULL;
    if (results) {
        setvbuf(results, NULL, _IOLBF, BUFSIZ);
        stdout = results;
    }
}

// Dying of the signal, rather than exiting, lets a shell stop its loop or script too.
static void stop(int number)
{
    temporaries_remove();
    progress_erase();
    const char *words = last_words;
    if (words)
        write_error(words);
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &own, NULL);
    _exit(128 + number); // the first process of a container outlives that
}

bool is_ignored(int signal)
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void stop_cleanly_at_signals(void)
{
    struct sigaction action = {.sa_handler = stop};
    sigfillset(&action.sa_mask);
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ};
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        if (!is_ignored(signals[i]))
            sigaction(signals[i], &action, NULL);
}

void tell_if_stopped(const char *message)
{
    g_autofree char *safe = message ? printable(message) : NULL;
    g_autofree char *earlier = last_words;
    last_words = safe ? g_strdup_printf("whywait: %s\n", safe) : NULL;
}
