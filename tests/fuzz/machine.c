#include "tests/fuzz/machine.h"

#include <elf.h>
#include <string.h>
#include <sys/shm.h>

#include "collector/locks/counts.h"
#include "collector/runtimes/publish.h"
#include "tests/fuzz/specimen_file.h"
#include "tests/fuzz/target.h"
#include "tests/unit/elf_files.h"
#include "tests/unit/fixture.h"

static struct {
    const char *bytes;
    size_t size;
} memory;

void set_process_memory(const char *bytes, size_t size)
{
    memory.bytes = bytes;
    memory.size = size;
}

#define STAND_IN(type, name, ...) \
    typeof(name) __wrap_##name;   \
    type __wrap_##name(__VA_ARGS__)

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
STAND_IN(bool, host_read, struct host *host, struct traced_process *process, uint64_t address,
         void *bytes, size_t size)
{
    if (address > memory.size || size > memory.size - address)
        return false;
    if (size)
        memcpy(bytes, memory.bytes + address, size);
    return true;
}

STAND_IN(bool, host_attach, struct host *host, struct traced_process *process, const char *program,
         struct module *module, const struct probe_site *sites, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_assert(sites[i].cookie >> COOKIE_BITS == 0);
    return true;
}

STAND_IN(int, broker_open_mapped, struct broker *broker, const struct mapped_file *file)
{
    return file->identity.inode == PROGRAM_FILE
               ? file_holding(embedded_specimen_so, embedded_specimen_so_size)
               : file_holding(memory.bytes, memory.size);
}

// The kernel writes the list of mappings, and the process all the others.
STAND_IN(int, broker_open_process, struct broker *broker, int pid, enum process_file file)
{
    size_t size = file == PROCESS_COMMAND ? MIN(memory.size, 64) : memory.size;
    return file == PROCESS_MAPS ? -1 : file_holding(memory.bytes, size);
}

STAND_IN(char *, publish_file, const char *name, const char *contents, size_t size)
{
    return g_strdup("/nonexistent");
}

STAND_IN(uint64_t *, probes_memo, struct probes *probes)
{
    static uint64_t memo[MEMO_ENTRIES];
    return memo;
}

STAND_IN(const struct hold_start *, probes_hold, const struct probes *probes, uint32_t pid,
         uint64_t image)
{
    return NULL;
}

STAND_IN(struct contention_arrays, probes_contentions, struct probes *probes)
{
    return (struct contention_arrays){0};
}

STAND_IN(uint64_t, probes_held_ns, const struct probes *probes)
{
    return 0;
}

STAND_IN(bool, probes_use_multi_links, const struct probes *probes)
{
    return true;
}

STAND_IN(void, probes_release, struct probes *probes, uint64_t key)
{
}

static bool never(void *data)
{
    return false;
}

static void ignore(const char *message)
{
}
#pragma GCC diagnostic pop

// A writer that has failed still gives out numbers, and no longer needs its file.
static struct writer *failed_writer(void)
{
    static struct writer *writer;
    if (writer)
        return writer;
    g_autoptr(fixture_t) fixture = fixture_new();
    assert_true(writer_commit(fixture->writer, NULL));
    db_fail(writer_db(fixture->writer), "it is not needed");
    return writer = g_steal_pointer(&fixture->writer);
}

// A trace takes far longer than the rest of a run, so a search makes one for only some inputs.
static bool is_worth_a_trace(void)
{
    g_autoptr(GBytes) input = g_bytes_new_static(memory.bytes, memory.size);
    return !g_getenv("WHYWAIT_FUZZ") || g_bytes_hash(input) % 7 == 0;
}

static void count_locks(struct machine *machine)
{
    machine->counts = lock_counts_new(ignore);
    translator_count_locks(machine->translator, machine->counts);
    g_auto(GStrv) environment = lock_counts_prepare_launch(machine->counts, NULL);
    const char *segment = g_environ_getenv(environment, COUNTERS_VARIABLE);
    if (segment)
        machine->counters = shmat((int)g_ascii_strtoll(segment, NULL, 10), NULL, 0);
    g_assert((intptr_t)machine->counters != -1);
}

static void launch(struct machine *machine)
{
    struct file_record file = {{.type = RECORD_FILE},
                               PROGRAM_FILE,
                               .identity = {PROGRAM_FILE, embedded_specimen_so_size, 1},
                               .type = FILE_REGULAR,
                               .path = {sizeof("node"), true, "node"}};
    machine_send(machine, &file.head);
    struct thread_record thread = {{.thread = 1, .type = RECORD_EXEC},
                                   1,
                                   1,
                                   FIRST_PID,
                                   FIRST_PID,
                                   .own_tid = 1,
                                   .name = "node"};
    uint64_t entry = PROGRAM_AT + ((const Elf64_Ehdr *)embedded_specimen_so)->e_entry;
    struct exec_record exec = {thread, PROGRAM_FILE, .auxv = {AT_ENTRY, entry}};
    machine_send(machine, &exec.who.head);
    while (thread.own_tid < THREADS) {
        thread.head = (struct record){.thread = ++thread.own_tid,
                                      .type = RECORD_FORK,
                                      .flags = THREAD_TRACED | THREAD_SHARES_PROCESS};
        thread.tid++;
        machine_send(machine, &thread.head);
        struct switch_record run = {
            {.type = RECORD_SWITCH, .flags = SWITCH_NEXT_TRACED, .cpu = thread.own_tid},
            .next = thread.own_tid};
        machine_send(machine, &run.head);
    }
}

struct machine *machine_start(bool counts_locks)
{
    struct machine *machine = g_new(struct machine, 1);
    *machine = (struct machine){.fixture = is_worth_a_trace() ? fixture_new() : NULL,
                                .host = host_new(ignore),
                                .now_ns = 1};
    struct writer *writer = machine->fixture ? machine->fixture->writer : failed_writer();
    machine->translator = translator_new(writer, NULL, machine->host, NULL, -1, 0);
    if (counts_locks)
        count_locks(machine);
    launch(machine);
    return machine;
}

void machine_send(struct machine *machine, struct record *record)
{
    record->ts = machine->now_ns += 100;
    translate_record(record, machine->translator);
}

void machine_finish(struct machine *machine)
{
    translator_caught_up(machine->translator, machine->now_ns + 1, true, true);
    translator_stop_at(machine->translator, machine->now_ns + 1);
    translator_finish(machine->translator, never, NULL);
    host_free(machine->host);
    translator_free(machine->translator);
    lock_counts_free(machine->counts);
    if (machine->counters)
        shmdt(machine->counters);
    if (machine->fixture)
        fixture_finish(machine->fixture);
    fixture_free(machine->fixture);
    g_free(machine);
}

struct unrecorded *unrecorded_new(void)
{
    static const uint64_t start_ns;
    struct writer *writer = failed_writer();
    struct unrecorded *process = g_new(struct unrecorded, 1);
    process->host = host_new(ignore);
    process->files = files_new(writer);
    host_start(process->host, writer, process->files, NULL, NULL, &start_ns);
    task_sink_init(&process->sink, writer, &start_ns);
    process->tasks = tasks_new(&process->sink, FIRST_PID, "runtime");
    return process;
}

void unrecorded_free(struct unrecorded *process)
{
    tasks_free(process->tasks);
    task_sink_clear(&process->sink);
    host_free(process->host);
    files_free(process->files);
    g_free(process);
}
