#include "collector/runtimes/erlang/tracer/notes.h"

#include <stdlib.h>

#include "collector/runtimes/mark_writer.h"

struct notes {
    struct mark_writer writer;
    uint32_t thread;
};

static __thread struct notes *own;

uint64_t notes_now(void)
{
    return mark_time();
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
    mark_writer_begin(&own->writer, ADAPTER_ERLANG, (struct frame_layout){});
    note((struct mark){.kind = MARK_HELLO, .number = own->thread});
    notes_flush();
    return own->thread;
}

void notes_flush(void)
{
    if (own)
        mark_writer_flush(&own->writer);
}

void note(struct mark mark)
{
    if (notes_thread())
        mark_writer_append(&own->writer, &mark);
}

void note_text(const char *text)
{
    if (notes_thread())
        mark_writer_text(&own->writer, text, strlen(text));
}
