#include "collector/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *trace_file_reserve(const char *path, GError **error)
{
    struct stat existing;
    if (!*path || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))) {
        fail(error, "cannot write the trace to '%s': it must be a regular file", path);
        return NULL;
    }
    g_autofree char *reserved = g_strconcat(path, ".XXXXXX", NULL);
    int file = g_mkstemp_full(reserved, O_RDWR | O_CLOEXEC, 0600);
    if (file < 0) {
        fail(error, "cannot write %s: %s%s", path, g_strerror(errno),
             errno == EACCES && g_getenv("SUDO_UID") ? " (it is written as the user who ran sudo)"
                                                     : "");
        return NULL;
    }
    close(file);
    return g_steal_pointer(&reserved);
}

static bool set_aside(const char *path, char **kept_as)
{
    struct stat existing;
    g_autofree char *journal = g_strconcat(path, "-journal", NULL);
    // An empty file, as mktemp leaves, holds nothing to lose.
    if (lstat(path, &existing) < 0 || (S_ISREG(existing.st_mode) && !existing.st_size)) {
        g_unlink(journal);
        return true;
    }
    for (unsigned number = 1; !*kept_as || lstat(*kept_as, &existing) == 0; number++) {
        g_free(*kept_as);
        *kept_as = g_strdup_printf("%s.%u", path, number);
    }
    g_autofree char *kept_journal = g_strconcat(*kept_as, "-journal", NULL);
    return g_rename(path, *kept_as) == 0 &&
           (g_rename(journal, kept_journal) == 0 || errno == ENOENT);
}

bool trace_file_claim(const char *reserved, const char *path, char **kept_as, GError **error)
{
    return (set_aside(path, kept_as) && g_rename(reserved, path) == 0) ||
           fail(error, "cannot write %s: %s", path, g_strerror(errno));
}
