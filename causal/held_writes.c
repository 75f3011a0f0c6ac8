// Writes that the sender's own TCP held back until an acknowledgement came.
#include "causal/streams.h"

enum { LEAST_DELAY_NS = 1000000 }; // no timer of TCP's is finer

void on_held(struct live *live, const struct event *event)
{
    const struct channel *channel = id_map_get(live->channels, event->resource);
    const struct send *held = NULL;
    for (const GList *link = channel ? channel->sends.tail : NULL; link; link = link->prev) {
        const struct send *send = link->data;
        if (!send->origin.actor || send->flags & (EVENT_OPENING | EVENT_CLOSING))
            continue;
        held = send;
        if ((int32_t)((uint32_t)event->value - send->position) >= 0)
            break;
    }
    // An acknowledgement that came as soon as it could was not delayed.
    int64_t round_trip = (int64_t)event->bytes * 1000;
    if (!held || held->arrived >= 0 ||
        live->now - held->origin.ts < round_trip + MAX(round_trip / 2, LEAST_DELAY_NS))
        return;
    // It is found by either direction, since a wait may be for these bytes or for their reply.
    const uint32_t directions[] = {event->resource, event->reverse};
    for (size_t i = 0; i < G_N_ELEMENTS(directions) && directions[i]; i++)
        db_run(live->db, "INSERT OR IGNORE INTO _held_writes VALUES (?, ?, ?, ?, ?, ?)",
               DB_INT(directions[i]), DB_INT(live->now), DB_INT(event->resource),
               DB_INT(held->origin.actor), DB_INT(live->now - held->origin.ts), DB_INT(round_trip));
}
