#include "collector/runtimes/erlang/tracer/shadows.h"

#include <stdlib.h>

static struct shadow **shadows;

bool shadows_init(void)
{
    shadows = calloc(emulator_process_limit(), sizeof(struct shadow *));
    return shadows;
}

// No two live processes agree in these bits.
static struct shadow **slot_of(term pid)
{
    return &shadows[pid >> 4 & (emulator_process_limit() - 1)];
}

struct shadow *shadow_find(term pid)
{
    struct shadow *shadow = is_pid(pid) ? __atomic_load_n(slot_of(pid), __ATOMIC_ACQUIRE) : NULL;
    return shadow && __atomic_load_n(&shadow->pid, __ATOMIC_ACQUIRE) == pid ? shadow : NULL;
}

struct shadow *shadow_new(term pid)
{
    static uint32_t count;
    struct shadow *shadow = *slot_of(pid);
    if (shadow) {
        mailbox_clear(&shadow->mailbox);
    } else {
        shadow = calloc(1, sizeof(*shadow));
        if (!shadow)
            return NULL;
        mailbox_init(&shadow->mailbox);
    }
    shadow->number = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    shadow->process = NULL;
    shadow->call = shadow->end.ts = shadow->deadline = 0;
    shadow->waits = shadow->is_named = false;
    __atomic_store_n(&shadow->pid, pid, __ATOMIC_RELEASE);
    __atomic_store_n(slot_of(pid), shadow, __ATOMIC_RELEASE);
    return shadow;
}
