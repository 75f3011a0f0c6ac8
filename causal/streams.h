// The bytes in flight on each channel. For streams.c and messages.c.
#pragma once

#include "causal/live.h"

struct send {
    struct origin origin;  // nobody, for bytes that arrived from outside the capture
    struct origin resumed; // the sender, if it was still writing when the latest part arrived
    int64_t arrived;       // -1 until seen
    int64_t first_arrived; // the same for its first part
    uint32_t channel;
    uint32_t position, bytes, taken;
    uint32_t flags; // the event's
    uint8_t cause;
    bool returned;  // the call is over
    bool stalled;   // the call has had to wait for room
    bool delivered; // it has woken a reader
};

struct channel {
    GQueue sends;         // unread, oldest first; reference-counted
    struct send *closing; // the last close that reads have gone past
    bool counted_from_empty;
    bool may_be_full; // its last write was cut short, or had no known length
    bool is_opening;  // it has been connected, and nothing has been written to it
    struct origin last_read;
    int64_t filled;         // when an outsider last wrote to it while it was empty
    struct reading request; // the read that the next reply answers
    struct reading call;    // the last write of the client that reads replies here
    uint32_t answered_by;   // who last replied to it
    int64_t read_after_any; // when the last reader's wait for any of several things had ended
};

struct match {
    struct send send; // as it was before this read
    bool found, inferred;
};

struct channel *channel_of(struct live *live, uint32_t resource);
// When the first byte of this read arrived, or -1. To be asked before match_read().
int64_t first_arrival(const struct channel *channel, const struct event *read);
// Finds the write of a read's last byte, and forgets what has now been read.
struct match match_read(struct channel *channel, const struct event *event);
// In messages.c.
// A task's first write after a wait shows that it waited for room, if its last one found none.
void explain_wait_for_room(struct live *live, struct life *life, const struct event *send);
// Or for the connection, if it is the first write there.
void explain_wait_for_connection(struct life *life, const struct event *send);
void remember_timer(struct live *live, struct life *task, const struct event *event);
