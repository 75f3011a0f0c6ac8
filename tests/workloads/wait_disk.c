// Waits for storage, by syncing, reading and touching a file that is not cached: `wait_disk FILE`.
#include <sys/mman.h>

#include "workload.h"

enum { BLOCK = 1 << 20, BLOCKS = 8 };

static char block[BLOCK];

static void evict(int file)
{
    CHECK(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
}

static NOINLINE void write_and_sync(int file)
{
    for (int i = 0; i < BLOCKS; i++)
        CHECK(write(file, block, BLOCK) == BLOCK && fsync(file) == 0);
}

static NOINLINE void read_uncached(int file)
{
    for (off_t i = BLOCKS; i--;)
        CHECK(pread(file, block, BLOCK, i * BLOCK) == BLOCK);
}

static NOINLINE void touch_uncached(int file)
{
    const size_t size = (size_t)BLOCKS * BLOCK;
    volatile char *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    CHECK(bytes != MAP_FAILED && madvise((void *)bytes, size, MADV_RANDOM) == 0);
    for (size_t at = 0; at < size; at += BLOCK / 16)
        (void)bytes[at];
}

int main(int count, char **arguments)
{
    CHECK(count == 2);
    int file = open(arguments[1], O_RDWR | O_CREAT, 0600);
    memset(block, 'x', sizeof(block));
    write_and_sync(file);
    evict(file);
    read_uncached(file);
    evict(file);
    touch_uncached(file);
    return EXIT_SUCCESS;
}
