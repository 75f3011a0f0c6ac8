// A small library with something for each reader of ELF files. It is never run.
#include <pthread.h>

#include "include/whywait.h"

pthread_mutex_t specimen_lock;
int specimen_outer(int count), specimen_inner(int count), uv__fs_work(int count),
    uv_async_send(int count);

static inline int inlined(int count)
{
    whywait_task_run(&specimen_lock);
    return specimen_inner(count - 1) + 1;
}

__attribute__((noinline, visibility("protected"))) int specimen_inner(int count)
{
    return count > 1 ? uv__fs_work(count) : pthread_mutex_lock(&specimen_lock);
}

int specimen_outer(int count)
{
    char *volatile room = __builtin_alloca(count);
    return inlined(count) + *room;
}

__attribute__((noinline, visibility("protected"))) int uv__fs_work(int count)
{
    return uv_async_send(count);
}

// These count once their names have lost the last letter.
__asm__(".pushsection .gnu_debuglink_\n.asciz \"a.debug\"\n.long 1\n.popsection\n"
        ".pushsection .gnu_debugaltlink_\n.asciz \"a.dwz\"\n.quad 1\n.popsection");
