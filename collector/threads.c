// Threads and processes: their births, programs, names and ends.
#include "collector/threads.h"

#include <string.h>
#include <sys/wait.h>

#include "store/trace.h"

enum { SIGNAL_STATUS = 128 };
// File times come from a clock that may lag by a tick.
enum { FILE_CLOCK_LAG_NS = 20000000 };

struct thread *thread_of(struct translator *translator, uint64_t key)
{
    return key ? id_map_get(translator->threads, key) : NULL;
}

struct thread *traced_thread(struct translator *translator, uint64_t key)
{
    struct thread *thread = thread_of(translator, key);
    return thread && thread->process ? thread : NULL;
}

static void clear_process(void *process)
{
    address_space_release(((struct process *)process)->space);
    gil_clear(&((struct process *)process)->gil);
}

void process_release(void *process)
{
    g_rc_box_release_full(process, clear_process);
}

void thread_free(void *data)
{
    struct thread *thread = data;
    g_clear_pointer(&thread->process, process_release);
    g_free(thread->path_argument);
    g_free(thread);
}

void forget_thread(struct translator *translator, uint64_t key)
{
    const struct thread *thread = traced_thread(translator, key);
    if (thread) {
        translator->live_threads--;
        translator->launched_threads -= thread->process->launched;
    }
    id_map_remove(translator->threads, key);
}

static struct process *new_process(struct translator *translator,
                                   const struct thread_record *record, const struct process *parent)
{
    struct process *process = g_rc_box_new0(struct process);
    process->pid = record->pid;
    process->space =
        address_space_new(record->image, (int)record->pid, parent ? parent->space : NULL);
    id_map_put(translator->processes, record->pid, process);
    return process;
}

static void make_main(const struct thread *thread)
{
    struct process *process = thread->process;
    process->main_actor = thread->actor;
    process->main_has_exited = false;
    g_strlcpy(process->name, thread->name, sizeof(process->name));
}

static struct thread *new_thread(struct translator *translator, const struct thread_record *record,
                                 struct process *process, uint32_t parent)
{
    struct thread *thread = g_new0(struct thread, 1);
    uint8_t flags = record->head.flags;
    memcpy(thread->name, record->name, sizeof(record->name));
    thread->pid = record->pid;
    thread->tid = record->tid;
    thread->role = process                   ? ROLE_TRACED
                   : flags & THREAD_RECORDER ? ROLE_RECORDER
                   : flags & THREAD_KERNEL   ? ROLE_KERNEL
                                             : ROLE_OUTSIDER;
    thread->actor = writer_actor(translator->writer,
                                 &(struct actor_description){thread->name, NULL, thread->pid,
                                                             thread->tid, parent, thread->role});
    if (process) {
        thread->process = g_rc_box_acquire(process);
        process->threads++;
        if (thread->pid == thread->tid)
            make_main(thread);
        locks_note_thread(translator, thread, record, false);
        translator->live_threads++;
        translator->launched_threads += process->launched;
    }
    forget_thread(translator, record->head.thread);
    id_map_put(translator->threads, record->head.thread, thread);
    return thread;
}

// Arguments separated by NULs, as one would type them.
static char *command_line(const char *arguments, size_t size)
{
    GString *line = g_string_new(NULL);
    while (size && !arguments[size - 1] && (size < 2 || !arguments[size - 2]))
        size--; // programs that rewrite their title pad it
    for (size_t at = 0; at < size;) {
        g_autofree char *word = g_strndup(arguments + at, size - at);
        bool plain = *word && !word[strcspn(word, " \t\n'\"\\$&|;<>()*?`")];
        g_autofree char *quoted = plain ? NULL : g_shell_quote(word);
        g_string_append_printf(line, "%s%s", at ? " " : "", quoted ?: word);
        at += strlen(word) + 1;
    }
    return g_string_free(line, false);
}

// A thread is announced again when its exec or a mapping has been lost.
static void catch_up(struct translator *translator, struct thread *thread,
                     const struct thread_record *record)
{
    struct process *process = thread->process;
    if (process->space->image != record->image) {
        address_space_release(process->space);
        process->space = address_space_new(record->image, (int)process->pid, NULL);
    }
    address_space_read(process->space, &translator->modules);
    if (strncmp(thread->name, record->name, sizeof(record->name)) != 0)
        on_rename_record(translator, record);
}

void on_thread_record(struct translator *translator, const struct thread_record *record)
{
    if (!(record->head.flags & THREAD_TRACED)) {
        new_thread(translator, record, NULL, 0);
        return;
    }
    // An interrupt can announce the command between its adoption and its exec record.
    if (translator->launching)
        return;
    struct thread *thread = traced_thread(translator, record->head.thread);
    struct process *process = id_map_get(translator->processes, record->pid);
    if (thread && thread->pid == record->pid && thread->tid == record->tid) {
        catch_up(translator, thread, record);
    } else {
        if (!process || process->space->image != record->image) {
            process = new_process(translator, record, NULL);
            address_space_read(process->space, &translator->modules);
            host_process_began(translator->host, process->space, ORIGIN_ATTACH, 0, 0);
        }
        thread = new_thread(translator, record, process, 0);
    }
    g_autoptr(GString) arguments =
        thread->pid == thread->tid
            ? read_and_close(broker_open_process(translator->modules.broker, (int)thread->pid,
                                                 PROCESS_COMMAND))
            : NULL;
    if (arguments && arguments->len) {
        g_autofree char *command =
            command_line(arguments->str, MIN(arguments->len, MAX_ARGUMENT_BYTES));
        writer_command(translator->writer, thread->actor, command);
    }
}

static int64_t wall_time_of(const struct record *record)
{
    return g_get_real_time() * 1000 - (int64_t)(monotonic_ns() - record->ts);
}

void on_fork_record(struct translator *translator, const struct thread_record *record)
{
    struct thread *parent = traced_thread(translator, record->parent);
    uint32_t stack = stack_of(translator, &record->head);
    if (!parent) {
        on_thread_record(translator, record);
        return;
    }
    bool is_thread = record->head.flags & THREAD_SHARES_PROCESS;
    struct process *process =
        is_thread ? parent->process : new_process(translator, record, parent->process);
    if (!is_thread) {
        process->space->born_wall_ns = wall_time_of(&record->head) - FILE_CLOCK_LAG_NS;
        host_process_began(translator->host, process->space, ORIGIN_FORK, 0, 0);
    }
    struct thread *child = new_thread(translator, record, process, parent->actor);
    struct event event = event_at(translator, &record->head, EVENT_SPAWN, child->actor);
    event.other = parent->actor;
    event.stack = stack;
    event.flags = is_thread ? EVENT_JOINABLE : 0;
    writer_event(translator->writer, &event);
    parent->new_child = is_thread ? 0 : child->actor;
}

static struct module *module_of(struct translator *translator, uint64_t key,
                                struct mapped_file file)
{
    const struct open_file *opened = files_find(translator->files, key);
    if (!opened)
        return NULL;
    file.path = opened->name;
    file.identity = opened->identity;
    return modules_open(&translator->modules, &file);
}

static struct thread *adopt_at_exec(struct translator *translator, const struct exec_record *record,
                                    const char *command)
{
    const struct record *head = &record->who.head;
    struct db *db = writer_db(translator->writer);
    struct process *process = new_process(translator, &record->who, NULL);
    process->launched = translator->launching;
    struct thread *thread = new_thread(translator, &record->who, process, 0);
    if (translator->launching) {
        translator->launching = false;
        translator->start_ns = head->ts;
        trace_set(db, "launched_actor_id", DB_INT(thread->actor));
        trace_set(db, "command", DB_TEXT(command));
        store_start_time(translator);
    }
    struct event event = event_at(translator, head, EVENT_RUN, thread->actor);
    event.flags = EVENT_SNAPSHOT;
    writer_event(translator->writer, &event);
    return thread;
}

void on_exec_record(struct translator *translator, const struct exec_record *record)
{
    const struct record *head = &record->who.head;
    g_autofree char *command =
        command_line(record->arguments, MIN(record->argument_bytes, MAX_ARGUMENT_BYTES));
    struct thread *thread =
        traced_thread(translator, head->thread) ?: adopt_at_exec(translator, record, command);
    struct process *process = thread->process;
    thread->tid = record->who.tid;
    make_main(thread);
    process->ending_actor = 0;
    host_process_ended(translator->host, process->space, trace_time(translator, head->ts));
    address_space_release(process->space);
    process->space = address_space_new(record->who.image, (int)process->pid, NULL);
    process->space->born_wall_ns = wall_time_of(head) - FILE_CLOCK_LAG_NS;
    struct module *program =
        module_of(translator, record->executable, (struct mapped_file){.pid = (int)process->pid});
    address_space_exec(process->space, &translator->modules, program, record->auxv);
    locks_note_thread(translator, thread, &record->who, true);
    host_process_began(translator->host, process->space, ORIGIN_EXEC, record->executable, head->ts);
    writer_exec(translator->writer, trace_time(translator, head->ts), thread->actor, thread->tid,
                command);
}

void on_mapping_record(struct translator *translator, const struct mapping_record *record)
{
    const struct thread *thread = traced_thread(translator, record->head.thread);
    struct open_file *file = files_find(translator->files, record->file);
    if (!thread || !file)
        return;
    uint64_t pages = (record->length + STACK_PAGE - 1) / STACK_PAGE;
    struct mapping mapping = {.start = record->start, .end = record->start + pages * STACK_PAGE};
    if (!(record->head.flags & MAPPING_EXECUTABLE)) {
        mapping.resource = files_resource(translator->files, file, false);
        address_space_add_data(thread->process->space, mapping);
        return;
    }
    mapping.module = module_of(
        translator, record->file,
        (struct mapped_file){.pid = (int)thread->pid, .start = mapping.start, .end = mapping.end});
    mapping.bias = module_bias(mapping.module, mapping.start, record->offset);
    address_space_add_code(thread->process->space, mapping);
    host_code_mapped(translator->host, thread->process->space, &mapping);
}

void on_rename_record(struct translator *translator, const struct thread_record *record)
{
    struct thread *thread = traced_thread(translator, record->head.thread);
    if (!thread)
        return;
    memcpy(thread->name, record->name, sizeof(record->name));
    if (thread->actor == thread->process->main_actor)
        make_main(thread);
    writer_rename(translator->writer, trace_time(translator, record->head.ts), thread->actor,
                  thread->name);
}

static void set_ending_actor(struct translator *translator, struct process *process, uint32_t actor)
{
    if (process->ending_actor)
        return;
    process->ending_actor = actor;
    if (process->launched)
        trace_set(writer_db(translator->writer), "ending_actor_id", DB_INT(actor));
}

void on_exit_group_record(struct translator *translator, const struct record *record)
{
    const struct thread *thread = traced_thread(translator, record->thread);
    if (!thread)
        return;
    set_ending_actor(translator, thread->process, thread->actor);
    host_process_exits(
        translator->host, thread->process->space,
        (struct moment){trace_time(translator, record->ts), thread->actor, 0, record->cpu});
}

void on_exit_record(struct translator *translator, const struct transfer_record *record)
{
    const struct thread *thread = traced_thread(translator, record->head.thread);
    if (!thread)
        return;
    struct process *process = thread->process;
    int status = (int)record->bytes;
    // A fatal signal kills every thread at once; the main one stands for them.
    if (WIFSIGNALED(status) && !process->main_has_exited)
        set_ending_actor(translator, process, process->main_actor);
    bool is_main = thread->actor == process->main_actor;
    process->main_has_exited |= is_main;
    // A main thread that leaves early does not know yet how its process will end.
    if (process->main_actor && (is_main || process->threads == 1)) {
        writer_exit_status(translator->writer, process->main_actor,
                           WIFSIGNALED(status) ? SIGNAL_STATUS + WTERMSIG(status)
                                               : WEXITSTATUS(status));
    }
    if (--process->threads)
        return;
    set_ending_actor(translator, process, thread->actor);
    host_process_ended(translator->host, process->space, trace_time(translator, record->head.ts));
    id_map_put_number(translator->unreaped, id_pair(record->key, record->position),
                      process->ending_actor);
    if (id_map_get(translator->processes, process->pid) == process)
        id_map_remove(translator->processes, process->pid);
}

void on_reap_record(struct translator *translator, const struct transfer_record *record)
{
    const struct thread *thread = traced_thread(translator, record->head.thread);
    uint64_t key = thread ? id_pair(thread->pid, record->bytes) : 0;
    uint32_t child = id_map_number(translator->unreaped, key);
    if (!thread || !child)
        return;
    struct event event = event_at(translator, &record->head, EVENT_CONSUME, thread->actor);
    event.other = child;
    writer_event(translator->writer, &event);
    id_map_remove(translator->unreaped, key);
}
