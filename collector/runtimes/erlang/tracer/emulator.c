#include "collector/runtimes/erlang/tracer/emulator.h"

// Offsets in OTP 25's Process, as built with the JIT for x86-64. A Port begins the same way.
enum {
    AT_ID = 0,
    AT_TRACE_FLAGS = 24,
    AT_TIMER = 32,
    AT_STACK_TOP = 88,
    AT_STACK_END = 136,
    AT_POSITION = 256,
    AT_GROUP_LEADER = 296,
    AT_MAILBOX = 328,
    AT_MAILBOX_END = 336,
    AT_ARRIVING = 352,
    AT_MESSAGE_COUNT = 392,
    AT_PARENT = 480,
    AT_STATE = 640,
};
enum { ENV_PROCESS = 8, ENV_TRACEE = 56, TIMER_TICK = 24, TIMER_FIRED = 1 };
enum { ACTIVE = 1 << 13, RUNNING = 1 << 15, SUSPENDED = 1 << 16, DIRTY_WORK = 7 << 26 };
enum { TRACE_SENSITIVE = 1 << 3 };
enum { MOST_ARRIVING = 256, MOST_STACK_WORDS = 256, TICK_NS = 1000000, FIRST_TICK = 1000 };

#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))

// A part of the table of processes, or of ports.
struct slots {
    void **entries;
    void *free_ids;
    uint32_t count, mask;
};

extern char erts_proc[], erts_port[];
term erts_pd_hash_get(const struct process *process, term key);
term node_0(struct process *caller, term *arguments, const void *position);
term erts_whereis_name_to_id(struct process *caller, term name);
void erts_lookup_function_info(struct code_place *place, const void *address, int with_line);
const struct function *erts_get_fun_mfa(const void *entry);
void erts_change_default_proc_tracing(int on, uintptr_t flags, term tracer);
void erts_change_default_port_tracing(int on, uintptr_t flags, term tracer);

static const struct slots *processes, *ports;
static long start_time;

static const struct slots *find_slots(const char *table, long count)
{
    enum { CACHE_LINE = 64, FURTHEST = 512 };
    for (size_t offset = 0; offset <= FURTHEST; offset += CACHE_LINE) {
        const struct slots *slots = (const struct slots *)(table + offset);
        if (slots->entries && slots->count == count && slots->mask == count - 1)
            return slots;
    }
    return NULL;
}

static long integer_of(struct env *env, term integer)
{
    long value = 0;
    enif_get_long(env, integer, &value);
    return value;
}

bool emulator_check(struct env *env, term facts)
{
    enum { SELF = 1, LEADER, PARENT, ALIAS, NEWEST, MESSAGES, PROCESSES, PORTS, START };
    if (tuple_size(facts) != START)
        return false;
    const term *fact = words_of(facts);
    const struct process *self = FIELD(const struct process *, env, ENV_PROCESS);
    processes = find_slots(erts_proc, integer_of(env, fact[PROCESSES]));
    ports = find_slots(erts_port, integer_of(env, fact[PORTS]));
    start_time = integer_of(env, fact[START]);
    return processes && ports && FIELD(term, self, AT_ID) == fact[SELF] &&
           FIELD(term, self, AT_GROUP_LEADER) == fact[LEADER] &&
           FIELD(term, self, AT_PARENT) == fact[PARENT] && alias_owner(fact[ALIAS]) == fact[SELF] &&
           (FIELD(uint32_t, self, AT_STATE) & (ACTIVE | RUNNING)) == (ACTIVE | RUNNING) &&
           FIELD(long, self, AT_MESSAGE_COUNT) == integer_of(env, fact[MESSAGES]) &&
           mailbox_newest(self) && mailbox_newest(self)->message == fact[NEWEST];
}

size_t emulator_process_limit(void)
{
    return processes->count;
}

// An entry is not freed while a scheduler that may have seen it is still in the same call.
static void clear_flags(const struct slots *slots)
{
    for (size_t i = 0; i < slots->count; i++) {
        void *entry = __atomic_load_n(&slots->entries[i], __ATOMIC_ACQUIRE);
        if (entry)
            __atomic_and_fetch(&FIELD(uintptr_t, entry, AT_TRACE_FLAGS), TRACE_SENSITIVE,
                               __ATOMIC_RELAXED);
    }
}

void emulator_stop_tracing(void)
{
    enum { NIL = 0x3b };
    erts_change_default_proc_tracing(false, UINTPTR_MAX, NIL);
    erts_change_default_port_tracing(false, UINTPTR_MAX, NIL);
    clear_flags(processes);
    clear_flags(ports);
}

const struct process *traced_process(struct env *env)
{
    return FIELD(const struct process *, env, ENV_TRACEE);
}

bool process_waits(const struct process *process)
{
    uint32_t state = __atomic_load_n(&FIELD(uint32_t, process, AT_STATE), __ATOMIC_RELAXED);
    return state & SUSPENDED || !(state & (ACTIVE | DIRTY_WORK));
}

uint64_t process_deadline(const struct process *process, uint64_t now)
{
    uintptr_t timer = __atomic_load_n(&FIELD(uintptr_t, process, AT_TIMER), __ATOMIC_ACQUIRE);
    if (timer <= TIMER_FIRED)
        return 0;
    int64_t due = start_time + (FIELD(int64_t, timer, TIMER_TICK) - FIRST_TICK) * TICK_NS;
    return now + (uint64_t)(due - enif_monotonic_time(NIF_NANOSECONDS));
}

const void *process_position(const struct process *process)
{
    return FIELD(const void *, process, AT_POSITION);
}

size_t process_callers(const struct process *process, const void **callers, size_t most)
{
    const term *top = FIELD(const term *, process, AT_STACK_TOP);
    const term *end = FIELD(const term *, process, AT_STACK_END);
    size_t count = 0;
    for (const term *word = top; word < end && word < top + MOST_STACK_WORDS && count < most;
         word++)
        if (*word && !(*word & 3) && (*word < (term)top || *word > (term)end))
            callers[count++] = (const void *)*word;
    return count;
}

term process_dictionary_get(const struct process *process, term key)
{
    return erts_pd_hash_get(process, key);
}

const struct queued *mailbox_oldest(const struct process *process)
{
    return FIELD(const struct queued *, process, AT_MAILBOX);
}

const struct queued *mailbox_newest(const struct process *process)
{
    return mailbox_oldest(process) ? FIELD(const struct queued *, process, AT_MAILBOX_END) : NULL;
}

long mailbox_length(const struct process *process)
{
    if (!mailbox_oldest(process))
        return 0;
    // Signals of other kinds are counted by rules of their own.
    long length = FIELD(long, process, AT_MESSAGE_COUNT), seen = 0;
    for (const struct queued *entry = FIELD(const struct queued *, process, AT_ARRIVING); entry;
         entry = entry->next)
        if (!is_message(entry) || ++seen > MOST_ARRIVING)
            return -1;
    return length - seen;
}

bool is_arriving(const struct process *process, term message)
{
    const struct queued *entry = FIELD(const struct queued *, process, AT_ARRIVING);
    for (int i = 0; entry && i < MOST_ARRIVING; i++, entry = entry->next)
        if (entry->message == message)
            return true;
    return false;
}

struct code_place code_place_of(const void *address)
{
    struct code_place place = {0};
    erts_lookup_function_info(&place, address, true);
    return place;
}

const struct function *function_of_fun(term fun)
{
    return erts_get_fun_mfa((const void *)words_of(fun)[1]);
}

term registered_as(term name)
{
    return erts_whereis_name_to_id(NULL, name);
}

term own_node(void)
{
    return node_0(NULL, NULL, NULL);
}
