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

bool uprobe_multi_links_work(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type = (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
    int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", return_zero,
                                G_N_ELEMENTS(return_zero), &options);
    if (program < 0)
        return false;
    // A folder cannot be probed, so nothing is attached. The pid filter of Linux 6.6 let only the
    // main thread through, and its mend is known by also refusing a negative pid.
    g_autofree struct uprobe_batch *batch = g_new0(struct uprobe_batch, 1);
    batch->count = 1;
    batch->pid = getpid();
    bool exist = link_many(batch, program, "/") == -EBADF;
    batch->pid = -1;
    bool work = exist && link_many(batch, program, "/") == -EINVAL;
    close(program);
    return work;
}

static int link_one(const struct uprobe_batch *batch, uint32_t index, int program,
                    struct perf_event_attr probe)
{
    probe.config2 = batch->offsets[index];
    int event = (int)syscall(SYS_perf_event_open, &probe, batch->pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return -errno;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = batch->cookies[index]);
    int link = bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    close(event);
    return link;
}

static int keep(int link, struct uprobe_links *links)
{
    if (link >= 0)
        links->descriptors[links->count++] = link;
    return MIN(link, 0);
}

static int link_each(const struct uprobe_batch *batch, int program, const char *path,
                     struct uprobe_links *links)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents("/sys/bus/event_source/devices/uprobe/type", &type, NULL, NULL))
        return -EOPNOTSUPP;
    struct perf_event_attr probe = {.type = g_ascii_strtoull(type, NULL, 10),
                                    .size = sizeof(probe),
                                    .config1 = (uintptr_t)path};
    int result = 0;
    for (uint32_t i = 0; i < batch->count && !result; i++)
        result = keep(link_one(batch, i, program, probe), links);
    return result;
}

int uprobe_links_create(const struct uprobe_batch *batch, int program, int file,
                        struct uprobe_links *links)
{
    links->count = 0;
    // Without a pid, a probe would slow every process that maps the file.
    if (batch->pid <= 0 || !batch->count ||
        batch->count > (batch->as_one_link ? MAX_UPROBES_PER_LINK : MAX_LINKS_PER_BATCH))
        return -EINVAL;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    return batch->as_one_link ? keep(link_many(batch, program, path), links)
                              : link_each(batch, program, path, links);
}
