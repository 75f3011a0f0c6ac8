#include "collector/runtimes/publish.h"

#include <elf.h>
#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { FOLDER_MODE = 0755, FILE_MODE = 0644, DIGEST_LENGTH = 16 };

static bool make_own_folder(const char *path)
{
    struct stat status;
    mkdir(path, FOLDER_MODE);
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) && chmod(path, FOLDER_MODE) == 0;
}

// /run is often mounted noexec.
static bool can_hold(const char *folder, const char *contents, size_t size)
{
    struct statvfs mount;
    bool is_code = size >= SELFMAG && memcmp(contents, ELFMAG, SELFMAG) == 0;
    return !is_code || (statvfs(folder, &mount) == 0 && !(mount.f_flag & ST_NOEXEC));
}

char *publish_file(const char *name, const char *contents, size_t size)
{
    g_autofree char *digest =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, contents, (gssize)size);
    g_autofree char *temporary = g_strdup_printf("/tmp/whywait-%u", geteuid());
    const char *roots[] = {"/run/whywait", temporary};
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *folder = g_strdup_printf("%s/%.*s", roots[i], DIGEST_LENGTH, digest);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (make_own_folder(roots[i]) && can_hold(roots[i], contents, size) &&
            make_own_folder(folder) &&
            (g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
             g_file_set_contents_full(path, contents, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT,
                                      FILE_MODE, NULL)) &&
            chmod(path, FILE_MODE) == 0)
            return g_steal_pointer(&folder);
    }
    return NULL;
}
