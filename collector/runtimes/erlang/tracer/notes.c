#include "collector/runtimes/erlang/tracer/notes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "bpf/runtime_records.h"

struct notes {
    struct marks_buffer head;
    struct mark marks[MARKS_CAPACITY / sizeof(struct mark)];
    uint32_t thread;
};

static __thread struct notes *own;

uint64_t notes_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void signal_kernel(bool is_new)
{
    int saved_errno = errno;
    syscall(SYS_write, MARKS_DESCRIPTOR + ADAPTER_ERLANG, own, (size_t)!is_new);
    errno = saved_errno;
}

// The emulator's threads last as long as it does, so no buffer is ever freed.
uint32_t notes_thread(void)
{
    static uint32_t thread_count;
    if (own)
        return own->thread;
    own = calloc(1, sizeof(*own));
    if (!own)
        return 0;
    own->thread = __atomic_add_fetch(&thread_count, 1, __ATOMIC_RELAXED);
    own->marks[0] = (struct mark){.kind = MARK_HELLO, .number = own->thread};
    own->head = (struct marks_buffer){.magic = MARKS_MAGIC, .total = sizeof(struct mark)};
    signal_kernel(true);
    return own->thread;
}

void notes_flush(void)
{
    if (!own)
        return;
    signal_kernel(false);
    own->head.base = own->head.total;
}

static void append(const void *mark)
{
    if (!notes_thread())
        return;
    struct notes *notes = own;
    size_t used = notes->head.total - notes->head.base;
    memcpy((char *)notes->marks + used, mark, sizeof(struct mark));
    __atomic_store_n(&notes->head.total, notes->head.total + sizeof(struct mark), __ATOMIC_RELEASE);
    if (used + sizeof(struct mark) == MARKS_CAPACITY)
        notes_flush();
}

void note(struct mark mark)
{
    append(&mark);
}

void note_text(const char *text)
{
    enum { PIECE = sizeof(struct mark) - MARK_TEXT_OFFSET };
    for (size_t done = 0, length = strlen(text); done < length; done += PIECE) {
        char piece[sizeof(struct mark)] = {MARK_TEXT, (char)!done};
        memcpy(piece + MARK_TEXT_OFFSET, text + done, strnlen(text + done, PIECE));
        append(piece);
    }
}
