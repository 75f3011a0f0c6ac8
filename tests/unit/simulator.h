// Runs a random program on a made-up machine, and knows its true critical paths.
//
// Time passes in ticks, and everything else happens between them. Where the product walks backward
// through events, the simulator works forward: each actor carries a chain that says whom every tick
// so far is owed to, and takes over all or part of another's chain when that one ends its wait.
#pragma once

#include <glib.h>

#include "store/vocabulary.h"

enum { TICK_NS = 1000000, MAX_TICKS = 400, MAX_ACTORS = 24, MAX_CPUS = 4 };
enum { LOCKS = 2, CONDITIONS = 2, PIPES = 2, PIPE_WRITES = 2, WRITE_BYTES = 100, NEVER = -1 };
enum { FIRST_LOCK = 1 }; // as a resource

struct blame {
    uint8_t actor, state;
};

typedef struct blame chain_t[MAX_TICKS];

enum job { JOB_THREAD, JOB_SERVER, JOB_WORKER, JOB_TASK };

// A request or a reply. Each connection has at most one on its way.
struct packet {
    bool exists;
    int sent, arrives;
    uint32_t position;
    chain_t chain; // the sender's, and then the time in transit
};

struct sim_actor {
    uint32_t id;
    enum job job;
    enum state state;
    int born, died;
    chain_t chain;

    int cpu;     // where it runs, or last ran
    int busy;    // ticks of computing left
    int acts;    // things left to do
    int since;   // when it last stopped running, or was woken
    int timeout; // when its wait ends anyway, or NEVER
    enum cause cause;
    uint32_t resource;
    void (*then)(struct sim_actor *actor); // what it does first on running again

    chain_t holders; // while it waits for a lock: whoever has held that, up to `held_until`
    int held_until;
    int locks_held; // a bit for each
    struct sim_actor *parent, *joiner;
    bool joined;

    struct sim_actor *task, *worker; // during a poll
    bool overdue;                    // a task whose timer no driver has fired yet
    struct packet request, reply;
    struct sim_actor *client; // whom the server is serving
    int pipe;                 // the one that it is using
    struct simulator *sim;
};

struct sim_cpu {
    struct sim_actor *actor;
    struct event leaving; // the last actor's switch or exit, until that is reported
};

struct sim_pipe {
    struct sim_actor *writer, *reader;
    int count;
    int sent[PIPE_WRITES + 1]; // when each unread write began
};

struct simulator {
    GRand *random;
    int tick, cpu_count, actor_count;
    int64_t now;
    GArray *events;         // struct event
    GHashTable *true_edges; // set of edge_key()
    struct sim_actor actors[MAX_ACTORS + 1];
    struct sim_cpu cpus[MAX_CPUS];
    struct sim_actor *server, *owners[LOCKS];
    struct sim_pipe pipes[PIPES];
    bool has_workers;
};

struct simulator *simulate(GRand *random);
void simulator_free(struct simulator *sim);

static inline uint64_t edge_key(uint32_t from, uint32_t to, int64_t tick)
{
    return (uint64_t)tick << 16 | from << 8 | to;
}

// For simulator.c, which is the machine, and simulator_programs.c, which is what runs on it.

int random_below(struct simulator *sim, int limit);
void emit(struct sim_actor *by, struct event event);
void note_edge(const struct sim_actor *from, const struct sim_actor *to, int tick);
void copy_ticks(chain_t to, const chain_t from, int start, int end);
struct sim_actor *spawn(struct simulator *sim, struct sim_actor *parent, enum job job);
void suspend(struct sim_actor *actor, enum cause cause, uint32_t resource, uint32_t flags);
void wake(struct sim_actor *actor, struct sim_actor *waker, uint32_t flags);
void wake_by_courier(struct sim_actor *actor, struct event event);
void leave(struct sim_actor *actor);

// Does the next thing that takes no time.
void act(struct sim_actor *actor);
void deliver_packets(struct simulator *sim);

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `actor`
#define foreach(actor, sim)                                                                        \
    for (struct sim_actor *actor = (sim)->actors + 1; actor <= (sim)->actors + (sim)->actor_count; \
         actor++)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct simulator simulator_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(simulator_t, simulator_free)
