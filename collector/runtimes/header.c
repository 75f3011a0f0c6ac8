// Programs that announce their own tasks through whywait.h.
#include <gelf.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "bpf/header_records.h"
#include "collector/runtimes/adapter.h"
#include "store/id_map.h"

#define WHYWAIT_DISABLE
#include "include/whywait.h"

enum { MAX_REMEMBERED_ENDS = 1 << 20 };

static char **prepare_launch(struct host *host, char **environment)
{
    (void)host;
    // The header's constructor waits for probes only while this path exists.
    g_autofree char *path = g_strdup_printf("/proc/%d", getpid());
    return g_environ_setenv(environment, "WHYWAIT_RECORDER", path, true);
}

// A note of code that the linker dropped points elsewhere, so each site is checked.
static bool is_no_op(const struct module *module, uint64_t address)
{
#ifdef __x86_64__
    static const uint8_t no_op[] = {0x90};
#else
    static const uint8_t no_op[] = {0x1f, 0x20, 0x03, 0xd5};
#endif
    uint8_t found[sizeof(no_op)];
    uint64_t offset;
    return address && module_file_offset(module, address, &offset) &&
           pread(module->file, found, sizeof(found), (off_t)offset) == sizeof(found) &&
           memcmp(found, no_op, sizeof(found)) == 0;
}

static void add_sites(const struct module *module, Elf_Data *notes, GArray *sites, GArray *ready)
{
    GElf_Nhdr note;
    size_t name, body;
    for (size_t next = 0; notes && (next = gelf_getnote(notes, next, &note, &name, &body));) {
        const char *bytes = notes->d_buf;
        struct probe_site site = {0};
        if (note.n_namesz != sizeof("whywait") || note.n_type != 1 || note.n_descsz != 12 ||
            memcmp(bytes + name, "whywait", sizeof("whywait")) != 0)
            continue;
        memcpy(&site, bytes + body, note.n_descsz);
        if (site.cookie < HEADER_PROBE_COUNT && is_no_op(module, site.address))
            g_array_append_val(site.cookie == HEADER_READY ? ready : sites, site);
    }
}

static void code_mapped(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias)
{
    (void)state, (void)bias;
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct probe_site));
    g_autoptr(GArray) ready = g_array_new(false, false, sizeof(struct probe_site));
    for (Elf_Scn *section = NULL; (section = elf_nextscn(module->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE &&
            !(header.sh_flags & SHF_ALLOC))
            add_sites(module, elf_getdata(section, NULL), sites, ready);
    }
    // The constructors watch their own sites, so those go on last.
    GArray *in_order[] = {sites, process->attached ? NULL : ready};
    for (size_t i = 0; i < G_N_ELEMENTS(in_order); i++)
        if (in_order[i] && in_order[i]->len)
            host_attach(host, process, "on_header_probe", module,
                        (struct probe_site *)in_order[i]->data, in_order[i]->len);
}

// The kernel side cannot read a page that the program has never touched.
static char *name_of(struct host *host, struct traced_process *process,
                     const struct header_record *record)
{
    char name[sizeof(record->name)] = "";
    if (record->name[0])
        return g_strndup(record->name, sizeof(record->name));
    return g_strdup(record->first &&
                            host_read(host, process, record->first, name, sizeof(name) - 1) && *name
                        ? name
                        : "unnamed");
}

static struct awaited awaited_of(struct tasks *tasks, const struct header_record *record)
{
    static const enum cause causes[] = {[WHYWAIT_RESULT] = CAUSE_FUTURE,
                                        [WHYWAIT_LOCK] = CAUSE_LOCK,
                                        [WHYWAIT_TASK] = CAUSE_JOIN,
                                        [WHYWAIT_YIELD] = CAUSE_QUEUE};
    char name[sizeof("0x") + 2 * sizeof(uint64_t)];
    g_snprintf(name, sizeof(name), "0x%" PRIx64, (uint64_t)record->second);
    return (struct awaited){
        .cause = record->first < G_N_ELEMENTS(causes) ? causes[record->first] : CAUSE_FUTURE,
        .resource = record->second ? tasks_resource(tasks, record->second, name) : 0};
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *runtime, size_t size)
{
    const struct header_record *record = (const struct header_record *)runtime;
    if (runtime->cookie >= HEADER_PROBE_COUNT || size != sizeof(*record))
        return;
    GHashTable *ended = *state = *state ?: id_map_new(NULL); // key -> the task that last had it
    struct tasks *tasks = process->tasks;
    uint32_t task = task_find(tasks, record->id);
    g_autofree char *name = NULL;
    switch ((enum header_probe)runtime->cookie) {
    case HEADER_SPAWN:
        name = name_of(host, process, record);
        task_spawn(tasks, at, record->id, name);
        break;
    case HEADER_RUN:
        task_run(tasks, at, task ?: task_discover(tasks, record->id, "earlier task"));
        break;
    case HEADER_SUSPEND:
        task_suspend(tasks, at, task, awaited_of(tasks, record), at.stack);
        break;
    case HEADER_WAKE:
        task_wake(tasks, at, task, CONTEXT_THREAD, (struct awaited){0}, 0);
        break;
    case HEADER_WAKE_TIMER:
        task_wake(tasks, at, task, CONTEXT_TIMER, (struct awaited){0},
                  tasks_time(tasks, record->first));
        break;
    case HEADER_WAKE_IO:
        task_wake(tasks, at, task, CONTEXT_DRIVER, (struct awaited){.cause = CAUSE_POLL}, 0);
        break;
    case HEADER_END:
        if (g_hash_table_size(ended) == MAX_REMEMBERED_ENDS)
            g_hash_table_remove_all(ended);
        id_map_put_number(ended, record->id, task);
        task_end(tasks, at, record->id);
        break;
    case HEADER_JOIN:
        task_join(tasks, at, task ?: id_map_number(ended, record->id),
                  !tasks_polled_by(tasks, at.thread));
        break;
    case HEADER_REQUEST_BEGIN:
        name = name_of(host, process, record);
        request_begin(tasks, at, record->id, name);
        break;
    case HEADER_REQUEST_END:
        request_end(tasks, at, record->id);
        break;
    default:
        break;
    }
}

static void free_state(struct host *host, void *ended)
{
    (void)host;
    g_hash_table_unref(ended);
}

const struct adapter header_adapter = {.name = "whywait.h",
                                       .prepare_launch = prepare_launch,
                                       .code_mapped = code_mapped,
                                       .record = on_record,
                                       .free_state = free_state};
