#include "tests/fuzz/sqlite_heap.h"

#include <glib.h>
#include <sanitizer/asan_interface.h>
#include <sqlite3.h>
#include <string.h>

enum { GRAIN = 32, LARGEST_REUSED = 4608 };

struct block {
    struct block *next; // while it is free
    size_t size;
    char bytes[];
};

// By size. The oldest is reused first, so that a stale pointer meets poison for as long as it can.
static struct {
    struct block *oldest, *newest;
} unused[LARGEST_REUSED / GRAIN + 1];

// Its branches say nothing about an input.
#define UNWATCHED __attribute__((no_sanitize("address", "undefined", "coverage")))

UNWATCHED static int round_up(int size)
{
    return (size + GRAIN - 1) / GRAIN * GRAIN;
}

UNWATCHED static struct block *block_of(void *bytes)
{
    return (struct block *)bytes - 1;
}

UNWATCHED static int size_of(void *bytes)
{
    return (int)block_of(bytes)->size;
}

UNWATCHED static void *allocate(int wanted)
{
    size_t size = round_up(wanted);
    struct block *block = size <= LARGEST_REUSED ? unused[size / GRAIN].oldest : NULL;
    if (block) {
        unused[size / GRAIN].oldest = block->next;
        ASAN_UNPOISON_MEMORY_REGION(block->bytes, size);
    } else {
        block = g_malloc(sizeof(*block) + size);
    }
    *block = (struct block){.size = size};
    return block->bytes;
}

UNWATCHED static void release(void *bytes)
{
    struct block *block = block_of(bytes);
    if (block->size > LARGEST_REUSED) {
        g_free(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(bytes, block->size);
    typeof(*unused) *list = &unused[block->size / GRAIN];
    *(list->oldest ? &list->newest->next : &list->oldest) = block;
    list->newest = block;
}

UNWATCHED static void *resize(void *bytes, int size)
{
    void *moved = memcpy(allocate(size), bytes, MIN(size, size_of(bytes)));
    release(bytes);
    return moved;
}

static int start(void *data G_GNUC_UNUSED)
{
    return SQLITE_OK;
}

void use_quick_sqlite_heap(void)
{
    sqlite3_config(SQLITE_CONFIG_SINGLETHREAD);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_config(SQLITE_CONFIG_MALLOC, &(sqlite3_mem_methods){allocate, release, resize, size_of,
                                                                round_up, .xInit = start});
}
