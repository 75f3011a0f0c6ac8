// What a process can put in its buffer of marks, and in the frames and objects that those lead to.
//
// An input is a list of struct mark. The first one's `kind` chooses the runtime. The input is also
// the process's memory.
#include <string.h>

#include "collector/runtimes/mark.h"
#include "collector/runtimes/node/program.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/target.h"

// Kinds that stand for what the kernel side does.
enum { KINDS = 16, NEXT_THREAD = KINDS, LOOP_CALL, LIST_FRAMES, LIBUV_PROBE, ALL_KINDS };

static void send_mark(struct machine *machine, enum adapter_id adapter, uint64_t thread,
                      struct mark mark)
{
    static const uint32_t calls[] = {COOKIE_READS, COOKIE_WRITES, COOKIE_POLLS};
    struct {
        struct runtime_record head;
        union {
            struct mark mark;
            struct listed_frame frame;
            uint64_t arguments[6];
        };
    } record = {{{.thread = thread, .type = RECORD_RUNTIME},
                 adapter,
                 COOKIE_MARKS,
                 sizeof(record.head) + sizeof(mark)},
                .arguments = {mark.key, mark.value}};
    if (mark.kind == LOOP_CALL) {
        record.head.cookie = calls[mark.how % G_N_ELEMENTS(calls)];
    } else if (mark.kind == LIST_FRAMES) {
        record.head.cookie = COOKIE_FRAMES;
        record.frame = (struct listed_frame){mark.key, mark.value, mark.ts};
    } else if (mark.kind == LIBUV_PROBE && adapter == ADAPTER_NODE) {
        record.head.cookie = mark.how % (PROBE_ON_MESSAGE + 1);
    } else {
        record.mark = mark;
    }
    machine_send(machine, &record.head.head);
}

static void run(const char *input, size_t size)
{
    static const enum adapter_id adapters[] = {ADAPTER_ASYNCIO, ADAPTER_NODE, ADAPTER_ERLANG};
    set_process_memory(input, size);
    struct machine *machine = machine_start(false);
    uint64_t thread = 1;
    struct mark mark;
    for (size_t at = 0; at + sizeof(mark) <= size; at += sizeof(mark)) {
        memcpy(&mark, input + at, sizeof(mark));
        if (mark.kind == NEXT_THREAD)
            thread = thread % THREADS + 1;
        send_mark(machine, adapters[(uint8_t)*input % G_N_ELEMENTS(adapters)], thread, mark);
    }
    for (thread = 1; thread <= THREADS; thread++)
        machine_send(
            machine,
            &(struct transfer_record){.head = {.thread = thread, .type = RECORD_EXIT}}.head);
    machine_finish(machine);
}

static void grow(GString *input, GRand *random)
{
    for (int count = 8; count--;) {
        struct mark mark = {0};
        mark.kind = below(random, ALL_KINDS);
        mark.how = below(random, 15);
        mark.number = small_or_wild(random, 4);
        mark.ts = below(random, 4) ? UINT32_MAX : small_or_wild(random, (int)input->len * 4 + 1000);
        mark.key = small_or_wild(random, 4);
        mark.value = small_or_wild(random, below(random, 2) ? 4 : 4000);
        g_string_append_len(input, (char *)&mark, sizeof(mark));
    }
}

const struct target marks_target = {"marks", run, .grow = grow};
