// Says who caused each wakeup, and what it reveals about the wait that it ends.
#include <signal.h>
#include <string.h>

#include "collector/threads.h"

static void explain_ready_file(struct translator *translator, struct open_file *file, bool writable,
                               struct event *event)
{
    // Storage is always ready, so a regular file that can be awaited is the kernel's own.
    event->cause = file->type == FILE_REGULAR ? CAUSE_EVENT : file->cause;
    event->resource = files_resource(translator->files, file, writable);
    event->flags |= writable ? EVENT_FOR_ROOM : 0;
}

static bool waits_for_a_holder(const struct wait *wait)
{
    return wait->flags & EVENT_FOR_ROOM || wait->cause == CAUSE_LOCK || wait->cause == CAUSE_FUTEX;
}

static void explain_signal(struct translator *translator, const struct wait *wait, int signal,
                           struct event *event)
{
    // The sender of a signal held nothing that the thread wanted.
    if (waits_for_a_holder(wait))
        event->other = 0;
    if (wait->cause != CAUSE_SIGNAL &&
        (signal == SIGKILL || (wait->cause != CAUSE_TIMER && wait->cause != CAUSE_POLL))) {
        event->flags |= wait->cause == CAUSE_JOIN && signal == SIGCHLD ? 0 : EVENT_INTERRUPTED;
        return;
    }
    const char *abbreviation = sigabbrev_np(signal);
    g_autofree char *name = abbreviation ? g_strconcat("SIG", abbreviation, NULL)
                                         : g_strdup_printf("signal %d", signal);
    event->cause = CAUSE_SIGNAL;
    event->resource = files_named(translator->files, name);
}

static void explain_exit(const struct wait *wait, const struct wakeup *wakeup, struct event *event)
{
    enum cause cause = event->cause ?: wait->cause;
    int signal = wakeup->record.signal;
    if ((cause == CAUSE_JOIN && !(event->flags & EVENT_INTERRUPTED)) ||
        (cause == CAUSE_SIGNAL && signal == SIGCHLD) ||
        (cause == CAUSE_FUTEX && wakeup->by_sibling && !signal)) {
        event->cause = CAUSE_JOIN;
        event->resource = wakeup->ended;
    }
    // A process's last thread only tidies up after the one that ended it.
    if (!wakeup->by_sibling && wakeup->ender && event->other && wakeup->ender != event->other) {
        event->other = wakeup->ender;
        event->flags |= EVENT_ON_BEHALF;
    }
}

// A thread that uses a TCP socket also delivers whatever other packets have queued up. It is the
// cause only if it is at the other end of the very channel that was awaited.
static void check_tcp_waker(const struct wait *wait, const struct wakeup *wakeup,
                            struct event *event)
{
    const struct wake_record *record = &wakeup->record;
    bool for_room = (event->flags | wait->flags) & EVENT_FOR_ROOM;
    uint32_t awaited = event->resource ?: wait->resource;
    // What a poll awaited is not known yet. The reconstructor matches its sender by position.
    bool matches =
        wakeup->channel && (awaited ? wakeup->channel == awaited : wait->cause == CAUSE_POLL);
    bool reading = record->head.flags & WAKER_READING;
    if (matches && for_room == reading && record->context == WAKE_SOFTIRQ) {
        event->flags |= for_room ? EVENT_FOR_ROOM : 0;
        return;
    }
    event->other = event->stack = 0;
    event->flags &= ~EVENT_BY_SEND;
}

static void deliver(struct translator *translator, struct thread *woken,
                    const struct wakeup *wakeup)
{
    const struct wait *wait = &woken->wait;
    const struct wake_record *record = &wakeup->record;
    struct event event = wakeup->event;
    uint8_t flags = record->head.flags;
    struct open_file *ready = files_find(translator->files, record->file);
    bool in_transfer = flags & (WAKER_SENDING | WAKER_READING);
    bool by_reader = flags & WAKER_READING &&
                     (!record->waker_channel ||
                      (ready && wakeup->channel == files_resource(translator->files, ready, true)));
    if (ready && wait->cause == CAUSE_IO_URING)
        event.resource = files_resource(translator->files, ready, false);
    else if (ready)
        explain_ready_file(translator, ready, flags & WOKEN_WRITABLE || by_reader, &event);
    else if (record->signal && !in_transfer && wait->is_interruptible)
        explain_signal(translator, wait, record->signal, &event);

    if ((record->waker_channel && record->context == WAKE_SOFTIRQ) ||
        (in_transfer && (ready ? ready->type : wait->file_type) == FILE_TCP))
        check_tcp_waker(wait, wakeup, &event);
    woken->woken_through = wakeup->channel;
    if (wakeup->ended)
        explain_exit(wait, wakeup, &event);
    if (wait->cause == CAUSE_SPAWN && event.other != woken->new_child)
        event.cause = CAUSE_KERNEL;
    if (wait->cause == CAUSE_KERNEL && wait->file_type == FILE_REGULAR &&
        event.context != CONTEXT_THREAD)
        event.cause = CAUSE_DISK;
    if (wait->resource && woken->process && wait->resource == woken->process->gil.resource)
        gil_wake(&woken->process->gil, translator->writer, &event);
    else
        writer_event(translator->writer, &event);
}

void deliver_early_wakeup(struct translator *translator, struct thread *thread)
{
    if (thread->early_wakeup.event.actor)
        deliver(translator, thread, &thread->early_wakeup);
    thread->early_wakeup.event.actor = 0;
}

uint32_t name_of_ended(struct translator *translator, struct thread *thread, bool to_sibling)
{
    uint32_t *resource = to_sibling ? &thread->thread_resource : &thread->process_resource;
    if (*resource)
        return *resource;
    const struct process *process = thread->process;
    g_autofree char *name =
        to_sibling ? g_strdup_printf("%s (tid %u)", thread->name, thread->tid)
                   : g_strdup_printf("%s (pid %u)",
                                     process && *process->name ? process->name : thread->name,
                                     thread->pid);
    return *resource = writer_resource(translator->writer, name);
}

void on_wake_record(struct translator *translator, const struct wake_record *record)
{
    static const enum context contexts[] = {[WAKE_THREAD] = CONTEXT_THREAD,
                                            [WAKE_KERNEL_THREAD] = CONTEXT_KERNEL_THREAD,
                                            [WAKE_SOFTIRQ] = CONTEXT_SOFTIRQ,
                                            [WAKE_INTERRUPT] = CONTEXT_INTERRUPT,
                                            [WAKE_TIMER] = CONTEXT_TIMER};
    const struct record *head = &record->head;
    struct thread *woken = traced_thread(translator, head->thread);
    struct thread *waker = thread_of(translator, record->waker);
    uint32_t stack = stack_of(translator, head);
    if (!woken)
        return;
    struct wakeup wakeup = {*record, event_at(translator, head, EVENT_WAKE, woken->actor),
                            .by_sibling = waker && waker->pid == woken->pid};
    struct event *event = &wakeup.event;
    event->stack = stack;
    event->context = contexts[record->context];
    event->other = waker && waker->role != ROLE_RECORDER ? waker->actor : 0;
    event->value = record->due_ns ? trace_time(translator, record->due_ns) : 0;
    event->flags = head->flags & WAKER_SENDING ? EVENT_BY_SEND : 0;
    event->flags |= (head->flags & WAKER_BROADCASTING ? EVENT_BROADCAST : 0) |
                    (head->flags & WOKEN_THROTTLED ? EVENT_THROTTLED : 0);
    if (record->waker_channel)
        wakeup.channel = files_channel_resource(translator->files, record->waker_channel);
    else if (waker && head->flags & WAKER_SENDING)
        wakeup.channel = waker->sending_to;
    if (waker && head->flags & WAKER_EXITING) {
        wakeup.ended = name_of_ended(translator, waker, wakeup.by_sibling);
        wakeup.ender = waker->process ? waker->process->ending_actor : 0;
    }
    if (woken->wait.cause)
        deliver(translator, woken, &wakeup);
    else
        woken->early_wakeup = wakeup;
}

void on_polled_record(struct translator *translator, const struct transfer_record *record)
{
    struct thread *thread = traced_thread(translator, record->head.thread);
    struct open_file *file = files_find(translator->files, record->key);
    if (!thread || !file || thread->poll_is_explained)
        return;
    // Dated to the end of the wait, since the thread may have been preempted before it returned.
    struct event event = event_at(translator, &thread->resumed, EVENT_POLLED, thread->actor);
    explain_ready_file(translator, file, record->head.flags & TRANSFER_WRITABLE, &event);
    if (record->head.flags & TRANSFER_ALSO_READY && event.resource != thread->woken_through)
        return;
    thread->poll_is_explained = true;
    writer_event(translator->writer, &event);
}
