// How native code inside a traced program writes one thread's marks. The kernel side collects them;
// with no recorder, nothing does.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "bpf/runtime_records.h"
#include "collector/runtimes/mark.h"

struct mark_writer {
    struct marks_buffer head;
    struct mark marks[MARKS_CAPACITY / sizeof(struct mark)];
    enum adapter_id adapter;
};

static inline uint64_t mark_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline void mark_writer_signal(struct mark_writer *writer, bool is_new)
{
    int saved_errno = errno;
    syscall(SYS_write, MARKS_DESCRIPTOR + writer->adapter, writer, (size_t)!is_new);
    errno = saved_errno;
}

// Drops any marks, and makes this the calling thread's buffer.
static inline void mark_writer_begin(struct mark_writer *writer, enum adapter_id adapter,
                                     struct frame_layout frames)
{
    writer->head = (struct marks_buffer){.magic = MARKS_MAGIC, .frames = frames};
    writer->adapter = adapter;
    mark_writer_signal(writer, true);
}

// Has the marks collected now, before any that another thread writes from here on.
static inline void mark_writer_flush(struct mark_writer *writer)
{
    mark_writer_signal(writer, false);
    writer->head.base = writer->head.total;
}

static inline void mark_writer_append(struct mark_writer *writer, const void *mark)
{
    size_t used = writer->head.total - writer->head.base;
    memcpy((char *)writer->marks + used, mark, sizeof(struct mark));
    __atomic_store_n(&writer->head.total, writer->head.total + sizeof(struct mark),
                     __ATOMIC_RELEASE);
    if (used + sizeof(struct mark) == MARKS_CAPACITY)
        mark_writer_flush(writer);
}

// For the next mark.
static inline void mark_writer_text(struct mark_writer *writer, const char *text, size_t length)
{
    enum { PIECE = sizeof(struct mark) - MARK_TEXT_OFFSET };
    for (size_t done = 0; done < length; done += PIECE) {
        char piece[sizeof(struct mark)] = {MARK_TEXT, (char)!done};
        memcpy(piece + MARK_TEXT_OFFSET, text + done,
               length - done < PIECE ? length - done : PIECE);
        mark_writer_append(writer, piece);
    }
}
