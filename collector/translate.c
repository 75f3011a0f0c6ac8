#include "collector/translate.h"

#include <string.h>
#include <unistd.h>

#include "bpf/counter_records.h"
#include "collector/locks/counts.h"
#include "collector/locks/kernel.h"
#include "collector/threads.h"
#include "store/trace.h"

int64_t trace_time(const struct translator *translator, uint64_t ns)
{
    return translator->start_ns && ns > translator->start_ns ? (int64_t)(ns - translator->start_ns)
                                                             : 0;
}

void store_start_time(struct translator *translator)
{
    struct db *db = writer_db(translator->writer);
    int64_t wall = g_get_real_time() * 1000 - trace_time(translator, monotonic_ns());
    trace_set(db, "start_unix_ns", DB_INT(wall));
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    trace_set(db, "utc_offset_s", DB_INT(g_date_time_get_utc_offset(now) / G_USEC_PER_SEC));
    trace_set(db, "start_monotonic_ns", DB_INT(translator->start_ns));
}

struct translator *translator_new(struct writer *writer, struct broker *broker, struct host *host,
                                  struct probes *probes, int kernel_symbols, uint64_t start_ns)
{
    struct translator *translator = g_new(struct translator, 1);
    *translator = (struct translator){.writer = writer,
                                      .host = host,
                                      .files = files_new(writer),
                                      .locks = locks_new(probes),
                                      .overhead = overhead_new(),
                                      .start_ns = start_ns,
                                      .end_ns = UINT64_MAX,
                                      .launching = !start_ns,
                                      .threads = id_map_new(thread_free),
                                      .processes = id_map_new(process_release),
                                      .unreaped = id_map_new(NULL),
                                      .copies = id_map_new(NULL)};
    modules_init(&translator->modules, broker);
    translator->stacks =
        stacks_new(writer, &translator->modules, probes_memo(probes), kernel_symbols);
    host_start(host, writer, translator->files, broker, probes, &translator->start_ns);
    if (start_ns)
        store_start_time(translator);
    return translator;
}

void translator_free(struct translator *translator)
{
    if (!translator)
        return;
    g_hash_table_unref(translator->threads);
    g_hash_table_unref(translator->processes);
    g_hash_table_unref(translator->unreaped);
    g_hash_table_unref(translator->copies);
    stacks_free(translator->stacks);
    files_free(translator->files);
    locks_free(translator->locks);
    overhead_free(translator->overhead);
    modules_clear(&translator->modules);
    g_free(translator);
}

void translator_expect(struct translator *translator, int pid, const char *command)
{
    g_autofree char *found = g_find_program_in_path(command);
    g_autofree char *path = found ? realpath(found, NULL) : NULL;
    int file = path ? open_regular(path, true) : -1;
    if (file < 0)
        return;
    struct mapped_file expected = {.pid = pid, .path = path};
    if (identity_of(file, &expected.identity) && expected.identity.size)
        host_code_expected(translator->host, modules_open(&translator->modules, &expected));
    close(file);
}

size_t translator_live_threads(const struct translator *translator)
{
    return translator->live_threads;
}

bool translator_command_is_gone(const struct translator *translator)
{
    return !translator->launching && !translator->launched_threads;
}

uint64_t translator_reached(const struct translator *translator)
{
    return MAX(translator->reached_ns, translator->start_ns);
}

void translator_stop_at(struct translator *translator, uint64_t ns)
{
    translator->end_ns = ns;
    kernel_locks_stop(translator, ns);
}

void translator_count_locks(struct translator *translator, struct lock_counts *counts)
{
    translator->locks->counts = counts;
}

void translator_caught_up(struct translator *translator, uint64_t ns, bool look, bool at_end)
{
    kernel_locks_drain(translator, ns);
    if (look)
        locks_look(translator, ns, at_end);
}

void translator_store_overhead(struct translator *translator)
{
    overhead_store(translator->overhead, writer_db(translator->writer));
}

bool translator_finish(struct translator *translator, bool (*should_stop)(void *data), void *data)
{
    host_finish(translator->host);
    if (translator->locks->counts)
        lock_counts_store(translator->locks->counts, translator);
    stacks_name_listed(translator->stacks);
    kernel_locks_finish(translator);
    return stacks_add_lines(translator->stacks, should_stop, data);
}

struct event event_at(const struct translator *translator, const struct record *record,
                      enum event_kind kind, uint32_t actor)
{
    return (struct event){
        .ts = trace_time(translator, record->ts), .cpu = record->cpu, .kind = kind, .actor = actor};
}

uint32_t stack_of(struct translator *translator, const struct record *record)
{
    if (!(record->stack & STACK_COPIED))
        return record->stack;
    uint32_t stack = id_map_number(translator->copies, record->stack);
    id_map_remove(translator->copies, record->stack);
    return stack;
}

static void on_stack_record(struct translator *translator, const struct stack_record *record)
{
    struct thread *thread = traced_thread(translator, record->head.thread);
    // In the middle of an exec, the registers belong to a program that is gone.
    if (!thread || thread->process->space->image != record->image)
        return;
    uint64_t sp = record->registers[REGISTER_SP];
    struct stack_copy copy = {sp - sp % STACK_PAGE, record->pages * STACK_PAGE,
                              (const uint8_t *)(record + 1)};
    bool is_sample = record->head.type == RECORD_SAMPLE;
    uint32_t stack = stacks_unwind(translator->stacks, thread->process->space, record->registers,
                                   copy, is_sample ? 0 : record->memo_seed);
    if (!is_sample) {
        id_map_put_number(translator->copies, record->head.stack, stack);
        return;
    }
    struct event event = event_at(translator, &record->head, EVENT_SAMPLE, thread->actor);
    stack = thread->interpreted_stack ?: stack;
    thread->interpreted_stack = 0;
    event.stack = record->head.flags & SAMPLE_IN_KERNEL
                      ? stacks_add_kernel(translator->stacks, stack, NULL)
                      : stack;
    writer_event(translator->writer, &event);
}

static void on_transfer_record(struct translator *translator, const struct transfer_record *record,
                               enum event_kind kind)
{
    struct thread *thread = traced_thread(translator, record->head.thread);
    if (!thread && kind != EVENT_ARRIVE && kind != EVENT_HELD)
        return;
    uint8_t flags = record->head.flags;
    struct event event = event_at(translator, &record->head, kind, thread ? thread->actor : 0);
    event.value = record->position;
    event.bytes = record->bytes;
    event.flags = (flags & TRANSFER_EMPTY ? EVENT_EMPTY : 0) |
                  (flags & TRANSFER_OPENING ? EVENT_OPENING : 0) |
                  (flags & TRANSFER_CLOSING ? EVENT_CLOSING : 0) |
                  (flags & TRANSFER_UNKNOWN_LENGTH ? EVENT_UNKNOWN_LENGTH : 0);
    // A process's last thread only tidies up after the one that ended it.
    if (kind == EVENT_SEND && flags & TRANSFER_CLOSING && thread->process->ending_actor &&
        thread->process->ending_actor != thread->actor) {
        event.other = thread->process->ending_actor;
        event.flags |= EVENT_ON_BEHALF;
    }
    if ((flags & TRANSFER_BY_CHANNEL ? files_route_tcp : files_route)(translator->files,
                                                                      record->key, &event))
        writer_event(translator->writer, &event);
    if (kind == EVENT_SEND)
        thread->sending_to = event.resource;
}

static void on_counters_record(struct translator *translator, const struct counters_record *record)
{
    G_STATIC_ASSERT((int)COUNTER_SLOTS == (int)COUNTS_PER_EVENT);
    const struct thread *thread = traced_thread(translator, record->head.thread);
    if (!thread)
        return;
    if (record->head.flags && !translator->counters_failed)
        counters_disown(writer_db(translator->writer));
    translator->counters_failed |= record->head.flags;
    struct event event = event_at(translator, &record->head, EVENT_COUNTED, thread->actor);
    event.value = trace_time(translator, record->since_ns);
    event.counts[0] = MIN(record->counts[0], UINT32_MAX);
    event.bytes =
        MAX(g_bit_storage(record->counts[1] | record->counts[2] | record->counts[3]), 32) - 32;
    for (int slot = 1; slot < COUNTER_SLOTS && !record->head.flags; slot++)
        event.counts[slot] = record->counts[slot] >> event.bytes;
    writer_event(translator->writer, &event);
}

static void on_wait_detail(struct translator *translator, const struct record *record)
{
    struct thread *thread = traced_thread(translator, record->thread);
    if (thread && record->type == RECORD_KERNEL_STACK) {
        memcpy(thread->kernel_stack, ((const struct kernel_stack_record *)record)->addresses,
               sizeof(thread->kernel_stack));
    } else if (thread) {
        g_free(thread->path_argument);
        thread->path_argument =
            g_strndup(((const struct path_argument_record *)record)->path, MAX_NAME_BYTES);
    }
}

static void on_runtime_record(struct translator *translator, const struct runtime_record *record)
{
    const struct record *head = &record->head;
    struct thread *thread = traced_thread(translator, head->thread);
    uint32_t stack = stack_of(translator, head);
    if (!thread)
        return;
    int64_t events = writer_events(translator->writer);
    host_record(translator->host, thread->process->space,
                (struct moment){trace_time(translator, head->ts), thread->actor, stack, head->cpu},
                record);
    overhead_add_runtime(translator->overhead, record, writer_events(translator->writer) - events);
    thread->interpreted_stack = host_take_stack(translator->host);
}

void translate_record(const struct record *head, void *data)
{
    struct translator *translator = data;
    const void *record = head;
    if (head->ts > translator->end_ns)
        return;
    kernel_locks_drain(translator, head->ts - 1);
    translator->reached_ns = MAX(translator->reached_ns, head->ts);
    overhead_add_record(translator->overhead, head);
    switch ((enum record_type)head->type) {
    case RECORD_THREAD:
        on_thread_record(translator, record);
        break;
    case RECORD_FORK:
        on_fork_record(translator, record);
        break;
    case RECORD_EXEC:
        on_exec_record(translator, record);
        break;
    case RECORD_RENAME:
        on_rename_record(translator, record);
        break;
    case RECORD_EXIT_GROUP:
        on_exit_group_record(translator, record);
        break;
    case RECORD_EXIT:
        on_exit_record(translator, record);
        break;
    case RECORD_REAP:
        on_reap_record(translator, record);
        break;
    case RECORD_MAPPING:
        on_mapping_record(translator, record);
        break;
    case RECORD_SWITCH:
        on_switch_record(translator, record);
        break;
    case RECORD_SNAPSHOT:
        on_snapshot_record(translator, record);
        break;
    case RECORD_WAKE:
        on_wake_record(translator, record);
        break;
    case RECORD_POLLED:
        on_polled_record(translator, record);
        break;
    case RECORD_FILE:
        files_describe(translator->files, record);
        break;
    case RECORD_SEND:
        on_transfer_record(translator, record, EVENT_SEND);
        break;
    case RECORD_SENT:
        on_transfer_record(translator, record, EVENT_SENT);
        break;
    case RECORD_ARRIVE:
        on_transfer_record(translator, record, EVENT_ARRIVE);
        break;
    case RECORD_HELD:
        on_transfer_record(translator, record, EVENT_HELD);
        break;
    case RECORD_CONSUME:
        on_transfer_record(translator, record, EVENT_CONSUME);
        break;
    case RECORD_STACK_COPY:
    case RECORD_SAMPLE:
        on_stack_record(translator, record);
        break;
    case RECORD_RUNTIME:
        on_runtime_record(translator, record);
        break;
    case RECORD_FUTEX:
        on_futex_record(translator, record);
        break;
    case RECORD_COUNTERS:
        on_counters_record(translator, record);
        break;
    case RECORD_NUDGE:
        break;
    case RECORD_KERNEL_STACK:
    case RECORD_PATH_ARGUMENT:
        on_wait_detail(translator, record);
        break;
    }
}

void translate_loss(struct translator *translator, const struct loss *loss)
{
    if (loss->first_ns > translator->end_ns)
        return;
    writer_event(
        translator->writer,
        &(struct event){.kind = EVENT_GAP,
                        .ts = trace_time(translator, loss->first_ns),
                        .value = trace_time(translator, MIN(loss->last_ns, translator->end_ns)),
                        .bytes = MIN(loss->count, UINT32_MAX)});
}
