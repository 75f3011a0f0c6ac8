// What the simulated actors do, and whom each kind of wait is owed to.
#include <string.h>

#include "tests/unit/simulator.h"

enum { FIRST_CONDITION = 10, FIRST_PIPE = 20, FIRST_SOCKET = 30 };

static struct sim_actor *longest_waiter(struct simulator *sim, uint32_t resource)
{
    struct sim_actor *first = NULL;
    foreach (actor, sim) {
        if (actor->state == STATE_WAITING && actor->resource == resource &&
            (!first || actor->since < first->since))
            first = actor;
    }
    return first;
}

// Dependency: everything that led to the input led to the waiter too.
static void hand_over(struct sim_actor *waiter, struct sim_actor *waker, uint32_t flags)
{
    copy_ticks(waiter->chain, waker->chain, 0, waiter->sim->tick);
    wake(waiter, waker, flags);
}

static void wait_a_while(struct sim_actor *actor, enum cause cause, uint32_t resource, int most)
{
    suspend(actor, cause, resource, 0);
    actor->timeout = actor->sim->tick + 1 + random_below(actor->sim, most);
}

static void compute(struct sim_actor *actor)
{
    actor->busy = 1 + random_below(actor->sim, 4);
}

// A task sometimes blocks its thread instead.
static void nap(struct sim_actor *actor)
{
    bool blocks = actor->worker && random_below(actor->sim, 3) == 0;
    wait_a_while(blocks ? actor->worker : actor, CAUSE_TIMER, 0, 6);
}

static void yield(struct sim_actor *actor)
{
    suspend(actor, actor->worker ? CAUSE_QUEUE : CAUSE_CPU, 0, 0);
}

static void start_child(struct sim_actor *actor)
{
    struct simulator *sim = actor->sim;
    if (sim->actor_count < MAX_ACTORS)
        spawn(sim, actor, sim->has_workers && random_below(sim, 2) ? JOB_TASK : JOB_THREAD);
}

static void join_child(struct sim_actor *actor)
{
    actor->then = NULL;
    foreach (child, actor->sim) {
        if (child->parent != actor || child->joined)
            continue;
        child->joined = child->died != NEVER;
        if (child->joined) {
            note_edge(child, actor, child->died);
            emit(actor, (struct event){.kind = EVENT_CONSUME, .other = child->id});
        } else if (!actor->locks_held) {
            child->joiner = actor;
            actor->then = join_child;
            suspend(actor, CAUSE_JOIN, 0, 0);
        }
        return;
    }
}

static void end(struct sim_actor *actor)
{
    if (actor->joiner)
        hand_over(actor->joiner, actor, 0);
    leave(actor);
}

static void note_acquired(struct sim_actor *actor)
{
    emit(actor, (struct event){.kind = EVENT_ACQUIRE,
                               .resource = FIRST_LOCK + g_bit_nth_msf(actor->locks_held, -1)});
}

// Locks are taken in order. Only tasks' sources see acquisitions.
static void take_lock(struct sim_actor *actor)
{
    struct simulator *sim = actor->sim;
    int lock = random_below(sim, LOCKS);
    if (actor->locks_held >> lock)
        return;
    actor->locks_held |= 1 << lock;
    actor->then = actor->worker ? note_acquired : NULL;
    if (!sim->owners[lock]) {
        sim->owners[lock] = actor;
        return;
    }
    actor->held_until = sim->tick;
    suspend(actor, CAUSE_LOCK, FIRST_LOCK + lock, 0);
}

// Contention: a wait is owed to each holder in turn, and no further back than it began.
static void release_lock(struct sim_actor *actor)
{
    struct simulator *sim = actor->sim;
    int lock = g_bit_nth_msf(actor->locks_held, -1);
    if (lock < 0)
        return;
    uint32_t resource = FIRST_LOCK + lock;
    actor->locks_held &= ~(1 << lock);
    if (actor->worker)
        emit(actor, (struct event){.kind = EVENT_RELEASE, .resource = resource});
    foreach (waiter, sim) {
        if (waiter->state == STATE_WAITING && waiter->resource == resource) {
            copy_ticks(waiter->holders, actor->chain, waiter->held_until, sim->tick);
            waiter->held_until = sim->tick;
        }
    }
    struct sim_actor *next = sim->owners[lock] = longest_waiter(sim, resource);
    if (next) {
        copy_ticks(next->chain, next->holders, next->since, sim->tick);
        wake(next, actor, 0);
    }
}

static void await_condition(struct sim_actor *actor)
{
    wait_a_while(actor, CAUSE_CONDITION, FIRST_CONDITION + random_below(actor->sim, CONDITIONS),
                 15);
}

static void signal_condition(struct sim_actor *actor)
{
    uint32_t condition = FIRST_CONDITION + random_below(actor->sim, CONDITIONS);
    struct sim_actor *waiter = longest_waiter(actor->sim, condition);
    if (waiter)
        hand_over(waiter, actor, 0);
}

static void finish_write(struct sim_actor *actor)
{
    struct sim_pipe *pipe = &actor->sim->pipes[actor->pipe];
    struct sim_actor *reader = longest_waiter(actor->sim, FIRST_PIPE + actor->pipe);
    pipe->count++;
    if (reader)
        hand_over(reader, actor, EVENT_BY_SEND);
}

static void write_pipe(struct sim_actor *actor)
{
    struct sim_pipe *pipe = &actor->sim->pipes[actor->pipe];
    uint32_t resource = FIRST_PIPE + actor->pipe;
    bool full = pipe->count == PIPE_WRITES;
    if (full && (!pipe->reader || pipe->reader->died != NEVER || actor->locks_held))
        return;
    pipe->sent[pipe->count] = actor->sim->tick;
    emit(actor, (struct event){.kind = EVENT_SEND,
                               .cause = CAUSE_PIPE,
                               .resource = resource,
                               .bytes = WRITE_BYTES,
                               .flags = pipe->count ? 0 : EVENT_EMPTY});
    if (!full) {
        finish_write(actor);
        return;
    }
    actor->then = finish_write;
    suspend(actor, CAUSE_PIPE, resource, EVENT_FOR_ROOM);
}

static void read_pipe(struct sim_actor *actor)
{
    struct simulator *sim = actor->sim;
    struct sim_pipe *pipe = &sim->pipes[actor->pipe];
    uint32_t resource = FIRST_PIPE + actor->pipe;
    if (!pipe->count) {
        actor->then = read_pipe;
        wait_a_while(actor, CAUSE_PIPE, resource, 15);
        return;
    }
    struct sim_actor *writer = longest_waiter(sim, resource);
    if (writer) {
        copy_ticks(writer->chain, actor->chain, writer->since, sim->tick);
        wake(writer, actor, 0);
    }
    note_edge(pipe->writer, actor, pipe->sent[0]);
    memmove(pipe->sent, pipe->sent + 1, PIPE_WRITES * sizeof(*pipe->sent));
    pipe->count--;
    emit(actor, (struct event){.kind = EVENT_CONSUME,
                               .cause = CAUSE_PIPE,
                               .resource = resource,
                               .bytes = WRITE_BYTES,
                               .flags = pipe->count ? 0 : EVENT_EMPTY});
}

// Each pipe belongs to the first two threads that use it.
static void use_pipe(struct sim_actor *actor)
{
    if (actor->worker)
        return;
    actor->pipe = random_below(actor->sim, PIPES);
    struct sim_pipe *pipe = &actor->sim->pipes[actor->pipe];
    pipe->writer = pipe->writer ?: actor;
    if (pipe->writer == actor)
        write_pipe(actor);
    else if ((pipe->reader = pipe->reader ?: actor) == actor)
        read_pipe(actor);
}

static struct event packet_event(const struct sim_actor *client, const struct packet *packet,
                                 enum event_kind kind)
{
    bool is_reply = packet == &client->reply;
    uint32_t socket = FIRST_SOCKET + client->id * 2;
    // Positions start just short of wrapping.
    uint32_t position = packet->position - 3 * WRITE_BYTES - (kind == EVENT_SEND) * WRITE_BYTES;
    return (struct event){.kind = kind,
                          .cause = CAUSE_SOCKET,
                          .resource = socket + is_reply,
                          .reverse = socket + !is_reply,
                          .bytes = WRITE_BYTES,
                          .value = position,
                          .flags = EVENT_POSITIONED |
                                   (is_reply == (kind == EVENT_SEND) ? EVENT_SERVER : 0)};
}

static void send_packet(struct sim_actor *sender, struct sim_actor *receiver,
                        const struct sim_actor *client, struct packet *packet)
{
    struct simulator *sim = sender->sim;
    packet->exists = true;
    packet->sent = sim->tick;
    packet->arrives = sim->tick + 1 + random_below(sim, 3);
    packet->position += WRITE_BYTES;
    for (int tick = sim->tick; tick < MIN(packet->arrives, MAX_TICKS); tick++)
        packet->chain[tick] = (struct blame){receiver->id, STATE_WAITING};
    note_edge(sender, receiver, sim->tick);
    emit(sender, packet_event(client, packet, EVENT_SEND));
}

static void read_reply(struct sim_actor *client)
{
    client->reply.exists = false;
    emit(client, packet_event(client, &client->reply, EVENT_CONSUME));
}

static void call_server(struct sim_actor *client)
{
    if (client->worker || client->locks_held)
        return;
    copy_ticks(client->request.chain, client->chain, 0, client->sim->tick);
    send_packet(client, client->sim->server, client, &client->request);
    client->then = read_reply;
    suspend(client, CAUSE_SOCKET, packet_event(client, &client->reply, EVENT_SEND).resource, 0);
}

// A reply is owed to the server since the request arrived, and before that to the client.
static void send_reply(struct sim_actor *server)
{
    struct sim_actor *client = g_steal_pointer(&server->client);
    int arrived = client->request.arrives;
    copy_ticks(client->reply.chain, client->request.chain, 0, arrived);
    copy_ticks(client->reply.chain, server->chain, arrived, server->sim->tick);
    send_packet(server, client, client, &client->reply);
}

static void take_request(struct sim_actor *server)
{
    struct simulator *sim = server->sim;
    foreach (client, sim) {
        if (client->request.exists && client->request.arrives <= sim->tick &&
            (!server->client || random_below(sim, 2)))
            server->client = client;
    }
    if (!server->client) {
        suspend(server, CAUSE_POLL, 0, EVENT_ANY);
        return;
    }
    server->client->request.exists = false;
    server->acts = random_below(sim, 4);
    emit(server, packet_event(server->client, &server->client->request, EVENT_CONSUME));
}

static void deliver(struct sim_actor *client, const struct packet *packet,
                    struct sim_actor *receiver, enum cause awaited)
{
    if (!packet->exists || packet->arrives != client->sim->tick)
        return;
    struct event arrival = packet_event(client, packet, EVENT_ARRIVE);
    emit(client, arrival);
    if (receiver->state != STATE_WAITING || receiver->cause != awaited)
        return;
    copy_ticks(receiver->chain, packet->chain, 0, packet->arrives);
    wake_by_courier(receiver, (struct event){.context = CONTEXT_SOFTIRQ,
                                             .cause = CAUSE_SOCKET,
                                             .resource = arrival.resource});
}

void deliver_packets(struct simulator *sim)
{
    foreach (client, sim) {
        deliver(client, &client->request, sim->server, CAUSE_POLL);
        deliver(client, &client->reply, client, CAUSE_SOCKET);
    }
}

void act(struct sim_actor *actor)
{
    enum { SERVER_CHOICES = 4 };
    static void (*const choices[])(struct sim_actor *) = {
        compute,      compute,      nap,          take_lock,        take_lock,
        release_lock, release_lock, release_lock, await_condition,  signal_condition,
        start_child,  start_child,  join_child,   signal_condition, use_pipe,
        use_pipe,     use_pipe,     call_server,  call_server,      yield,
        compute,
    };
    bool serves = actor->job == JOB_SERVER;
    void (*next)(struct sim_actor *) = actor->then;
    actor->then = NULL;
    if (next)
        next(actor);
    else if (serves && !actor->client)
        take_request(actor);
    else if (actor->acts-- > 0)
        choices[random_below(actor->sim, serves ? SERVER_CHOICES : G_N_ELEMENTS(choices))](actor);
    else if (actor->locks_held)
        release_lock(actor);
    else if (serves)
        send_reply(actor);
    else
        end(actor);
}
