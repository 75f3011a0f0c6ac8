// Finds requests in the turns that a server and its client take on a connection.
// A part of the forward pass.
#pragma once

#include "causal/live.h"

struct turns *turns_new(struct db *db);
// Stores the turns that are still open, ranks all requests, and frees the state.
void turns_finish(struct turns *turns);
// Events were lost, so no open turn can be followed further.
void turns_interrupt(struct turns *turns);

// A server has made the read `read`, whose first byte came at `arrived`, or -1 if that was not
// seen.
void turn_read(struct live *live, struct life *life, const struct event *event, struct reading read,
               int64_t arrived);
// A server begins a write.
void turn_write(struct live *live, struct life *life, uint32_t requests_channel);
// An actor runs again, perhaps in a write that had to wait for room.
void turn_resume(struct live *live, const struct life *life);
void turn_close(struct live *live, struct life *life, uint32_t requests_channel);

// Marks a wait that has just ended, if the server of another connection held it up.
void note_rivalry(struct live *live, struct life *life);
