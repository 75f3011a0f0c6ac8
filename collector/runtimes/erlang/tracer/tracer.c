// A tracer module for Erlang's emulator, which calls it on the thread where each event happens.
// start.script loads it.
#include "collector/runtimes/erlang/tracer/names.h"
#include "collector/runtimes/erlang/tracer/notes.h"
#include "collector/runtimes/erlang/tracer/runs.h"

static bool has_withdrawn;

// A process can have only one tracer, so this one gives way before the program sets its own.
static void withdraw(void)
{
    uint64_t now = run_catch_up();
    if (__atomic_exchange_n(&has_withdrawn, true, __ATOMIC_ACQ_REL))
        return;
    emulator_stop_tracing();
    note((struct mark){.kind = ERLANG_WITHDRAWN, .ts = now});
}

static void expect_timer(struct env *env, term arguments)
{
    enum { MS = 1000000 };
    term receiver = list_element(arguments, 2);
    struct shadow *shadow = shadow_find(is_atom(receiver) ? registered_as(receiver) : receiver);
    long time;
    if (!shadow || !enif_get_long(env, list_element(arguments, 1), &time))
        return;
    uint64_t due = notes_now() + (uint64_t)time * MS;
    for (term rest = list_element(arguments, 4); is_cons(rest); rest = words_of(rest)[1])
        if (tuple_element(*words_of(rest), 1) == atoms.abs &&
            tuple_element(*words_of(rest), 2) == atoms.true_)
            due -= (uint64_t)enif_monotonic_time(NIF_NANOSECONDS);
    mailbox_expect_timer(&shadow->mailbox, list_element(arguments, 3), due);
}

// One of the few that start.script asks for.
static void on_call(struct env *env, struct shadow *caller, term call)
{
    term function = tuple_element(call, 2);
    if (function == atoms.send_after || function == atoms.start_timer)
        expect_timer(env, tuple_element(call, 3));
    else if (function == atoms.exit)
        run_signal(list_element(tuple_element(call, 3), 1),
                   list_element(tuple_element(call, 3), 2));
    else if (function != atoms.halt && function != atoms.process_flag)
        withdraw();
    else if (caller)
        run_end(env, caller, function == atoms.halt ? HALTS : BECOMES_SENSITIVE);
}

static void on_spawned(struct env *env, term pid, term call)
{
    uint64_t now = run_catch_up();
    const struct shadow *shadow = shadow_new(pid);
    if (!shadow)
        return;
    note_spawned_call(env, call);
    note((struct mark){.kind = ERLANG_SPAWN, .number = shadow->number, .ts = now});
    notes_flush();
}

static struct shadow *discover(struct env *env, term pid, term name, bool waits)
{
    struct shadow *shadow = shadow_new(pid);
    if (!shadow)
        return NULL;
    shadow->waits = waits;
    shadow->position = NULL;
    shadow->is_named = note_name(env, name);
    note((struct mark){
        .kind = ERLANG_FOUND, .how = waits, .number = shadow->number, .ts = notes_now()});
    notes_flush();
    return shadow;
}

static void on_process_event(struct env *env, term event, struct shadow *shadow, term subject)
{
    if (!shadow || shadow->end.ts)
        return;
    if (event == atoms.in) {
        run_begin(shadow, traced_process(env));
    } else if (event == atoms.out) {
        run_stop(env, shadow);
    } else if (event == atoms.receive) {
        run_receive(shadow, traced_process(env), subject);
    } else if (event == atoms.exit) {
        run_end(env, shadow, EXITS);
    } else if (event == atoms.register_ && note_name(env, subject)) {
        note(
            (struct mark){.kind = ERLANG_RENAME, .how = BY_REGISTRATION, .number = shadow->number});
        notes_flush();
    }
}

// trace(Event, State, Tracee, Subject, Options)
static term trace(struct env *env, int count, const term *arguments)
{
    (void)count;
    term event = arguments[0], tracee = arguments[2], subject = arguments[3], extra = 0;
    struct shadow *shadow = shadow_find(tracee);
    if (event == atoms.send || event == atoms.spawned)
        enif_get_map_value(env, arguments[4], atoms.extra, &extra);
    if (event == atoms.send)
        run_send(tracee, extra, subject);
    else if (event == atoms.call)
        on_call(env, shadow, subject);
    else if (event == atoms.spawned)
        on_spawned(env, tracee, extra);
    else if (is_port(tracee))
        run_port(event == atoms.in);
    else if (shadow || event == atoms.in)
        on_process_event(env, event, shadow ?: discover(env, tracee, 0, false), subject);
    return atoms.true_;
}

// enabled(Event, State, Tracee)
static term enabled(struct env *env, int count, const term *arguments)
{
    (void)env, (void)count;
    if (!__atomic_load_n(&has_withdrawn, __ATOMIC_RELAXED))
        return atoms.trace;
    return arguments[0] == atoms.trace_status ? atoms.remove : atoms.discard;
}

// introduce(Pid, Name, Waits), before tracing begins
static term introduce(struct env *env, int count, const term *arguments)
{
    (void)count;
    if (is_pid(arguments[0]))
        discover(env, arguments[0], arguments[1], arguments[2] == atoms.true_);
    return atoms.true_;
}

static int load(struct env *env, void **data, term facts)
{
    (void)data;
    // init:restart() unloads the module unseen, so what is remembered can no longer be trusted.
    if (atoms.trace) {
        note((struct mark){.kind = ERLANG_WITHDRAWN, .how = true, .ts = notes_now()});
        return 1;
    }
    atoms_init(env);
    return !(emulator_check(env, facts) && shadows_init());
}

__attribute__((visibility("default"))) const struct nif_library *nif_init(void);

const struct nif_library *nif_init(void)
{
    static const struct nif_function functions[] = {
        {"enabled", 3, enabled, 0}, {"trace", 5, trace, 0}, {"introduce", 3, introduce, 0}};
    static const struct nif_library library = {.major = 2,
                                               .minor = 7,
                                               .module = "whywait_tracer",
                                               .function_count = 3,
                                               .functions = functions,
                                               .load = load,
                                               .variant = "beam.vanilla"};
    return &library;
}
