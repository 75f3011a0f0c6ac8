// Reads locks' own words. The layouts are those of 64-bit glibc, Rust's std and parking_lot.
#include <linux/futex.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/locks/counts.h"
#include "collector/locks/kernel.h"
#include "collector/syscalls.h"
#include "collector/threads.h"

// Words of a pthread_mutex_t.
enum { MUTEX_STATE, MUTEX_DEPTH, MUTEX_OWNER, MUTEX_USERS, MUTEX_KIND, MUTEX_SPINS, MUTEX_LIST };
enum { MUTEX_CONTENDED = 2, MUTEX_KINDS = 0x3ff, MUTEX_RECURSIVE = 1 };
// Offsets in a pthread_rwlock_t, which is aligned to 8. It has three futexes.
enum { RWLOCK_PHASE = 8, RWLOCK_WRITERS = 12, RWLOCK_WRITER = 24, RWLOCK_LARGEST_PHASE = 3 };
enum { LOWEST_ADDRESS = 1 << 16, ADDRESS_BITS = 56, LARGEST_TID = 1 << 22 };

struct locks *locks_new(struct probes *probes)
{
    struct locks *locks = g_new(struct locks, 1);
    *locks = (struct locks){.threads = id_map_new(g_free),
                            .typed = id_map_new(NULL),
                            .outside = id_map_new(NULL),
                            .kernel = kernel_locks_new(probes)};
    return locks;
}

void locks_free(struct locks *locks)
{
    g_hash_table_unref(locks->threads);
    g_hash_table_unref(locks->typed);
    g_hash_table_unref(locks->outside);
    kernel_locks_free(locks->kernel);
    g_free(locks);
}

void locks_note_thread(struct translator *translator, struct thread *thread,
                       const struct thread_record *record, bool after_exec)
{
    struct known_thread known = {thread->actor, thread->pid, record->head.thread};
    thread->watch.namespace = record->namespace;
    thread->watch.own_tid = record->own_tid;
    id_map_put(translator->locks->threads, id_pair(record->namespace, record->own_tid),
               g_memdup2(&known, sizeof(known)));
    if (translator->locks->counts && thread->pid == thread->tid)
        lock_counts_note_process(translator->locks->counts, thread->process->space, record,
                                 after_exec);
}

const struct known_thread *known_thread(const struct locks *locks, const struct thread *asker,
                                        uint32_t own_tid)
{
    return id_map_get(locks->threads, id_pair(asker->watch.namespace, own_tid));
}

void on_futex_record(struct translator *translator, const struct futex_record *record)
{
    struct thread *thread = traced_thread(translator, record->head.thread);
    if (thread)
        thread->watch.view = record->view;
}

bool read_futex_view(int memory, uint64_t futex, struct futex_view *view)
{
    if (pread(memory, &view->parking_key, sizeof(view->parking_key),
              (off_t)(futex - PARKING_KEY_DISTANCE)) < 0)
        view->parking_key = 0;
    return pread(memory, view->words, sizeof(view->words), (off_t)futex) > 0;
}

void locks_view_futex(struct translator *translator, struct thread *thread, uint64_t futex)
{
    int memory = broker_open_process(translator->modules.broker, (int)thread->pid, PROCESS_MEMORY);
    struct futex_view *view = &thread->watch.view;
    *view = (struct futex_view){0};
    if (memory < 0)
        return;
    if (read_futex_view(memory, futex, view))
        view->expected = view->words[0];
    close(memory);
}

static bool is_sibling(struct translator *translator, const struct thread *thread, uint32_t tid)
{
    const struct known_thread *known = known_thread(translator->locks, thread, tid);
    if (known)
        return known->pid == thread->pid;
    // While attaching, it may not have been listed yet.
    g_autofree char *path = g_strdup_printf("/proc/%u/task/%u", thread->pid, tid);
    return tid > thread->tid && tid < LARGEST_TID && thread->watch.own_tid == thread->tid &&
           !translator->launched_threads && access(path, F_OK) == 0;
}

static bool is_held_mutex(const uint32_t *words)
{
    return words[MUTEX_OWNER] && words[MUTEX_OWNER] < LARGEST_TID && words[MUTEX_USERS] &&
           words[MUTEX_KIND] <= MUTEX_KINDS &&
           (!words[MUTEX_DEPTH] || words[MUTEX_KIND] & MUTEX_RECURSIVE);
}

// Without symbols, a futex's surroundings may still give it away.
static void recognise_by_layout(struct translator *translator, struct thread *thread,
                                const struct wait_reason *reason, struct event *event)
{
    struct lock_watch *watch = &thread->watch;
    const uint32_t *words = watch->view.words;
    uint32_t resource = id_map_number(thread->process->space->futexes, reason->object);
    bool as_mutex = watch->view.expected == MUTEX_CONTENDED &&
                    (reason->operation & FUTEX_CMD_MASK) == FUTEX_WAIT;
    if (as_mutex && (id_map_get(translator->locks->typed, resource) ||
                     (is_held_mutex(words) && !words[MUTEX_LIST] &&
                      is_sibling(translator, thread, words[MUTEX_OWNER])))) {
        event->cause = CAUSE_LOCK;
        watch->style = STYLE_PTHREAD_MUTEX;
    }
}

static uint64_t offset_in_rwlock(uint64_t futex, uint32_t expected)
{
    return futex % 8 ? RWLOCK_WRITERS : expected <= RWLOCK_LARGEST_PHASE ? RWLOCK_PHASE : 0;
}

uint64_t locks_identify_futex(struct translator *translator, struct thread *thread,
                              const struct wait_reason *reason, struct event *event)
{
    struct lock_watch *watch = &thread->watch;
    uint64_t futex = reason->object, key = watch->view.parking_key;
    watch->style = event->cause == CAUSE_LOCK ? stacks_lock_style(translator->stacks, event->stack)
                                              : STYLE_UNKNOWN;
    if (event->cause == CAUSE_FUTEX)
        recognise_by_layout(translator, thread, reason, event);
    bool has_key = key >= LOWEST_ADDRESS && key >> ADDRESS_BITS == 0;
    switch (watch->style) {
    case STYLE_PTHREAD_RWLOCK:
        return futex - offset_in_rwlock(futex, watch->view.expected);
    case STYLE_RUST_WRITER:
        return futex - sizeof(uint32_t);
    case STYLE_PARKING_MUTEX:
        return has_key ? key : futex;
    case STYLE_PARKING_RWLOCK: // a writer that waits for readers adds 1
        return has_key ? key & ~UINT64_C(1) : futex;
    default:
        return futex;
    }
}

static uint32_t owning_tid(const struct thread *thread)
{
    const struct lock_watch *watch = &thread->watch;
    const uint32_t *words = watch->view.words;
    if (thread->wait.cause == CAUSE_JOIN)
        return words[0] == watch->view.expected ? words[0] : 0;
    if ((watch->operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI)
        return words[0] & FUTEX_TID_MASK;
    if (watch->style == STYLE_PTHREAD_RWLOCK)
        return words[(RWLOCK_WRITER - offset_in_rwlock(watch->object, watch->view.expected)) /
                     sizeof(uint32_t)];
    // Only a holder that knows of waiters is sure to wake one, which says that it has let go.
    bool knows_of_waiters = words[MUTEX_STATE] == MUTEX_CONTENDED || words[0] & FUTEX_WAITERS;
    return watch->style == STYLE_PTHREAD_MUTEX && knows_of_waiters && is_held_mutex(words)
               ? words[MUTEX_OWNER]
               : 0;
}

uint32_t futex_owner(struct translator *translator, const struct thread *thread)
{
    uint32_t tid = owning_tid(thread);
    const struct known_thread *known = known_thread(translator->locks, thread, tid);
    return known && (thread->wait.cause == CAUSE_LOCK || known->pid == thread->pid) ? known->actor
                                                                                    : 0;
}

void describe_lock(struct translator *translator, uint32_t resource, const char *type,
                   const char *class)
{
    if (resource && g_hash_table_add(translator->locks->typed, GSIZE_TO_POINTER(resource)))
        db_run(writer_db(translator->writer),
               "INSERT INTO _lock_facts (resource_id, type, class) VALUES (?, ?, ?)",
               DB_INT(resource), DB_TEXT(type), DB_TEXT(class));
}

// Whoever gets one of these after sleeping makes a system call as it lets go. So a second sleep
// with no call in between means that another thread took the lock first.
static bool always_wakes(enum lock_style style)
{
    return style == STYLE_LIBC || style == STYLE_MALLOC || style == STYLE_RUST_MUTEX ||
           style == STYLE_PTHREAD_MUTEX;
}

static void note_futex_lock(struct translator *translator, struct thread *thread,
                            struct event *event)
{
    enum lock_style style = thread->watch.style;
    bool is_gil = event->resource == thread->process->gil.resource;
    describe_lock(translator, event->resource, is_gil ? "gil" : lock_style_type(style),
                  style == STYLE_MALLOC ? "malloc arena" : NULL);
    if (thread->watch.view.is_retry && (is_gil || always_wakes(style)))
        event->flags |= EVENT_RETRY;
}

void locks_note_wait(struct translator *translator, struct thread *thread,
                     const struct wait_reason *reason, struct event *event)
{
    struct lock_watch *watch = &thread->watch;
    enum call_class class = syscall_numbered(reason->call)->class;
    const struct open_file *file =
        class == CALL_FILE ? files_find(translator->files, reason->object) : NULL;
    watch->kind = WATCH_NOTHING;
    watch->object = reason->object;
    watch->operation = reason->operation;
    watch->since = event->ts;
    watch->next_look = watch->named_end = 0;
    if (event->cause != CAUSE_LOCK && event->cause != CAUSE_JOIN)
        return;
    if (class == CALL_FUTEX) {
        watch->kind = WATCH_FUTEX;
        if (event->cause == CAUSE_LOCK)
            note_futex_lock(translator, thread, event);
    } else if (file) {
        watch->kind = WATCH_FILE;
        watch->object = file->identity.inode;
        describe_lock(translator, event->resource, "file", file->name);
    } else if (!(event->flags & EVENT_ANY)) {
        watch->kind = WATCH_CHILD;
        if (class == CALL_WAITID)
            watch->object = reason->object == P_PID ? reason->operation : 0;
    }
    // A program may be killed before anybody looks again.
    if (watch->kind == WATCH_FUTEX)
        report_owner(translator, thread, event->ts + 1, futex_owner(translator, thread), 0);
}
