#include "collector/runtimes/uprobes.h"

#include <errno.h>
#include <unistd.h>

enum { CLOSING_THREADS = 32 };

struct uprobes {
    struct broker *broker;
    struct probes *probes;
    GThreadPool *closer; // made on first use
};

struct uprobes *uprobes_new(struct broker *broker, struct probes *probes)
{
    return g_memdup2(&(struct uprobes){broker, probes, NULL}, sizeof(struct uprobes));
}

void uprobes_free(struct uprobes *uprobes)
{
    if (uprobes && uprobes->closer)
        g_thread_pool_free(uprobes->closer, false, true);
    g_free(uprobes);
}

static void close_link(void *descriptor_plus_one, void *unused)
{
    (void)unused;
    close(GPOINTER_TO_INT(descriptor_plus_one) - 1);
}

void uprobes_detach(struct uprobes *uprobes, GArray *links)
{
    if (links->len && !uprobes->closer)
        uprobes->closer = g_thread_pool_new(close_link, NULL, CLOSING_THREADS, false, NULL);
    for (size_t i = 0; i < links->len; i++)
        g_thread_pool_push(uprobes->closer, GINT_TO_POINTER(g_array_index(links, int, i) + 1),
                           NULL);
    g_array_set_size(links, 0);
}

bool uprobes_attach(struct uprobes *uprobes, const struct uprobe_request *request, GArray *links,
                    GError **error)
{
    struct uprobe_batch batch = {.pid = request->pid, .as_one_link = probes_use_multi_links()};
    size_t per_link = batch.as_one_link ? MAX_UPROBES_PER_LINK : 1;
    int program = probes_program(uprobes->probes, request->program), failure = 0;
    g_autoptr(GArray) added = g_array_new(false, false, sizeof(int));
    for (size_t i = 0; i < request->count && !failure; i++) {
        batch.cookies[batch.count] = request->adapter << COOKIE_BITS | request->sites[i].cookie;
        if (!module_file_offset(request->module, request->sites[i].address,
                                &batch.offsets[batch.count])) {
            failure = EFAULT;
        } else if (++batch.count == per_link || i + 1 == request->count) {
            int link = broker_attach(uprobes->broker, &batch, program, request->module->file);
            failure = link < 0 ? -link : 0;
            if (link >= 0)
                g_array_append_val(added, link);
            batch.count = 0;
        }
    }
    if (!failure) {
        g_array_append_vals(links, added->data, added->len);
        return true;
    }
    uprobes_detach(uprobes, added);
    return failure != ESRCH && fail(error, "%s", g_strerror(failure));
}
