#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "collector/trace_file.h"
#include "store/temporaries.h"
#include "store/trace.h"

static bool copy_into(int target, const char *from)
{
    int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return false;
    ssize_t copied = 1;
    while (copied > 0)
        copied = sendfile(target, source, NULL, 1 << 30);
    close(source);
    return copied == 0 && fsync(target) == 0;
}

// Only root can give a file away. Another group does not get the old one's access.
static bool take_over_access(int file, const char *path)
{
    struct stat old;
    if (stat(path, &old) < 0)
        return false;
    bool same_group = fchown(file, old.st_uid, old.st_gid) == 0;
    return fchmod(file, old.st_mode & (same_group ? 0777 : 0707)) == 0;
}

static bool replace(const char *path, const char *finished, GError **error)
{
    g_autofree char *journal = g_strconcat(path, "-journal", NULL);
    g_autofree char *next = g_strconcat(path, ".XXXXXX", NULL);
    int file = temporary_file(next);
    if (file < 0)
        return fail(error, "cannot write beside %s: %s", path, g_strerror(errno));
    // The journal goes first, since it would damage the new file.
    bool replaced = copy_into(file, finished) && take_over_access(file, path) &&
                    (unlink(journal) == 0 || errno == ENOENT) && rename(next, path) == 0;
    if (!replaced) {
        fail(error, "cannot replace %s: %s", path, g_strerror(errno));
        unlink(next);
    }
    temporary_forget(next);
    close(file);
    return replaced;
}

static bool finish(const char *typed, GError **error)
{
    // A link stays a link.
    g_autofree char *target =
        g_file_test(typed, G_FILE_TEST_IS_SYMLINK) ? realpath(typed, NULL) : NULL;
    const char *path = target ?: typed;
    if (!trace_check_header(path, error) || !trace_file_check_idle(path, error))
        return false;
    g_autoptr(analysis_t) analysis = analysis_open(path, error);
    return analysis && (!analysis->scratch || replace(path, analysis->path, error));
}

static int run(const struct command *command, char **arguments)
{
    const GOptionEntry entries[] = {G_OPTION_ENTRY_NULL};
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) words = g_strdupv(arguments);
    if (parse_options(command, entries, NULL, false, &words, &error) && g_strv_length(words) != 2)
        fail_usage(&error, "finish needs one trace file");
    return !error && finish(words[1], &error) ? EXIT_SUCCESS : complain(command, error);
}

const struct command finish_command = {
    .name = "finish",
    .usage = "FILE",
    .summary = "Finish a trace whose recorder was stopped",
    .help =
        "Other commands open such a trace too, but each first finishes a temporary copy.\n"
        "Afterwards it opens at once, and sqlite3 can read it. A finished trace is left alone.\n",
    .run = run,
};
