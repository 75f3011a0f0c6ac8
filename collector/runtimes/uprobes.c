#include "collector/runtimes/uprobes.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

struct closing_policy {
    int threads;
    unsigned most_retired, kept; // past the first, all but the second are closed
    unsigned most_waiting;       // with those that are being closed
};

// Every hit walks the retired links. Closing many at once would stall the next program's probes.
static const struct closing_policy for_multi_links = {32, 128, 128, UINT_MAX};
// The kernel closes single links one after another, some 20 a second, under two locks.
static const struct closing_policy for_single_links = {2, 3000, 0, 3500};

struct uprobes {
    struct broker *broker;
    struct probes *probes;
    void (*tell)(const char *message);
    const struct closing_policy *policy;
    GArray *retired;     // descriptors
    GThreadPool *closer; // made on first use
    GMutex turn;         // held while attaching, so that no more closing begins
};

struct uprobes *uprobes_new(struct broker *broker, struct probes *probes,
                            void (*tell)(const char *message))
{
    struct uprobes *uprobes = g_new(struct uprobes, 1);
    *uprobes = (struct uprobes){.broker = broker,
                                .probes = probes,
                                .tell = tell,
                                .policy = probes_use_multi_links(probes) ? &for_multi_links
                                                                         : &for_single_links,
                                .retired = g_array_new(false, false, sizeof(int))};
    g_mutex_init(&uprobes->turn);
    return uprobes;
}

static unsigned links_waiting(struct uprobes *uprobes)
{
    return uprobes->retired->len +
           (uprobes->closer ? g_thread_pool_unprocessed(uprobes->closer) : 0);
}

void uprobes_free(struct uprobes *uprobes)
{
    enum { WORTH_TELLING = 30 };
    if (!uprobes)
        return;
    uprobes_detach_retired(uprobes);
    if (uprobes->policy == &for_single_links && links_waiting(uprobes) > WORTH_TELLING) {
        g_autofree char *message =
            g_strdup_printf("recorded; taking off %u probes, which this kernel does one at a time",
                            links_waiting(uprobes));
        uprobes->tell(message);
    }
    if (uprobes->closer)
        g_thread_pool_free(uprobes->closer, false, true);
    g_array_unref(uprobes->retired);
    g_mutex_clear(&uprobes->turn);
    g_free(uprobes);
}

static void close_link(void *descriptor_plus_one, void *data)
{
    struct uprobes *uprobes = data;
    g_mutex_lock(&uprobes->turn);
    g_mutex_unlock(&uprobes->turn);
    close(GPOINTER_TO_INT(descriptor_plus_one) - 1);
}

static void detach_oldest(struct uprobes *uprobes, GArray *links, unsigned count)
{
    if (!count)
        return;
    if (!uprobes->closer)
        uprobes->closer =
            g_thread_pool_new(close_link, uprobes, uprobes->policy->threads, false, NULL);
    for (size_t i = 0; i < count; i++)
        g_thread_pool_push(uprobes->closer, GINT_TO_POINTER(g_array_index(links, int, i) + 1),
                           NULL);
    g_array_remove_range(links, 0, count);
}

void uprobes_detach(struct uprobes *uprobes, GArray *links)
{
    detach_oldest(uprobes, links, links->len);
}

void uprobes_detach_retired(struct uprobes *uprobes)
{
    uprobes_detach(uprobes, uprobes->retired);
}

void uprobes_retire(struct uprobes *uprobes, GArray *links)
{
    g_array_append_vals(uprobes->retired, links->data, links->len);
    g_array_set_size(links, 0);
    if (uprobes->retired->len > uprobes->policy->most_retired)
        detach_oldest(uprobes, uprobes->retired, uprobes->retired->len - uprobes->policy->kept);
}

// Attaching waits until every CPU has switched threads or been seen in user code, and a held
// program does neither. So this thread takes a turn on each CPU where one is held.
static void interrupt_holds(void *probes)
{
    cpu_set_t allowed, holding, one;
    probes_holding_cpus(probes, &holding);
    if (!CPU_COUNT(&holding) || sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &holding) || !CPU_ISSET(cpu, &allowed))
            continue;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        sched_setaffinity(0, sizeof(one), &one);
    }
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

// Returns 0 or an errno.
static int attach_in_batches(struct uprobes *uprobes, const struct uprobe_request *request,
                             GArray *added)
{
    struct uprobe_batch batch = {.pid = request->pid,
                                 .as_one_link = probes_use_multi_links(uprobes->probes)};
    size_t most = batch.as_one_link ? MAX_UPROBES_PER_LINK : MAX_LINKS_PER_BATCH;
    int program = probes_program(uprobes->probes, request->program), failure = 0;
    for (size_t i = 0; i < request->count && !failure; i++) {
        batch.cookies[batch.count] = request->adapter << COOKIE_BITS | request->sites[i].cookie;
        if (!module_file_offset(request->module, request->sites[i].address,
                                &batch.offsets[batch.count])) {
            failure = EFAULT;
        } else if (++batch.count == most || i + 1 == request->count) {
            failure = -broker_attach(uprobes->broker, &batch, program, request->module->file, added,
                                     interrupt_holds, uprobes->probes);
            batch.count = 0;
        }
    }
    return failure;
}

bool uprobes_attach(struct uprobes *uprobes, const struct uprobe_request *request, GArray *links,
                    GError **error)
{
    if (links_waiting(uprobes) > uprobes->policy->most_waiting)
        return fail(error, "this kernel is still taking off the probes of earlier programs");
    g_autoptr(GArray) added = g_array_new(false, false, sizeof(int));
    g_mutex_lock(&uprobes->turn);
    int failure = attach_in_batches(uprobes, request, added);
    g_mutex_unlock(&uprobes->turn);
    if (!failure)
        g_array_append_vals(links, added->data, added->len);
    else if (failure == ESRCH)
        uprobes_retire(uprobes, added);
    else
        uprobes_detach(uprobes, added);
    if (failure == EACCES && !probes_use_multi_links(uprobes->probes))
        return fail(error, "this kernel's probes need CAP_SYS_ADMIN");
    return !failure || (failure != ESRCH && fail(error, "%s", g_strerror(failure)));
}
