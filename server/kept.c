#include "server/kept.h"

#include <sys/stat.h>

enum { MOST_KEPT = 6 };

// The one last used comes first.
static struct kept {
    char *key;
    void *box;
    GDestroyNotify release;
} kept[MOST_KEPT];
G_LOCK_DEFINE_STATIC(kept);

// Recording again may replace the file under a running server.
static char *key_with_file(const struct analysis *analysis, const char *key)
{
    struct stat file = {0};
    stat(analysis->path, &file);
    return g_strdup_printf("%ju %jd.%ld %s", (uintmax_t)file.st_ino, (intmax_t)file.st_mtim.tv_sec,
                           file.st_mtim.tv_nsec, key);
}

// Drops the one at `index`.
static void put_first(struct kept entry, size_t index)
{
    for (; index; index--)
        kept[index] = kept[index - 1];
    kept[0] = entry;
}

void *kept_find(const struct analysis *analysis, const char *key)
{
    g_autofree char *wanted = key_with_file(analysis, key);
    void *found = NULL;
    G_LOCK(kept);
    for (size_t i = 0; i < MOST_KEPT && !found; i++) {
        if (g_strcmp0(kept[i].key, wanted) == 0) {
            found = g_atomic_rc_box_acquire(kept[i].box);
            put_first(kept[i], i);
        }
    }
    G_UNLOCK(kept);
    return found;
}

void kept_add(const struct analysis *analysis, const char *key, void *box, GDestroyNotify release)
{
    if (db_failed(analysis->db))
        return;
    struct kept latest = {key_with_file(analysis, key), g_atomic_rc_box_acquire(box), release};
    G_LOCK(kept);
    struct kept oldest = kept[MOST_KEPT - 1];
    put_first(latest, MOST_KEPT - 1);
    G_UNLOCK(kept);
    if (oldest.box)
        oldest.release(oldest.box);
    g_free(oldest.key);
}
