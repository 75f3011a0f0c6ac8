#include "collector/scope.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { PF_KTHREAD = 0x200000, STAT_FLAGS_FIELD = 6 };

// A tid stands for its process.
static bool find_process(int pid, __u32 *process, GError **error)
{
    g_autofree char *status_path = g_strdup_printf("/proc/%d/status", pid);
    g_autofree char *stat_path = g_strdup_printf("/proc/%d/stat", pid);
    g_autofree char *status = NULL, *stat = NULL;
    if (!g_file_get_contents(status_path, &status, NULL, NULL) || !strstr(status, "\nTgid:") ||
        !g_file_get_contents(stat_path, &stat, NULL, NULL) || !strrchr(stat, ')'))
        return fail(error, "there is no process %d", pid);
    *process = strtoul(strstr(status, "\nTgid:") + strlen("\nTgid:"), NULL, 10);
    g_auto(GStrv) fields = g_strsplit(strrchr(stat, ')') + strlen(") "), " ", 0);
    if (g_strv_length(fields) > STAT_FLAGS_FIELD &&
        strtoul(fields[STAT_FLAGS_FIELD], NULL, 10) & PF_KTHREAD)
        return fail(error, "%d is a kernel thread, which whywait does not trace", pid);
    if (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"))
        return fail(error, "process %d has already ended", pid);
    return *process != (__u32)getpid() || fail(error, "whywait does not trace itself");
}

// Takes a folder, or a path as /proc/PID/cgroup shows it.
static bool find_cgroup(const char *name, __u64 *id, GError **error)
{
    static const char *const roots[] = {"", "/sys/fs/cgroup", "/sys/fs/cgroup/unified"};
    bool is_version_1 = false;
    if (g_str_has_prefix(name, "0::"))
        name += strlen("0::");
    for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
        g_autofree char *path = g_build_filename(roots[i], name, NULL);
        struct statfs filesystem;
        struct stat folder;
        if (statfs(path, &filesystem) < 0 || stat(path, &folder) < 0 || !S_ISDIR(folder.st_mode))
            continue;
        *id = folder.st_ino;
        if (filesystem.f_type == CGROUP2_SUPER_MAGIC)
            return true;
        is_version_1 |= filesystem.f_type == CGROUP_SUPER_MAGIC;
    }
    if (is_version_1)
        return fail(error,
                    "%s is a version 1 cgroup; give the path on the `0::` line of /proc/PID/cgroup",
                    name);
    return fail(error, "there is no cgroup %s", name);
}

static bool is_target(const GArray *targets, __u32 pid)
{
    for (size_t i = 0; i < targets->len; i++)
        if (g_array_index(targets, __u32, i) == pid)
            return true;
    return false;
}

static void add_children(GArray *targets, __u32 parent)
{
    g_autofree char *folder = g_strdup_printf("/proc/%u/task", parent);
    g_autoptr(GDir) threads = g_dir_open(folder, 0, NULL);
    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        g_autofree char *path = g_build_filename(folder, thread, "children", NULL), *text = NULL;
        if (!g_file_get_contents(path, &text, NULL, NULL))
            continue;
        char *next = text;
        for (long pid; (pid = strtol(next, &next, 10)) > 0;) {
            __u32 child = 0;
            if (find_process((int)pid, &child, NULL) && !is_target(targets, child))
                g_array_append_val(targets, child);
        }
    }
}

// A server's work is done by the children of the process that people know it by.
static bool choose_processes(const struct recording_options *options, struct settings *settings,
                             GError **error)
{
    g_autoptr(GArray) targets = g_array_new(false, false, sizeof(__u32));
    for (size_t i = 0; i < options->pids->len; i++) {
        __u32 process = 0;
        if (!find_process(g_array_index(options->pids, int, i), &process, error))
            return false;
        if (!is_target(targets, process))
            g_array_append_val(targets, process);
    }
    size_t named = targets->len;
    for (size_t i = 0; i < targets->len && targets->len <= MAX_TARGETS; i++)
        add_children(targets, g_array_index(targets, __u32, i));
    if (targets->len > MAX_TARGETS) {
        options->tell("there are too many child processes to attach to, so only new ones are "
                      "followed; use --cgroup or -a for them all");
        g_array_set_size(targets, named);
    }
    memcpy(settings->targets, targets->data, targets->len * sizeof(__u32));
    return true;
}

bool scope_settings(const struct recording_options *options, int launched_pid,
                    struct settings *settings, GError **error)
{
    settings->scope = options->command  ? SCOPE_LAUNCH
                      : options->pids   ? SCOPE_PIDS
                      : options->cgroup ? SCOPE_CGROUP
                                        : SCOPE_ALL;
    settings->targets[0] = launched_pid;
    if (options->pids && options->pids->len > MAX_TARGETS)
        return fail(error, "-p takes at most %d processes; use --cgroup or -a for more",
                    MAX_TARGETS);
    if (options->pids)
        return choose_processes(options, settings, error);
    return !options->cgroup || find_cgroup(options->cgroup, &settings->cgroup_id, error);
}

char *scope_text(const struct recording_options *options)
{
    if (options->cgroup)
        return g_strconcat("--cgroup ", options->cgroup, NULL);
    GString *text = g_string_new(options->command ? "launch" : options->pids ? "-p" : "-a");
    for (size_t i = 0; options->pids && i < options->pids->len; i++)
        g_string_append_printf(text, "%c%d", i ? ',' : ' ', g_array_index(options->pids, int, i));
    return g_string_free(text, false);
}
