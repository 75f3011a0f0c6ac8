// A shadow of one process's mailbox, which knows where each message came from.
//
// Tracing tells when a message is sent and when it arrives, but neither who sent the one that
// arrives nor when a `receive` takes it. So a sender leaves a letter here, an arrival is matched to
// the oldest letter with its digest, and a message has been taken once the real mailbox lacks it.
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "collector/runtimes/erlang/tracer/emulator.h"

enum source { FROM_UNKNOWN, FROM_PROCESS, FROM_ENDED_PROCESS, FROM_PORT, FROM_TIMER, FROM_POLLER };

struct origin {
    enum source source;
    uint32_t process, thread; // their numbers
    uint64_t sent;            // or due
    uint64_t began;           // when the port's work did
    term caller;              // the sender, if the message has its pid and then a reference
    uint64_t reference;
};

struct letter {
    TAILQ_ENTRY(letter) link;
    uint64_t digest, arrived;
    unsigned overtaken;
    struct origin origin;
};

TAILQ_HEAD(letters, letter);

struct mailbox {
    pthread_mutex_t lock; // for the next three. The rest is under the process's own lock
    struct letters posted;
    struct timers *timers;
    struct origin signal; // the first from exit/2 that has not had its effect
    struct letters arrived;
    long length;
};

void mailbox_init(struct mailbox *mailbox);
void mailbox_clear(struct mailbox *mailbox);

// Any thread may call these three.
void mailbox_post(struct mailbox *mailbox, uint64_t digest, const struct origin *origin);
void mailbox_expect_timer(struct mailbox *mailbox, term message, uint64_t due);
void mailbox_expect_signal(struct mailbox *mailbox, const struct origin *origin);

// Forgets and returns that signal if the process numbered `sender` sent it, or with 0, if any did.
struct origin mailbox_claim_signal(struct mailbox *mailbox, uint32_t sender);

// Returns the message's origin, for the caller to fill in if it is unknown; or NULL.
struct origin *mailbox_arrive(struct mailbox *mailbox, term message, uint64_t now);
// Takes in the messages that arrived before tracing began.
void mailbox_adopt(struct mailbox *mailbox, const struct process *process);

typedef void letter_handler(const struct letter *letter, void *data);
// Hands over, and forgets, each message that the process has taken since the last call. If it was
// waiting until `woken`, it had turned down all that had come by then, so a later one comes first.
void mailbox_settle(struct mailbox *mailbox, const struct process *process, uint64_t woken,
                    letter_handler *handle, void *data);
