#include "collector/requirements.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "collector/module.h"
#include "collector/privileges.h"
#include "collector/probes.h"
#include "collector/uprobe_link.h"

static G_GNUC_PRINTF(5, 6) void add(GArray *checks, const char *topic, enum verdict verdict,
                                    const char *remedy, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct check check = {topic, verdict, g_strdup_vprintf(format, arguments),
                          verdict == VERDICT_OK ? NULL : g_strdup(remedy)};
    va_end(arguments);
    g_array_append_val(checks, check);
}

static void clear_check(void *data)
{
    struct check *check = data;
    g_free(check->finding);
    g_free(check->remedy);
}

static GArray *check_basics(void)
{
    GArray *checks = g_array_new(false, false, sizeof(struct check));
    g_array_set_clear_func(checks, clear_check);
    struct utsname system;
    uname(&system);
    bool recent = strverscmp(system.release, "5.15") >= 0;
    add(checks, "kernel", recent ? VERDICT_OK : VERDICT_MISSING, "upgrade to Linux 5.15 or later",
        recent ? "Linux %s on %s" : "Linux %s on %s is too old", system.release, system.machine);

    bool has_types = access(KERNEL_TYPES, R_OK) == 0;
    add(checks, "BTF", has_types ? VERDICT_OK : VERDICT_MISSING,
        "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as Debian's and Ubuntu's "
        "are",
        has_types ? "%s is there" : "the kernel's BTF type information, %s, is missing",
        KERNEL_TYPES);

    bool allowed =
        has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
    add(checks, "privileges", allowed ? VERDICT_OK : VERDICT_MISSING,
        geteuid()
            ? "run it with sudo"
            : "root lacks them here: start the container with --privileged, or record outside it",
        "%s",
        allowed ? "this process may load BPF programs"
                : "recording needs root privileges (CAP_BPF and CAP_PERFMON)");
    return checks;
}

static const struct check *first_missing(const GArray *checks)
{
    for (size_t i = 0; i < checks->len; i++)
        if (g_array_index(checks, struct check, i).verdict == VERDICT_MISSING)
            return &g_array_index(checks, struct check, i);
    return NULL;
}

bool requirements_met(GError **error)
{
    g_autoptr(GArray) checks = check_basics();
    const struct check *missing = first_missing(checks);
    return !missing || fail(error, "%s: %s", missing->finding, missing->remedy);
}

// On a file of our own that nothing maps.
static int try_uprobe(struct probes *probes)
{
    int file = memfd_create("whywait-doctor", MFD_CLOEXEC);
    if (file < 0)
        return -errno;
    struct uprobe_batch batch = {getpid(), probes_use_multi_links(probes), .count = 1};
    struct uprobe_links links = {0};
    int result =
        ftruncate(file, sysconf(_SC_PAGESIZE)) < 0
            ? -errno
            : uprobe_links_create(&batch, probes_program(probes, "on_probe"), file, &links);
    if (links.count)
        close(links.descriptors[0]);
    close(file);
    return result;
}

static void check_uprobes(GArray *checks, struct probes *probes)
{
    int failure = -try_uprobe(probes);
    if (failure)
        add(checks, "probes", VERDICT_LIMITED,
            failure == EACCES || failure == EPERM ? "run it with sudo, or add CAP_SYS_ADMIN"
                                                  : "boot a kernel with CONFIG_UPROBE_EVENTS=y",
            "no Tokio, Go or whywait.h tasks, spans or delays: %s", g_strerror(failure));
    else
        add(checks, "probes", VERDICT_OK, NULL, "uprobes work%s",
            probes_use_multi_links(probes) ? "" : ", but this kernel is slow to take them off");
}

static void check_programs(GArray *checks)
{
    g_autoptr(GError) error = NULL;
    // Never switched on, so it traces nothing.
    g_autoptr(probes_t) probes =
        probes_attach((struct settings){.scope = SCOPE_PIDS, .ring_bytes = sysconf(_SC_PAGESIZE)},
                      1, COUNTERS_NONE, &error);
    if (!probes) {
        g_autofree char *lockdown = NULL;
        g_file_get_contents("/sys/kernel/security/lockdown", &lockdown, NULL, NULL);
        g_auto(GStrv) parts = g_strsplit(error->message, "; ", 2);
        add(checks, "BPF", VERDICT_MISSING,
            lockdown && strstr(lockdown, "[confidentiality]")
                ? "kernel lockdown forbids tracing: boot with lockdown=integrity"
                : "a seccomp filter, user namespace or security module may forbid bpf(): record"
                  " outside the sandbox. WHYWAIT_DEBUG=1 shows the kernel's own account",
            "%s", parts[0]);
        return;
    }
    add(checks, "BPF", VERDICT_OK, NULL, "the kernel programs load and attach");
    const char *failure = probes_sampling_failure(probes);
    add(checks, "sampling", failure ? VERDICT_LIMITED : VERDICT_OK,
        "allow perf_event_open(), or lower the sysctl kernel.perf_event_paranoid to 2", "%s%s",
        failure ? "running time will have no function names: " : "CPU timers work", failure ?: "");
    check_uprobes(checks, probes);
}

static void check_kernel_names(GArray *checks)
{
    char line[2 * sizeof(void *) + 1] = "";
    FILE *symbols = fopen("/proc/kallsyms", "re");
    bool visible = false;
    // Per-CPU symbols come first, and the very first is at address 0.
    for (int i = 0; symbols && !visible && i < 64 && fgets(line, sizeof(line), symbols); i++)
        visible = strspn(line, "0123456789abcdef") == sizeof(line) - 1 &&
                  g_ascii_strtoull(line, NULL, 16);
    if (symbols)
        fclose(symbols);
    add(checks, "kernel names", visible ? VERDICT_OK : VERDICT_LIMITED,
        "run it with sudo, with the sysctl kernel.kptr_restrict below 2", "%s",
        visible ? "/proc/kallsyms is readable"
                : "waits inside the kernel will have no kernel frames");
}

static void check_process(GArray *checks, int pid)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d", pid);
    g_autofree char *link = g_strconcat(folder, "/exe", NULL);
    if (access(folder, F_OK) < 0) {
        add(checks, "process", VERDICT_MISSING, "check the pid", "there is no process %d", pid);
        return;
    }
    int file = open(link, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        add(checks, "process", VERDICT_MISSING, "run it with sudo; kernel threads cannot be traced",
            "cannot read the program of process %d: %s", pid, g_strerror(errno));
        return;
    }
    g_autofree char *path = g_file_read_link(link, NULL);
    struct module *module = module_new(path ?: link, file);
    add(checks, "process", module_is_native(module) ? VERDICT_OK : VERDICT_LIMITED,
        "only 64-bit programs get stacks and system calls", "%d runs %s", pid, module->path);
    bool named = module_has_symbol_table(module), lines = module_dwarf(module);
    add(checks, "its names", named && lines ? VERDICT_OK : VERDICT_LIMITED,
        "build it with -g, or install its debug package (-dbgsym); waits are recorded either way",
        "%s",
        lines   ? "functions, files and lines"
        : named ? "functions, but no files or lines"
                : "it is stripped, so only exported functions have names");
    module_free(module);
}

GArray *requirements_survey(int pid)
{
    GArray *checks = check_basics();
    if (!first_missing(checks))
        check_programs(checks);
    check_kernel_names(checks);
    if (pid)
        check_process(checks, pid);
    return checks;
}
