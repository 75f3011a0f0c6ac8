#include "store/spool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "store/temporaries.h"

enum { MOST_WINDOWS = 16, MOST_IN_MEMORY = MOST_WINDOWS * SPOOL_WINDOW_BYTES, FIRST_BYTES = 256 };

struct spool *spool_new(size_t element_size)
{
    struct spool *spool = g_new(struct spool, 1);
    *spool = (struct spool){.element_size = element_size, .file = -1};
    return spool;
}

static void release_data(struct spool *spool)
{
    if (spool->in_use)
        munmap(spool->data, spool->capacity);
    else
        g_free(spool->data);
    g_clear_pointer(&spool->in_use, g_free);
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    release_data(spool);
    if (spool->file >= 0)
        close(spool->file);
    g_free(spool);
}

void spool_use_window(struct spool *spool, size_t window)
{
    if (++spool->windows_in_use > MOST_WINDOWS) {
        madvise(spool->data, spool->capacity, MADV_DONTNEED); // the file keeps the contents
        memset(spool->in_use, 0, spool->capacity / SPOOL_WINDOW_BYTES);
        spool->windows_in_use = 1;
    }
    spool->in_use[window] = true;
}

// /tmp is often memory itself.
static int open_nameless(void)
{
    g_autofree char *name =
        g_build_filename(g_getenv("TMPDIR") ?: "/var/tmp", "whywait-XXXXXX", NULL);
    int file = temporary_file(name);
    if (file >= 0) {
        unlink(name);
        temporary_forget(name);
    }
    return file;
}

// The blocks are reserved first, since a full disk would answer a store with SIGBUS.
static bool grow_in_file(struct spool *spool, size_t needed)
{
    size_t capacity = (needed + needed / 4) / SPOOL_WINDOW_BYTES * SPOOL_WINDOW_BYTES;
    struct rlimit limit;
    if (spool->file < 0)
        spool->file = open_nameless();
    if (spool->file < 0 || getrlimit(RLIMIT_FSIZE, &limit) < 0 || capacity > limit.rlim_cur ||
        posix_fallocate(spool->file, 0, (off_t)capacity))
        return false;
    ssize_t in_memory = spool->in_use ? 0 : (ssize_t)(spool->len * spool->element_size);
    if (in_memory && pwrite(spool->file, spool->data, in_memory, 0) != in_memory)
        return false;
    char *data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, spool->file, 0);
    if (data == MAP_FAILED)
        return false;
    release_data(spool);
    spool->data = data;
    spool->capacity = capacity;
    spool->in_use = g_new0(bool, capacity / SPOOL_WINDOW_BYTES);
    spool->windows_in_use = 0;
    return true;
}

static void grow_in_memory(struct spool *spool, size_t needed)
{
    size_t capacity = MAX(MAX(needed, FIRST_BYTES), spool->capacity * 2);
    if (spool->in_use) {
        char *data = memcpy(g_malloc(capacity), spool->data, spool->len * spool->element_size);
        release_data(spool);
        spool->data = data;
    } else {
        spool->data = g_realloc(spool->data, capacity);
    }
    spool->capacity = capacity;
    if (spool->file >= 0)
        close(spool->file);
    spool->file = -1;
}

static void grow(struct spool *spool, size_t needed)
{
    if (needed > MOST_IN_MEMORY && !spool->must_stay && grow_in_file(spool, needed))
        return;
    spool->must_stay = needed > MOST_IN_MEMORY;
    grow_in_memory(spool, needed);
}

void spool_append_many(struct spool *spool, const void *elements, size_t count)
{
    size_t needed = (spool->len + count) * spool->element_size;
    if (needed > spool->capacity)
        grow(spool, needed);
    memcpy(spool_at(spool, spool->len), elements, count * spool->element_size);
    spool->len += count;
}

void spool_reverse(struct spool *spool)
{
    size_t words = spool->element_size / sizeof(uint64_t);
    for (size_t i = 0; i < spool->len / 2; i++) {
        char *early = spool_at(spool, i), *late = spool_at(spool, spool->len - 1 - i);
        for (size_t left = words; left--; early += sizeof(uint64_t), late += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, early, sizeof(word));
            memcpy(early, late, sizeof(word));
            memcpy(late, &word, sizeof(word));
        }
    }
}
