// Finds whom a wait that goes on is for. Nothing is stopped for this: the reconstructor drops an
// answer if the wait turns out to have ended before it.
#include <string.h>
#include <unistd.h>

#include "collector/threads.h"

// Reading /proc/locks briefly holds up every file lock, so the looks grow rarer as a wait goes on.
enum { FIRST_LOOK_NS = 50000000, LONGEST_PAUSE_NS = 2000000000 };

struct look {
    struct translator *translator;
    int64_t now;
    GHashTable *memories; // pid -> a descriptor, plus 2
    GHashTable *blockers; // (waiting pid, inode) -> the pid that holds the lock; NULL until needed
};

void report_owner(struct translator *translator, const struct thread *thread, int64_t ts,
                  uint32_t owner, uint32_t flags)
{
    const struct lock_watch *watch = &thread->watch;
    bool holds_it_all = watch->kind == WATCH_FUTEX && thread->wait.cause == CAUSE_LOCK;
    if (owner)
        writer_event(
            translator->writer,
            &(struct event){.kind = EVENT_HELD_BY,
                            .ts = ts,
                            .value = watch->since,
                            .actor = thread->actor,
                            .other = owner,
                            .resource = holds_it_all ? thread->wait.resource : watch->named_end,
                            .flags = flags});
}

static void close_memory(void *descriptor)
{
    if (GPOINTER_TO_INT(descriptor) >= 2)
        close(GPOINTER_TO_INT(descriptor) - 2);
}

static int memory_of(struct look *look, uint32_t pid)
{
    if (!id_map_get(look->memories, pid))
        id_map_put_number(
            look->memories, pid,
            MAX(broker_open_process(look->translator->modules.broker, (int)pid, PROCESS_MEMORY),
                -1) +
                2);
    return (int)id_map_number(look->memories, pid) - 2;
}

// "1: FLOCK ADVISORY WRITE 123 08:01:456 0 EOF", and under it each waiter: "1: -> FLOCK ...".
static bool parse_file_lock(const char *line, uint32_t *pid, uint32_t *inode)
{
    static GRegex *pattern;
    pattern = pattern ?: g_regex_new(" (-?\\d+) \\w+:\\w+:(\\d+) ", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(pattern, line, 0, &match))
        return false;
    g_autofree char *pid_text = g_match_info_fetch(match, 1);
    g_autofree char *inode_text = g_match_info_fetch(match, 2);
    *pid = g_ascii_strtoll(pid_text, NULL, 10);
    *inode = g_ascii_strtoull(inode_text, NULL, 10);
    return true;
}

static GHashTable *read_blockers(void)
{
    GHashTable *blockers = id_map_new(NULL);
    g_autofree char *text = NULL;
    g_file_get_contents("/proc/locks", &text, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", 0);
    uint32_t holder = 0, pid, inode;
    for (char **line = lines; *line; line++) {
        if (!parse_file_lock(*line, &pid, &inode))
            continue;
        uint32_t earlier = id_map_number(blockers, id_pair(pid, inode));
        if (!strstr(*line, "->"))
            holder = pid;
        else // two threads that wait for different holders cannot be told apart
            id_map_put_number(blockers, id_pair(pid, inode),
                              earlier && earlier != holder ? UINT32_MAX : holder);
    }
    return blockers;
}

// 0 if it has ended, as the flock command does when it leaves its lock to a shell.
static uint32_t outside_process(struct translator *translator, uint32_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/comm", pid);
    g_autofree char *name = NULL;
    if (!g_file_get_contents(path, &name, NULL, NULL))
        return 0;
    if (!id_map_number(translator->locks->outside, pid))
        id_map_put_number(
            translator->locks->outside, pid,
            writer_actor(translator->writer, &(struct actor_description){.name = g_strchomp(name),
                                                                         .pid = pid,
                                                                         .tid = pid,
                                                                         .role = ROLE_OUTSIDER}));
    return id_map_number(translator->locks->outside, pid);
}

static void look_at_file(struct look *look, const struct thread *thread)
{
    struct translator *translator = look->translator;
    look->blockers = look->blockers ?: read_blockers();
    uint32_t pid = id_map_number(look->blockers, id_pair(thread->pid, thread->watch.object));
    const struct process *process = id_map_get(translator->processes, pid);
    report_owner(translator, thread, look->now,
                 process ? process->main_actor : outside_process(translator, pid),
                 process && process->threads == 1 ? 0 : EVENT_ANY);
}

static void look_at_join(struct look *look, struct thread *thread, uint32_t own_tid)
{
    const struct known_thread *known = known_thread(look->translator->locks, thread, own_tid);
    struct thread *joined = known ? traced_thread(look->translator, known->key) : NULL;
    if (!joined || joined->actor != known->actor)
        return;
    thread->watch.named_end = name_of_ended(look->translator, joined, joined->pid == thread->pid);
    report_owner(look->translator, thread, look->now, joined->actor, 0);
}

static void look_at(struct look *look, struct thread *thread)
{
    struct lock_watch *watch = &thread->watch;
    if (watch->kind == WATCH_FILE) {
        look_at_file(look, thread);
    } else if (watch->kind == WATCH_CHILD) {
        look_at_join(look, thread, watch->object);
    } else if (read_futex_view(memory_of(look, thread->pid), watch->object, &watch->view)) {
        uint32_t owner = futex_owner(look->translator, thread);
        if (owner && thread->wait.cause == CAUSE_JOIN)
            look_at_join(look, thread, watch->view.expected);
        else
            report_owner(look->translator, thread, look->now, owner, 0);
    }
}

void locks_look(struct translator *translator, uint64_t now_ns, bool at_end)
{
    g_autoptr(GHashTable) memories = id_map_new(close_memory);
    struct look look = {translator, trace_time(translator, now_ns), memories, NULL};
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, translator->threads);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct thread *thread = value;
        struct lock_watch *watch = &thread->watch;
        int64_t waited = look.now - watch->since;
        if (!thread->wait.cause || !watch->kind ||
            (!at_end && (waited < FIRST_LOOK_NS || look.now < watch->next_look)))
            continue;
        watch->next_look = look.now + MIN(waited, LONGEST_PAUSE_NS);
        look_at(&look, thread);
    }
    g_clear_pointer(&look.blockers, g_hash_table_unref);
}
