// The state of the forward pass, shared by its parts.
#pragma once

#include "causal/locks/track.h"
#include "store/id_map.h"
#include "store/tracks.h"

struct send;  // streams.h
struct turns; // turns.h

struct wake {
    struct event event;
    struct origin origin;
    bool by_joinable_child;
};

// An actor's last wait, if that was for any of several things.
struct any_wait {
    int64_t began, woke; // 0 if there is none
    int64_t batch_end;   // inputs that had arrived by now were found by that wait
    uint32_t waker, resource;
    bool consumed; // anything, since
};

struct life {
    uint32_t actor;
    enum state state;
    struct span span; // open: its bounds are set up to the current phase
    struct track track;
    bool is_task;

    int64_t born;
    int64_t time_in[STATE_COUNT];
    int64_t held_up; // waiting that is not idleness
    int64_t blocked_count, preempted_count;
    struct origin last_ran;

    // A wakeup can come before its target has stopped running.
    bool has_early_wake;
    struct wake early_wake;
    int64_t due;
    // Who was under the softirq that last woke it. That stack is kept if it proves to be the
    // sender.
    struct {
        uint32_t actor, stack;
    } beneath_wake;

    uint32_t task;    // a thread's innermost task being polled
    uint32_t carrier; // the thread that is polling this task
    uint32_t outer;   // the task that was being polled there before
    struct {
        uint32_t partner; // a task's thread, or a thread's task
        int64_t end;
    } last_poll;

    struct send *sending;  // its last send, until something shows that the call has returned
    struct send *woken_by; // the send that its waker was in
    bool consumed;         // anything, since its last wait
    struct any_wait any;
    struct {
        uint32_t channel;
        bool is_request;
    } last_read;
    // As a server: when it last read or wrote, and the channel that it last took a request from.
    struct {
        int64_t ts;
        uint32_t channel;
        bool owes_reply;
    } served;
    // A task's last wait, if a driver ended it and nothing has been read since. Its thread may stop
    // before that read, and the wait's span is then no longer open to be explained.
    struct {
        int64_t began, woke;
    } driven;
    // What ended between these times is why this poll happened. Empty if it had another cause.
    struct {
        int64_t since, polled;
    } await;
    GHashTable *timers; // a task's; id -> struct origin: where it was set

    // Its last wait of any length for another actor, and how long it had run by then.
    struct {
        uint32_t waker;
        int64_t waited, ran;
    } last_input;
    GHashTable *futexes; // those of unknown purpose that it has waited on

    struct attempt attempt;

    GArray *uncounted; // a thread's; see counts.c

    uint32_t spawner;
    bool joinable;
    bool joined_child; // its last wait was a join of a joinable child
    GArray *unjoined;  // struct origin: ends of children whose join has not been seen
};

struct live {
    struct db *db;
    struct row_writer *rows;
    struct db_batch *ended_lives, *releases, *samples, *counts;
    GHashTable *stacks; // set: those of the spans
    struct turns *turns;
    int64_t now;
    int64_t gap_end; // nothing at or before this may be a cause; -1 before any gap
    int64_t last_serial;
    GHashTable *lives;     // actor -> struct life
    GHashTable *ends;      // actor -> struct origin
    GHashTable *outsiders; // set of actors
    GHashTable *channels;  // resource -> struct channel
    GHashTable *holders;   // lock -> struct origin: its last release, until the next acquisition
    GHashTable *cpus;      // cpu -> cpus.c's state
    struct lock_tracker *locks;
};

// segments.c

// NULL for nobody, an outsider, or an actor that has ended.
struct life *life_of(struct live *live, uint32_t actor);
// The task that a thread is polling, or else the actor itself.
struct life *acting_life(struct live *live, uint32_t actor);
void life_free(void *life);
// The next free instant.
int64_t tick(struct live *live);

void begin_span(struct live *live, struct life *life, enum state state);
void become_ready(struct life *life, int64_t ts);
void become_running(struct live *live, struct life *life);
// Starts a new running node, so that an edge can lead to this moment.
void split_running(struct live *live, struct life *life);
// This moment in the actor's life; it must be running, and is made so if that was not known.
struct origin origin_here(struct live *live, struct life *life, uint32_t stack);
void end_life(struct live *live, struct life *life, bool exited);

// wakes.c

void on_spawn(struct live *live, const struct event *event);
void on_run(struct live *live, const struct event *event);
void on_suspend(struct live *live, const struct event *event);
void on_wake(struct live *live, const struct event *event);
void on_exit_event(struct live *live, const struct event *event);
void on_lock(struct live *live, const struct event *event);
// For a task that the capture outlasts: says which worker it was left waiting for.
void abandon_task(struct live *live, struct life *task);
// Where an actor last ran, whether or not it still exists; nobody if a gap has come since.
struct origin last_origin(struct live *live, uint32_t actor);

// messages.c

void on_consume(struct live *live, const struct event *event);
void note_waking_send(struct life *woken, struct life *waker);
// Names the sender as the waker of the open span, if its channel shows who that was.
void link_wake_to_message(struct live *live, struct life *life);
void record_join(struct live *live, struct life *life, struct origin child, uint32_t flags);

// streams.c

void on_send(struct live *live, const struct event *event);
void on_sent(struct live *live, const struct event *event);
void on_arrive(struct live *live, const struct event *event);
void stall_sending(struct life *life);
void finish_sending(struct life *life);
void release_sends(struct life *life);
void channel_free(void *channel);

// held_writes.c

void on_held(struct live *live, const struct event *event);

// counts.c

// The open span has run until `end`.
void note_uncounted(struct live *live, struct life *life, int64_t end);
void on_counted(struct live *live, const struct event *event);

// cpus.c

void cpu_switched(struct live *live, unsigned cpu, uint32_t from, uint32_t to);
void on_turn(struct live *live, const struct event *event);
void cpu_throttled(struct live *live, unsigned cpu);
bool cpu_throttled_since(struct live *live, unsigned cpu, int64_t ts);
// Fills in who held the span's CPU while it was ready.
void cpu_rivals(struct live *live, struct span *span);
