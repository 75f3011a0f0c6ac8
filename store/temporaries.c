#include "store/temporaries.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// The newest comes first, and so a file before its folder.
static struct temporary {
    struct temporary *next;
    char *path;
} * temporaries;
G_LOCK_DEFINE_STATIC(temporaries);

// A handler must not find a file made but not yet listed.
static sigset_t begin_change(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    G_LOCK(temporaries);
    return before;
}

static void end_change(sigset_t before, const char *added)
{
    int code = errno;
    if (added)
        temporaries =
            g_memdup2(&(struct temporary){temporaries, g_strdup(added)}, sizeof(*temporaries));
    G_UNLOCK(temporaries);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = code;
}

int temporary_file(char *name_template)
{
    sigset_t before = begin_change();
    int file = g_mkstemp_full(name_template, O_RDWR | O_CLOEXEC, 0600);
    end_change(before, file < 0 ? NULL : name_template);
    return file;
}

char *temporary_folder(GError **error)
{
    sigset_t before = begin_change();
    char *folder = g_dir_make_tmp("whywait-XXXXXX", error);
    end_change(before, folder);
    return folder;
}

void temporary_expect(const char *path)
{
    end_change(begin_change(), path);
}

void temporary_forget(const char *path)
{
    sigset_t before = begin_change();
    size_t length = strlen(path);
    for (struct temporary **link = &temporaries, *entry; (entry = *link);) {
        if (g_str_has_prefix(entry->path, path) &&
            (!entry->path[length] || entry->path[length] == '/')) {
            *link = entry->next;
            g_free(entry->path);
            g_free(entry);
        } else {
            link = &entry->next;
        }
    }
    end_change(before, NULL);
}

void temporaries_remove(void)
{
    for (const struct temporary *entry = temporaries; entry; entry = entry->next)
        if (unlink(entry->path) < 0)
            rmdir(entry->path);
}
