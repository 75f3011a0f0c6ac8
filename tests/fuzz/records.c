// The kernel side's records. Their sizes and kinds are sound, but any may have been lost, and a
// process chooses their order, their text, its stacks, the arguments of probes, and its counters.
//
// An input is a list of struct step. It is also the process's memory, and any file that it maps.
#include <string.h>

#include "bpf/header_records.h"
#include "bpf/lock_records.h"
#include "collector/runtimes/node/program.h"
#include "collector/syscalls.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/target.h"

enum { LOSS = RECORD_NUDGE + 1, LOOK, COUNT_LOCK, KINDS };
enum { KEYS = THREADS + 3, WORDS = 4, LONGEST_TEXT = 120 };

struct step {
    uint8_t kind, flags, thread, other;
    uint8_t choice, stack;
    uint16_t text_at; // in the input, for what a record holds besides these words
    uint64_t words[WORDS];
};

union any_record {
    struct record head;
    struct thread_record thread;
    struct exec_record exec;
    struct switch_record switched;
    struct snapshot_record snapshot;
    struct wake_record wake;
    struct file_record file;
    struct mapping_record mapping;
    struct transfer_record transfer;
    struct futex_record futex;
    struct probe_record probe;
    struct header_record header;
    struct {
        struct stack_record record;
        char page[STACK_PAGE];
    } stack;
};

struct scene {
    const char *input;
    size_t size;
    struct step step;
};

// As much as the input has.
static void fill(const struct scene *scene, void *to, size_t size)
{
    size_t at = scene->step.text_at % scene->size;
    memcpy(to, scene->input + at, MIN(size, scene->size - at));
}

// No thread forks itself, or gives way to itself.
static uint64_t other_thread(const struct step *step, const struct record *head)
{
    return step->other % KEYS == head->thread ? 0 : step->other % KEYS;
}

static void describe_thread(const struct scene *scene, struct thread_record *record)
{
    const struct step *step = &scene->step;
    uint32_t key = record->head.thread, main = step->choice % 2 ? key : 1;
    *record = (struct thread_record){record->head,         other_thread(step, &record->head),
                                     1 + step->choice % 4, FIRST_PID + main - 1,
                                     FIRST_PID + key - 1,  .own_tid = key};
    fill(scene, record->name, sizeof(record->name));
}

static void describe_file(const struct scene *scene, struct file_record *record)
{
    const struct step *step = &scene->step;
    *record = (struct file_record){record->head,
                                   step->words[0],
                                   step->words[1],
                                   step->words[2],
                                   {step->words[3], scene->size, 1},
                                   .type = step->choice % (FILE_SOCKET + 1)};
    if (record->type >= FILE_UNIX) {
        fill(scene, &record->socket, sizeof(record->socket));
    } else {
        record->path = (struct reversed_path){step->other % LONGEST_TEXT + 1, step->flags % 2, ""};
        fill(scene, record->path.components, record->path.length - 1);
    }
}

static struct wait_reason reason_of(const struct step *step)
{
    struct wait_reason reason = {step->words[0], step->words[1], (int16_t)step->words[2],
                                 step->words[3]};
    // Few numbers are those of calls that can wait.
    for (int number = 0; step->choice && number < MAX_SYSCALLS; number++)
        if (syscall_numbered(number)->class == step->choice)
            reason.call = (int16_t)number;
    return reason;
}

static void set_registers(const struct step *step, __u64 *registers)
{
    registers[REGISTER_PC] = step->words[0];
    registers[REGISTER_SP] = step->words[1];
    registers[REGISTER_FP] = step->words[2];
}

static void describe_probe(const struct scene *scene, union any_record *record)
{
    const struct step *step = &scene->step;
    struct runtime_record *runtime = &record->probe.runtime;
    bool of_header = step->flags % 2;
    memcpy(record->probe.arguments, step->words, sizeof(step->words));
    if (of_header)
        fill(scene, record->header.name, sizeof(record->header.name));
    runtime->adapter = of_header ? ADAPTER_HEADER : ADAPTER_NODE;
    runtime->cookie = step->choice % (of_header ? HEADER_PROBE_COUNT : PROBE_ON_MESSAGE + 2);
    runtime->size = of_header ? sizeof(record->header) : sizeof(record->probe);
    // Node's probes count once its module has spoken.
    if (!of_header && runtime->cookie > PROBE_ON_MESSAGE)
        runtime->cookie = COOKIE_MARKS;
    // Any process can register a buffer of marks under any adapter's number.
    if (step->flags % 8 == 7) {
        runtime->adapter = step->other % (ADAPTER_LIMIT + 1);
        runtime->cookie = COOKIE_MARKS - step->choice % (COOKIE_MARKS - COOKIE_WRITES + 1);
        runtime->size = sizeof(*runtime) + step->words[3] % sizeof(record->header.name);
    }
}

static void describe(const struct scene *scene, union any_record *record)
{
    const struct step *step = &scene->step;
    const uint64_t *words = step->words;
    switch (record->head.type) {
    case RECORD_EXEC:
        record->exec.executable = words[0];
        record->exec.argument_bytes = step->other;
        fill(scene, record->exec.auxv, sizeof(record->exec.auxv));
        fill(scene, record->exec.arguments, step->other);
        // fall through
    case RECORD_THREAD:
    case RECORD_FORK:
    case RECORD_RENAME:
        describe_thread(scene, &record->thread);
        break;
    case RECORD_SWITCH:
        record->switched.next = other_thread(step, &record->head);
        record->switched.reason = reason_of(step);
        break;
    case RECORD_SNAPSHOT:
        record->snapshot.reason = reason_of(step);
        set_registers(step, record->snapshot.registers);
        break;
    case RECORD_WAKE:
        record->wake =
            (struct wake_record){record->head, step->other % KEYS, words[0],
                                 words[1],     words[2],           step->choice % (WAKE_TIMER + 1),
                                 words[3]};
        break;
    case RECORD_FILE:
        describe_file(scene, &record->file);
        break;
    case RECORD_STACK_COPY:
    case RECORD_SAMPLE:
        record->stack.record = (struct stack_record){record->head, 1, words[3], .pages = 1};
        set_registers(step, record->stack.record.registers);
        fill(scene, record->stack.page, STACK_PAGE);
        break;
    case RECORD_RUNTIME:
        describe_probe(scene, record);
        break;
    case RECORD_FUTEX:
    case RECORD_PATH_ARGUMENT:
    case RECORD_KERNEL_STACK:
    case RECORD_COUNTERS:
        fill(scene, &record->head + 1, MAX_NAME_BYTES);
        break;
    case RECORD_MAPPING:
        record->mapping =
            (struct mapping_record){record->head, words[0], words[1], words[2], words[3]};
        break;
    default:
        record->transfer = (struct transfer_record){record->head, words[0], words[1], words[2]};
    }
}

// Counts near the limits are left out: they only make every run read 80 MB of zeros.
static void count_lock(struct counters *shared, const struct step *step)
{
    const uint64_t *words = step->words;
    shared->overflowed = step->flags % 2;
    shared->process_count = step->thread % KEYS;
    shared->processes[step->other % KEYS] = (struct counted_process){words[3], step->stack % KEYS};
    shared->counters[++shared->counter_count] = (struct counter){words[0],
                                                                 words[1],
                                                                 words[2],
                                                                 words[3],
                                                                 ~words[3],
                                                                 .process = step->choice,
                                                                 .is_rwlock = step->flags / 2 % 2};
}

static void take_step(struct machine *machine, const struct scene *scene)
{
    const struct step *step = &scene->step;
    union any_record record;
    memset(&record, 0, sizeof(record));
    record.head = (struct record){0,
                                  1 + step->thread % (KEYS - 1),
                                  step->kind % KINDS,
                                  step->flags,
                                  step->thread % 2,
                                  step->stack % 4 ? STACK_COPIED | step->stack % 4 : 0};
    if (record.head.type == LOSS) {
        uint64_t from = machine->now_ns + 1;
        machine->now_ns += 1 + step->choice;
        translate_loss(machine->translator, &(struct loss){step->words[0], from, machine->now_ns});
    } else if (record.head.type == LOOK) {
        translator_caught_up(machine->translator, machine->now_ns += 1000000000, true, false);
    } else if (record.head.type != COUNT_LOCK) {
        describe(scene, &record);
        machine_send(machine, &record.head);
    } else if (machine->counters) {
        count_lock(machine->counters, step);
    }
}

static void run(const char *input, size_t size)
{
    struct scene scene = {.input = input, .size = size};
    set_process_memory(input, size);
    struct machine *machine = machine_start(true);
    for (size_t at = 0; at + sizeof(scene.step) <= size; at += sizeof(scene.step)) {
        memcpy(&scene.step, input + at, sizeof(scene.step));
        take_step(machine, &scene);
    }
    machine_finish(machine);
}

static void grow(GString *input, GRand *random)
{
    static const uint8_t common[] = {RECORD_SWITCH, RECORD_SWITCH, RECORD_WAKE, RECORD_RUNTIME,
                                     RECORD_FILE};
    for (int count = 8; count--;) {
        struct step step = {.kind = below(random, 2) ? PICK(random, common) : below(random, KINDS)};
        step.flags = step.kind == RECORD_SWITCH && below(random, 4) ? below(random, SWITCH_DEAD)
                                                                    : below(random, 256);
        step.thread = below(random, below(random, 4) ? THREADS : KEYS);
        step.other = below(random, below(random, 4) ? KEYS : 256);
        step.choice = below(random, below(random, 2) ? 4 : CALL_EXIT_GROUP + 1);
        step.stack = below(random, 4);
        step.text_at = below(random, (int)input->len + 1);
        for (int i = 0; i < WORDS; i++)
            step.words[i] = below(random, 5) ? small_or_wild(random, below(random, 4) ? 4 : 4096)
                                             : (uint64_t)PROGRAM_AT + below(random, 3000);
        g_string_append_len(input, (char *)&step, sizeof(step));
    }
}

const struct target records_target = {"records", run, .grow = grow};
