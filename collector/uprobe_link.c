#include "collector/uprobe_link.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static int link_many(const struct uprobe_batch *batch, int program, const char *path)
{
    struct {
        uint32_t program, target, attach_type, flags;
        uint64_t path, offsets, counter_offsets, cookies;
        uint32_t count, probe_flags, pid, padding;
    } request = {.program = program,
                 .attach_type = ATTACH_UPROBE_MULTI,
                 .path = (uintptr_t)path,
                 .offsets = (uintptr_t)batch->offsets,
                 .cookies = (uintptr_t)batch->cookies,
                 .count = batch->count,
                 .pid = batch->pid};
    int link = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
    return link < 0 ? -errno : link;
}

static int link_one(const struct uprobe_batch *batch, int program, const char *path)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents("/sys/bus/event_source/devices/uprobe/type", &type, NULL, NULL))
        return -EOPNOTSUPP;
    struct perf_event_attr probe = {.type = g_ascii_strtoull(type, NULL, 10),
                                    .size = sizeof(probe),
                                    .config1 = (uintptr_t)path,
                                    .config2 = batch->offsets[0]};
    int event = (int)syscall(SYS_perf_event_open, &probe, batch->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return -errno;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = batch->cookies[0]);
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    close(event);
    return link;
}

int uprobe_link_create(const struct uprobe_batch *batch, int program, int file)
{
    // Without a pid, a probe would slow every process that maps the file.
    if (batch->pid <= 0 || !batch->count || batch->count > MAX_UPROBES_PER_LINK)
        return -EINVAL;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    return (batch->as_one_link ? link_many : link_one)(batch, program, path);
}
