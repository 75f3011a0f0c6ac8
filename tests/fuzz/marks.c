// What a process can put in its buffer of marks, and in the frames and objects that those lead to.
//
// An input is a list of struct mark. The first one's `kind` chooses the runtime. The input is also
// the process's memory, at address 0. This file stands in for the host.
#include <string.h>

#include "causal/finish.h"
#include "collector/runtimes/marks.h"
#include "collector/runtimes/node/frames.h"
#include "collector/runtimes/task_table.h"
#include "store/trace.h"
#include "tests/fuzz/target.h"
#include "tests/unit/fixture.h"

extern const struct adapter asyncio_adapter, erlang_adapter, node_adapter;

// Kinds that stand for what the kernel side does.
enum { KINDS = 16, NEXT_THREAD = KINDS, LOOP_CALL, LIST_FRAMES, ALL_KINDS };
enum { THREADS = 3 };

struct host {
    const char *memory;
    size_t size;
    void *state;
};

bool host_read(struct host *host, struct traced_process *process G_GNUC_UNUSED, uint64_t address,
               void *bytes, size_t size)
{
    if (address > host->size || size > host->size - address)
        return false;
    if (size)
        memcpy(bytes, host->memory + address, size);
    return true;
}

void **host_state(struct host *host)
{
    return &host->state;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
void host_warn(struct host *host, const char *format, ...)
{
}
void host_show_stack(struct host *host, uint32_t stack)
{
}
void host_note_preemption(struct host *host)
{
}
void host_release_module(struct host *host, struct traced_process *process)
{
}

bool host_attach(struct host *host, struct traced_process *process, const char *program,
                 struct module *module, const struct probe_site *sites, size_t count)
{
    g_assert_not_reached();
}

const char *host_publish(struct host *host, const char *name, const char *contents, size_t size)
{
    g_assert_not_reached();
}

char *const *host_command(struct host *host)
{
    g_assert_not_reached();
}
#pragma GCC diagnostic pop

static void read_v8_frames(struct host *host, struct traced_process *process, struct mark mark)
{
    struct node_program program = {0};
    for (int i = 0; i < V8_CONSTANT_COUNT; i++)
        program.constants[i] = sizeof(mark) + i * sizeof(int);
    struct js_frames *frames = js_frames_new(host, process, &program, 0);
    if (frames)
        js_frames_stack(frames, &(struct listed_frame){mark.key, mark.value, mark.ts}, 1);
    js_frames_free(frames);
}

static void feed(const struct adapter *adapter, struct host *host, struct traced_process *process,
                 void **state)
{
    struct moment at = {.thread = 1};
    for (size_t offset = 0; offset + sizeof(struct mark) <= host->size;
         offset += sizeof(struct mark)) {
        struct {
            struct runtime_record head;
            union {
                struct mark mark;
                struct listed_frame frame;
            };
        } record = {{.cookie = COOKIE_MARKS, .size = sizeof(record)}, {{0}}};
        memcpy(&record.mark, host->memory + offset, sizeof(record.mark));
        struct mark mark = record.mark;
        at.ts += 100;
        if (mark.kind == NEXT_THREAD) {
            at.thread = at.thread % THREADS + 1;
        } else if (mark.kind == LOOP_CALL) {
            static const uint32_t calls[] = {COOKIE_READS, COOKIE_WRITES, COOKIE_POLLS};
            record.head.cookie = calls[mark.how % G_N_ELEMENTS(calls)];
        } else if (mark.kind == LIST_FRAMES) {
            record.head.cookie = COOKIE_FRAMES;
            record.frame = (struct listed_frame){mark.key, mark.value, mark.ts};
            read_v8_frames(host, process, mark);
        }
        adapter->record(host, process, state, at, &record.head, record.head.size);
    }
    if (*state && adapter->process_ending)
        adapter->process_ending(*state);
    tasks_end_all(process->tasks, at.ts + 1);
}

// Whatever one process says, the capture of all the others must not be lost.
static void run(const char *input, size_t size)
{
    static const struct adapter *const adapters[] = {&asyncio_adapter, &node_adapter,
                                                     &erlang_adapter};
    if (!size)
        return;
    const struct adapter *adapter = adapters[(uint8_t)*input % G_N_ELEMENTS(adapters)];
    g_autoptr(fixture_t) fixture = fixture_new();
    for (uint32_t id = 1; id <= THREADS; id++) {
        writer_actor(fixture->writer, &(struct actor_description){"thread", .pid = 1, .tid = id});
        writer_event(fixture->writer, &(struct event){.kind = EVENT_RUN, .actor = id, .cpu = id});
    }
    trace_set(writer_db(fixture->writer), "launched_actor_id", DB_INT(1));
    struct task_sink sink;
    task_sink_init(&sink, fixture->writer, &(uint64_t){0});
    struct traced_process process = {.pid = 1, .tasks = tasks_new(&sink, 1, adapter->name)};
    struct host host = {input, size, NULL};
    struct module *program = module_new("/bin/node", -1);
    void *state = NULL;
    adapter->code_mapped(&host, &process, &state, program, 0);
    feed(adapter, &host, &process, &state);
    if (state)
        adapter->free_state(&host, state);
    if (adapter->finish)
        adapter->finish(&host);
    module_free(program);
    tasks_free(process.tasks);
    task_sink_clear(&sink);
    fixture_finish(fixture);
}

static uint64_t small_or_wild(GRand *random, int limit)
{
    return below(random, 20) ? (uint64_t)below(random, limit) : UINT64_MAX << below(random, 64);
}

static void grow(GString *input, GRand *random)
{
    for (int count = 8; count--;) {
        struct mark mark = {0};
        mark.kind = below(random, ALL_KINDS);
        mark.how = below(random, 15);
        mark.number = small_or_wild(random, 4);
        mark.ts = below(random, 4) ? UINT32_MAX : small_or_wild(random, (int)input->len * 4 + 1);
        mark.key = small_or_wild(random, mark.kind == LIST_FRAMES ? 512 : 4);
        mark.value = small_or_wild(random, below(random, 2) ? 4 : 4000);
        g_string_append_len(input, (char *)&mark, sizeof(mark));
    }
}

const struct target marks_target = {"marks", run, .grow = grow};
