// Says what each wait is on.
#include <inttypes.h>
#include <linux/futex.h>
#include <string.h>
#include <unistd.h>

#include "collector/syscalls.h"
#include "collector/threads.h"

static uint32_t call_id(struct translator *translator, int number)
{
    if (number < 0 || number >= MAX_SYSCALLS)
        return 0;
    if (!translator->calls[number]) {
        g_autofree char *numbered = g_strdup_printf("syscall %d", number);
        translator->calls[number] =
            writer_call(translator->writer, syscall_numbered(number)->name ?: numbered);
    }
    return translator->calls[number];
}

static void explain_futex(struct translator *translator, struct thread *thread,
                          const struct wait_reason *reason, struct event *event)
{
    struct address_space *space = thread->process->space;
    unsigned command = reason->operation & FUTEX_CMD_MASK;
    event->cause = command == FUTEX_LOCK_PI
                       ? CAUSE_LOCK
                       : stacks_futex_purpose(translator->stacks, event->stack);
    uint64_t address = locks_identify_futex(translator, thread, reason, event);
    event->resource = id_map_number(space->futexes, address);
    struct gil *gil = &thread->process->gil;
    if (!event->resource) {
        g_autofree char *name =
            address_space_variable_at(space, address) ?: g_strdup_printf("0x%" PRIx64, address);
        event->resource = gil_resource(gil, translator->writer, name)
                              ?: writer_resource(translator->writer, name);
        id_map_put_number(space->futexes, address, event->resource);
    }
    if (event->resource == gil->resource)
        event->cause = CAUSE_LOCK;
}

static bool is_named(const struct wait_reason *reason, const char *const *names)
{
    return g_strv_contains(names, syscall_numbered(reason->call)->name ?: "");
}

// Returns the file's type.
static enum file_type explain_file(struct translator *translator, const struct wait_reason *reason,
                                   struct event *event)
{
    static const char *const locking[] = {"flock", "fcntl", NULL};
    static const char *const syncing[] = {"fsync", "fdatasync", "syncfs", "sync_file_range", NULL};
    struct open_file *file = files_find(translator->files, reason->object);
    if (!file)
        return FILE_OTHER;
    bool writing = reason->flags & WAIT_WRITING;
    bool interruptible = !(reason->flags & WAIT_UNINTERRUPTIBLE);
    bool connecting = syscall_numbered(reason->call)->class == CALL_CONNECT;
    event->resource = files_resource(translator->files, file, writing || connecting);
    if (file->type != FILE_REGULAR && interruptible) {
        event->cause = file->cause;
        event->flags |= writing ? EVENT_FOR_ROOM : 0;
    } else if (interruptible && is_named(reason, locking)) {
        event->cause = CAUSE_LOCK;
    } else if (is_named(reason, syncing)) {
        event->cause = CAUSE_DISK;
    }
    return file->type;
}

static void explain_fault(struct translator *translator, const struct thread *thread,
                          const struct wait_reason *reason, struct event *event)
{
    const struct mapping *code = address_space_code_at(thread->process->space, reason->object);
    const struct mapping *data = address_space_data_at(thread->process->space, reason->object);
    event->cause = CAUSE_PAGE_FAULT;
    // Without I/O, the page may be in anonymous memory that has replaced a file's.
    if (reason->flags & WAIT_IO)
        event->resource = code   ? files_named(translator->files, code->module->path)
                          : data ? data->resource
                                 : 0;
}

static void explain_call(struct translator *translator, struct thread *thread,
                         const struct wait_reason *reason, struct event *event)
{
    static const enum cause causes[] = {
        [CALL_FUTEX_VECTOR] = CAUSE_FUTEX, [CALL_EPOLL] = CAUSE_POLL,
        [CALL_POLL] = CAUSE_POLL,          [CALL_SELECT] = CAUSE_POLL,
        [CALL_URING] = CAUSE_IO_URING,     [CALL_SLEEP] = CAUSE_TIMER,
        [CALL_WAIT4] = CAUSE_JOIN,         [CALL_WAITID] = CAUSE_JOIN,
        [CALL_SIGWAIT] = CAUSE_SIGNAL,     [CALL_EXIT_GROUP] = CAUSE_NONE,
    };
    enum call_class class = syscall_numbered(reason->call)->class;
    if (class == CALL_FUTEX)
        explain_futex(translator, thread, reason, event);
    else if (causes[class])
        event->cause = causes[class];
    // wait4 takes a pid, or 0 and below for several; waitid takes P_ALL, which is 0.
    bool any_child = event->cause == CAUSE_JOIN && class != CALL_FUTEX && (int)reason->object <= 0;
    if (any_child || event->cause == CAUSE_POLL || event->cause == CAUSE_IO_URING ||
        event->cause == CAUSE_SIGNAL)
        event->flags |= EVENT_ANY;
}

static void explain_wait(struct translator *translator, struct thread *thread,
                         const struct wait_reason *reason, struct event *event)
{
    enum call_class class = syscall_numbered(reason->call)->class;
    enum file_type file_type = FILE_OTHER;
    g_autofree char *path = g_steal_pointer(&thread->path_argument);
    event->cause = CAUSE_KERNEL;
    event->call = call_id(translator, reason->call);
    event->flags |= reason->flags & WAIT_AGAIN ? EVENT_AGAIN : 0;
    if (reason->flags & WAIT_STOPPED) {
        event->cause = CAUSE_SIGNAL;
        event->resource = files_named(translator->files, "SIGCONT");
    } else if (reason->flags & WAIT_FAULT) {
        explain_fault(translator, thread, reason, event);
    } else if (class >= CALL_READ && class <= CALL_FILE) {
        file_type = explain_file(translator, reason, event);
    } else if (path && *path) {
        event->resource = files_named(translator->files, path);
        file_type = FILE_REGULAR;
    } else if (class == CALL_CLONE && thread->new_child) {
        event->cause = CAUSE_SPAWN;
    } else if (!(reason->flags & WAIT_UNINTERRUPTIBLE)) {
        explain_call(translator, thread, reason, event);
    }
    if (reason->flags & WAIT_IO && event->cause == CAUSE_KERNEL)
        event->cause = CAUSE_DISK;
    if (reason->call >= 0 && stacks_is_idle(translator->stacks, event->stack))
        event->flags |= EVENT_IDLE;
    event->stack = thread->interpreted_stack ?: event->stack;
    thread->interpreted_stack = 0;
    if (reason->flags & WAIT_KERNEL_STACK)
        event->stack = stacks_add_kernel(translator->stacks, event->stack, thread->kernel_stack);
    thread->poll_is_explained = false;
    thread->woken_through = 0;
    thread->wait = (struct wait){event->cause, event->flags, file_type,
                                 !(reason->flags & WAIT_UNINTERRUPTIBLE), event->resource};
    locks_note_wait(translator, thread, reason, event);
}

static uint32_t actor_of(const struct thread *thread)
{
    return thread ? thread->actor : 0;
}

// The thread that gives a CPU back to the capture need not have had it all the while.
static void note_unseen_turns(struct translator *translator, const struct switch_record *record,
                              uint32_t last)
{
    if (!translator->unseen_actor)
        translator->unseen_actor =
            writer_actor(translator->writer, &(struct actor_description){.name = "untraced threads",
                                                                         .role = ROLE_OUTSIDER});
    const struct unseen_turns *unseen = &record->unseen;
    const uint64_t since[] = {0, unseen->busy_since, unseen->last_switch};
    const uint32_t holders[] = {0, translator->unseen_actor, last};
    for (size_t i = 0; i < G_N_ELEMENTS(since); i++) {
        struct event event = event_at(translator, &record->head, EVENT_TURN, 0);
        event.value = trace_time(translator, since[i]);
        event.other = holders[i];
        writer_event(translator->writer, &event);
    }
}

void on_switch_record(struct translator *translator, const struct switch_record *record)
{
    const struct record *head = &record->head;
    struct thread *prev = thread_of(translator, head->thread);
    struct thread *next = thread_of(translator, record->next);
    uint32_t prev_actor = actor_of(prev), stack = stack_of(translator, head);
    if (head->flags & SWITCH_PREV_TRACED && prev && prev->process) {
        struct event event = event_at(
            translator, head, head->flags & SWITCH_DEAD ? EVENT_EXIT : EVENT_SUSPEND, prev_actor);
        event.other = actor_of(next);
        event.stack = stack;
        if (head->flags & SWITCH_BLOCKED)
            explain_wait(translator, prev, &record->reason, &event);
        else if (!(head->flags & SWITCH_DEAD))
            event.cause = CAUSE_CPU;
        event.flags |=
            event.cause == CAUSE_CPU && head->flags & SWITCH_THROTTLED ? EVENT_THROTTLED : 0;
        writer_event(translator->writer, &event);
        deliver_early_wakeup(translator, prev);
        if (head->flags & SWITCH_BLOCKED && event.cause != CAUSE_SPAWN)
            prev->new_child = 0;
        if (head->flags & SWITCH_DEAD)
            forget_thread(translator, head->thread);
    }
    if (head->flags & SWITCH_NEXT_TRACED && next && next->process) {
        struct event event = event_at(translator, head, EVENT_RUN, next->actor);
        event.other = prev_actor;
        event.flags = head->flags & SWITCH_NEXT_WAS_THROTTLED ? EVENT_THROTTLED : 0;
        if (!(head->flags & SWITCH_PREV_TRACED) && record->unseen.last_switch)
            note_unseen_turns(translator, record, prev_actor);
        deliver_early_wakeup(translator, next);
        if (next->wait.cause)
            next->resumed = *head;
        next->wait = (struct wait){0};
        writer_event(translator->writer, &event);
    }
}

// A thread that was asleep before the capture began has left its stack in its process's memory.
static uint32_t stack_of_sleeper(struct translator *translator, const struct thread *thread,
                                 const __u64 *registers)
{
    int memory = broker_open_process(translator->modules.broker, (int)thread->pid, PROCESS_MEMORY);
    if (memory < 0)
        return 0;
    const size_t most = (size_t)MAX_STACK_PAGES * STACK_PAGE;
    g_autofree uint8_t *bytes = g_malloc(most);
    ssize_t size = pread(memory, bytes, most, (off_t)registers[REGISTER_SP]);
    close(memory);
    return size <= 0 ? 0
                     : stacks_unwind(translator->stacks, thread->process->space, registers,
                                     (struct stack_copy){registers[REGISTER_SP], size, bytes}, 0);
}

void on_snapshot_record(struct translator *translator, const struct snapshot_record *record)
{
    struct thread *thread = traced_thread(translator, record->head.thread);
    if (!thread)
        return;
    struct event event =
        event_at(translator, &record->head,
                 record->head.flags & SWITCH_ON_CPU ? EVENT_RUN : EVENT_SUSPEND, thread->actor);
    event.flags = EVENT_SNAPSHOT;
    event.cause = CAUSE_CPU;
    if (record->head.flags & SWITCH_BLOCKED) {
        event.stack = stack_of_sleeper(translator, thread, record->registers);
        if (syscall_numbered(record->reason.call)->class == CALL_FUTEX)
            locks_view_futex(translator, thread, record->reason.object);
        explain_wait(translator, thread, &record->reason, &event);
    }
    writer_event(translator->writer, &event);
}
