// A waiting process is scheduled for every message and signal, wanted or not. So its run is noted
// only once it has done something, and the first message that it takes is what ended its wait.
#include "collector/runtimes/erlang/tracer/runs.h"

#include "collector/runtimes/erlang/tracer/names.h"
#include "collector/runtimes/erlang/tracer/notes.h"

static __thread struct shadow *running;
static __thread uint64_t port_began;

// Marks that belong in order get times in that order, with room for what the collector adds.
static uint64_t advance(struct shadow *shadow, uint64_t ts)
{
    enum { STEP_NS = 4 };
    shadow->settled = ts > shadow->settled + STEP_NS ? ts : shadow->settled + STEP_NS;
    return shadow->settled;
}

static void note_run(struct shadow *shadow, enum waking waking, uint64_t due)
{
    note((struct mark){.kind = ERLANG_RUN,
                       .how = waking,
                       .number = shadow->number,
                       .ts = shadow->scheduled,
                       .value = due});
    shadow->waits = false;
}

static void note_waking(struct shadow *shadow, const struct origin *origin)
{
    static const enum waking wakings[] = {[FROM_UNKNOWN] = WOKEN_BY_UNKNOWN,
                                          [FROM_TIMER] = WOKEN_BY_TIMER,
                                          [FROM_POLLER] = WOKEN_BY_POLLER};
    // It was already being looked at, for another reason, when this came.
    if (origin->sent >= shadow->scheduled)
        shadow->scheduled = advance(shadow, origin->sent + 4);
    if (origin->source == FROM_PORT)
        note((struct mark){.kind = ERLANG_PORT,
                           .number = shadow->number,
                           .ts = origin->began,
                           .key = origin->thread,
                           .value = origin->sent});
    note_run(shadow, wakings[origin->source], origin->sent);
}

// A call has its sender's pid and then a reference, and its sender does nothing else meanwhile.
// The reply has the same reference.
static enum message_role role_of(const struct shadow *taker, const struct origin *origin)
{
    if (origin->source == FROM_ENDED_PROCESS)
        return IS_OBITUARY;
    if (origin->reference && origin->reference == taker->call &&
        origin->process == __atomic_load_n(&taker->callee, __ATOMIC_RELAXED))
        return IS_REPLY;
    struct shadow *caller = shadow_find(origin->caller);
    if (!caller || __atomic_load_n(&caller->call, __ATOMIC_RELAXED) != origin->reference)
        return IS_PLAIN;
    __atomic_store_n(&caller->callee, taker->number, __ATOMIC_RELAXED);
    return IS_CALL;
}

// It was taken some time since the last look, and is placed as early as it can have been.
static void on_taken(const struct letter *letter, void *data)
{
    struct shadow *shadow = data;
    const struct origin *origin = &letter->origin;
    // A process that was suspended may go on with a message that it had all along.
    bool ended_wait = shadow->waits && letter->arrived > shadow->stopped;
    if (ended_wait)
        note_waking(shadow, origin);
    else if (shadow->waits)
        note_run(shadow, WOKEN_BY_UNKNOWN, 0);
    if (origin->source == FROM_PROCESS || origin->source == FROM_ENDED_PROCESS)
        note((struct mark){.kind = ERLANG_TAKE,
                           .how = role_of(shadow, origin) | (ended_wait ? ENDED_WAIT : 0),
                           .number = shadow->number,
                           .ts = advance(shadow, letter->arrived),
                           .key = origin_key(origin->process, origin->thread),
                           .value = origin->sent});
    __atomic_store_n(&shadow->call, 0, __ATOMIC_RELAXED);
}

static void settle(struct shadow *shadow)
{
    mailbox_settle(&shadow->mailbox, shadow->process, shadow->waits ? shadow->scheduled : 0,
                   on_taken, shadow);
}

uint64_t run_catch_up(void)
{
    struct shadow *shadow = running;
    if (!shadow)
        return notes_now();
    settle(shadow);
    if (shadow->waits)
        note_run(shadow, WOKEN_BY_UNKNOWN, 0);
    return advance(shadow, notes_now());
}

static void meet(struct shadow *shadow, const struct process *process)
{
    if (!shadow->process)
        mailbox_adopt(&shadow->mailbox, process);
    shadow->process = process;
}

void run_begin(struct shadow *shadow, const struct process *process)
{
    meet(shadow, process);
    running = shadow;
    shadow->scheduled = advance(shadow, notes_now());
    if (!shadow->waits)
        note_run(shadow, WAS_READY, 0);
}

// proc_lib, which starts all of OTP's behaviours and Elixir's tasks, knows what they are really
// for.
static void name_by_initial_call(struct env *env, struct shadow *shadow)
{
    if (shadow->is_named)
        return;
    term call = process_dictionary_get(shadow->process, atoms.initial_call);
    shadow->is_named = tuple_size(call) && note_name(env, call);
    if (shadow->is_named)
        note(
            (struct mark){.kind = ERLANG_RENAME, .how = BY_INITIAL_CALL, .number = shadow->number});
}

void run_stop(struct env *env, struct shadow *shadow)
{
    if (shadow != running)
        return;
    const struct process *process = shadow->process;
    bool waits = process_waits(process);
    settle(shadow);
    bool has_moved = shadow->position && shadow->position != process_position(process);
    if (!shadow->waits || has_moved) {
        uint64_t now = run_catch_up();
        name_by_initial_call(env, shadow);
        shadow->waits = waits;
        shadow->stopped = now;
        shadow->position = process_position(process);
        shadow->deadline = waits ? process_deadline(process, now) : 0;
        note((struct mark){.kind = ERLANG_STOP,
                           .how = waits,
                           .number = shadow->number,
                           .ts = now,
                           .key = waits ? note_stack(env, process) : 0});
    }
    running = NULL;
}

// A process that ends without leaving its wait has been killed.
static void note_killer(struct shadow *shadow)
{
    settle(shadow);
    struct letter signal = {.origin = mailbox_claim_signal(&shadow->mailbox, 0),
                            .arrived = notes_now()};
    if (shadow->waits && signal.origin.source == FROM_PROCESS)
        on_taken(&signal, shadow);
}

void run_end(struct env *env, struct shadow *shadow, enum ending ending)
{
    if (shadow->end.ts)
        return;
    if (shadow == running && ending == EXITS)
        note_killer(shadow);
    uint64_t now = run_catch_up();
    if (shadow == running) {
        name_by_initial_call(env, shadow);
        running = NULL;
    }
    __atomic_store_n(&shadow->call, 0, __ATOMIC_RELAXED);
    shadow->end.thread = ending == EXITS ? notes_thread() : 0;
    __atomic_store_n(&shadow->end.ts, now, __ATOMIC_RELEASE);
    note((struct mark){.kind = ERLANG_END,
                       .how = ending == HALTS,
                       .number = shadow->number,
                       .ts = advance(shadow, now)});
    mailbox_clear(&shadow->mailbox);
}

static struct shadow *shadow_at(term address)
{
    if (tuple_size(address) == 2 && tuple_element(address, 2) == own_node())
        address = tuple_element(address, 1);
    return shadow_find(is_atom(address) ? registered_as(address) : alias_owner(address) ?: address);
}

void run_send(term sender, term receiver, term message)
{
    struct shadow *to = shadow_at(receiver), *from = running;
    struct glance glance = glance_at(message);
    struct origin origin = {.sent = run_catch_up(), .thread = notes_thread()};
    if (from && from != to) {
        origin.source = FROM_PROCESS;
        origin.process = from->number;
        origin.reference = glance.reference;
        origin.caller = glance.reference && glance.pid == from->pid ? from->pid : 0;
        if (origin.caller) {
            __atomic_store_n(&from->callee, 0, __ATOMIC_RELAXED);
            __atomic_store_n(&from->call, glance.reference, __ATOMIC_RELAXED);
        }
    } else if (!from && is_port(sender) && port_began) {
        origin.source = FROM_PORT;
        origin.began = port_began;
        port_began = origin.sent + 4;
    }
    if (to && !__atomic_load_n(&to->end.ts, __ATOMIC_RELAXED))
        mailbox_post(&to->mailbox, glance.digest, &origin);
}

void run_signal(term receiver, term reason)
{
    struct shadow *to = shadow_find(receiver), *from = running;
    // The reason `normal` may have no effect, and would then be taken for a later signal.
    if (!from || !to || from == to || reason == atoms.normal)
        return;
    struct origin origin = {FROM_PROCESS, from->number, notes_thread(), .sent = run_catch_up()};
    mailbox_expect_signal(&to->mailbox, &origin);
}

// Messages that the emulator itself makes have no send.
static struct origin origin_by_shape(struct shadow *receiver, term message)
{
    term tag = tuple_element(message, 1);
    if (tuple_size(message) == 4 && (tag == atoms.socket || tag == atoms.select))
        return (struct origin){.source = FROM_POLLER};
    const struct shadow *sender = shadow_find(tag == atoms.exit_signal ? tuple_element(message, 2)
                                              : tag == atoms.down      ? tuple_element(message, 4)
                                                                       : 0);
    if (sender && tag == atoms.exit_signal) {
        struct origin signal = mailbox_claim_signal(&receiver->mailbox, sender->number);
        if (signal.source == FROM_PROCESS)
            return signal;
    }
    uint64_t ts = sender ? __atomic_load_n(&sender->end.ts, __ATOMIC_ACQUIRE) : 0;
    if (!ts || !sender->end.thread)
        return (struct origin){0};
    return (struct origin){FROM_ENDED_PROCESS, sender->number, sender->end.thread, .sent = ts};
}

void run_receive(struct shadow *shadow, const struct process *process, term message)
{
    meet(shadow, process);
    // A `receive` that times out is traced as if this message had come.
    if (message == atoms.timeout && !is_arriving(process, message)) {
        if (shadow != running)
            return;
        settle(shadow);
        if (shadow->waits)
            note_run(shadow, WOKEN_BY_TIMER, shadow->deadline);
        return;
    }
    struct origin *origin = mailbox_arrive(&shadow->mailbox, message, notes_now());
    if (origin && origin->source == FROM_UNKNOWN)
        *origin = origin_by_shape(shadow, message);
}

void run_port(bool begins)
{
    port_began = begins && !running ? notes_now() : 0;
}
