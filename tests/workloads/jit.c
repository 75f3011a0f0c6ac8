// Sleeps below generated code, which it names in its perf map, or in the file given instead.
#include <sys/mman.h>

#include "workload.h"

// Sets up a frame and calls its argument.
#ifdef __x86_64__
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif

static void called_back(void)
{
    sleep_ms(50);
}

int main(int count, char **arguments)
{
    char path[32], *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    memcpy(page, code, sizeof(code));
    __builtin___clear_cache(page, page + sizeof(code));
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    int map =
        open(count > 1 ? arguments[1] : path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    CHECK(dprintf(map, "%lx %zx JS:*generated code.js:1\n", (uintptr_t)page, sizeof(code)) > 0);
    ((void (*)(void (*)(void)))page)(called_back);
    report("jit", "pid", getpid());
    return EXIT_SUCCESS;
}
