#include "collector/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

// SQLite locks only bytes far from this one. Over NFS, flock() would collide with those.
static struct flock recording_mark(void)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
}

bool trace_file_check_idle(const char *path, GError **error)
{
    struct flock mark = recording_mark();
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_marked = file >= 0 && fcntl(file, F_OFD_GETLK, &mark) == 0 && mark.l_type != F_UNLCK;
    if (file >= 0)
        close(file);
    return !is_marked || fail(error, "another whywait is still recording to %s", path);
}

bool trace_file_reserve(struct trace_file *file, const char *path, GError **error)
{
    struct stat existing;
    if (!*path || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)))
        return fail(error, "cannot write the trace to '%s': it must be a regular file", path);
    g_autofree char *reserved = g_strconcat(path, ".XXXXXX", NULL);
    file->descriptor = g_mkstemp_full(reserved, O_RDWR | O_CLOEXEC, 0600);
    if (file->descriptor < 0)
        return fail(error, "cannot write %s: %s%s", path, g_strerror(errno),
                    errno == EACCES && g_getenv("SUDO_UID")
                        ? " (it is written as the user who ran sudo)"
                        : "");
    struct flock mark = recording_mark();
    fcntl(file->descriptor, F_OFD_SETLK, &mark);
    file->reserved = g_steal_pointer(&reserved);
    return true;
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

bool trace_file_claim(struct trace_file *file, const char *path, char **kept_as, GError **error)
{
    g_autoptr(GError) busy = NULL;
    if (!trace_file_check_idle(path, &busy))
        return fail(error, "%s; choose another file with -o", busy->message);
    if (!set_aside(path, kept_as) || g_rename(file->reserved, path) < 0)
        return fail(error, "cannot write %s: %s", path, g_strerror(errno));
    g_clear_pointer(&file->reserved, g_free);
    return true;
}

bool trace_file_is_at(const struct trace_file *file, const char *path)
{
    struct stat own, named;
    return fstat(file->descriptor, &own) == 0 && stat(path, &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

void trace_file_release(struct trace_file *file)
{
    if (file->reserved)
        g_unlink(file->reserved);
    if (file->descriptor >= 0)
        close(file->descriptor);
    g_free(file->reserved);
    *file = (struct trace_file){.descriptor = -1};
}
