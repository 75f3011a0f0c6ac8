#include "tests/fuzz/target.h"

#include <sys/mman.h>
#include <unistd.h>

const struct target *const targets[] = {&events_target,   &rows_target,   &typed_target,
                                        &perf_map_target, &symbol_target, &marks_target,
                                        &go_target,       &tokio_target,  NULL};

int file_holding(const void *bytes, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    ssize_t written = pwrite(file, bytes, size, 0);
    g_assert(written == (ssize_t)size);
    return file;
}
