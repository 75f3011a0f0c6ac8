// Erlang and Elixir. A script that is evaluated at launch loads a tracer into the emulator, and the
// tracer writes marks.
#include <string.h>

#include "collector/runtimes/erlang/events.h"
#include "collector/runtimes/erlang/tracer_files.h"

#define SCRIPT_NAME "whywait-start.script"

struct emulator {
    struct erlang_events *events; // NULL until the tracer has spoken
};

// Nothing here starts a process, and no failure stops the boot. The `--` keeps the words that
// follow from being taken for more to evaluate.
static char *flags_to_start(const char *script_folder, const char *library_folder)
{
    return g_strdup_printf(
        "-eval 'catch erl_eval:exprs(element(2,erl_parse:parse_exprs(element(2,erl_scan:string("
        "binary_to_list(element(2,prim_file:read_file(\"%s/" SCRIPT_NAME "\"))))))),"
        "[{list_to_atom(\"Library\"),\"%s/whywait_tracer\"}])' --",
        script_folder, library_folder);
}

static char **prepare_launch(struct host *host, char **environment)
{
    const char *others = g_environ_getenv(environment, "ERL_AFLAGS") ?: "";
    if (strstr(others, SCRIPT_NAME))
        return environment;
    const char *script =
        host_publish(host, SCRIPT_NAME, embedded_start_script, embedded_start_script_size);
    const char *library = host_publish(host, "whywait_tracer.so", embedded_whywait_tracer_so,
                                       embedded_whywait_tracer_so_size);
    if (!script || !library)
        return environment;
    g_autofree char *own = flags_to_start(script, library);
    g_autofree char *flags = g_strconcat(own, *others ? " " : "", others, NULL);
    return g_environ_setenv(environment, "ERL_AFLAGS", flags, true);
}

static void code_mapped(struct host *host, struct traced_process *process, void **state,
                        struct module *module, uint64_t bias)
{
    (void)bias;
    const char *slash = strrchr(module->path, '/'), *name = slash ? slash + 1 : module->path;
    if (!g_str_has_prefix(name, "beam.") || !g_str_has_suffix(name, ".smp"))
        return;
    if (process->attached)
        host_warn(host, "Erlang's processes can only be seen in a program that whywait launches, "
                        "so its threads are shown instead");
    else
        *state = *state ?: g_new0(struct emulator, 1);
}

static void on_record(struct host *host, struct traced_process *process, void **state,
                      struct moment at, const struct runtime_record *record, size_t size)
{
    (void)size;
    if (process->attached)
        return;
    struct emulator *emulator = *state = *state ?: g_new0(struct emulator, 1);
    if (!emulator->events) {
        emulator->events = erlang_events_new(host, process->tasks);
        host_note_preemption(host);
    }
    erlang_events_read(emulator->events, at, record);
}

static void process_ending(void *state)
{
    const struct emulator *emulator = state;
    if (emulator->events)
        erlang_events_end(emulator->events);
}

static void free_state(struct host *host, void *state)
{
    struct emulator *emulator = state;
    if (!emulator->events)
        host_warn(host, "Erlang's processes can only be seen on OTP 25 for x86-64, booted with "
                        "ERL_AFLAGS kept and no other tracer, so threads are shown instead");
    erlang_events_free(emulator->events);
    g_free(emulator);
}

const struct adapter erlang_adapter = {.name = "erlang",
                                       .preempts = true,
                                       .prepare_launch = prepare_launch,
                                       .code_mapped = code_mapped,
                                       .record = on_record,
                                       .process_ending = process_ending,
                                       .free_state = free_state};
