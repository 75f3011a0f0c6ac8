// A growing array that keeps only some tens of megabytes in the process's memory.
//
// Past that size it moves to a mapped file without a name, in $TMPDIR or /var/tmp, and gives back
// the parts that are not in use. Where there is no room for the file, it stays in memory. Pointers
// into it are good until it next grows, but only spool_at() and spool_note_use() notice which parts
// are in use. One thread uses it at a time.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { SPOOL_WINDOW_BYTES = 2 << 20 };

struct spool {
    char *data;
    size_t len; // in elements; it may be lowered
    size_t element_size;
    size_t capacity; // in bytes
    int file;        // -1 while it is on the heap
    bool must_stay;  // a file has failed it
    bool *in_use;    // by window of the file; NULL while it is on the heap
    size_t windows_in_use;
};

struct spool *spool_new(size_t element_size);
void spool_free(struct spool *spool);
void spool_append_many(struct spool *spool, const void *elements, size_t count);
// Elements must be whole 64-bit words.
void spool_reverse(struct spool *spool);
void spool_use_window(struct spool *spool, size_t window);

static inline void spool_append(struct spool *spool, const void *element)
{
    spool_append_many(spool, element, 1);
}

static inline void *spool_at(struct spool *spool, size_t index)
{
    size_t offset = index * spool->element_size;
    if (spool->in_use && !spool->in_use[offset / SPOOL_WINDOW_BYTES])
        spool_use_window(spool, offset / SPOOL_WINDOW_BYTES);
    return spool->data + offset;
}

// For code that keeps pointers: says that this one is in use, if it leads into the spool.
static inline void spool_note_use(struct spool *spool, const void *element)
{
    size_t offset = (uintptr_t)element - (uintptr_t)spool->data;
    if (spool->in_use && offset < spool->capacity)
        spool_at(spool, offset / spool->element_size);
}

#define spool_index(spool, type, index) (*(type *)spool_at(spool, index))

typedef struct spool spool_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(spool_t, spool_free)
