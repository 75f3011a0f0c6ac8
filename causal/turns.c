// A turn is everything that a server reads from a connection before it next writes there, and
// everything that it then writes before it reads again. It lasts from the arrival of its first byte
// to the start of its last write. No payload is seen, so the rules are about order alone.
#include "causal/turns.h"

#include <string.h>

#include "causal/streams.h"
#include "store/requests.h"

// A handshake can overlap the first request. After a second overlap, a connection's next turns are
// in doubt too, since most overlaps of streams that share it leave no sign.
enum { TURNS_IN_DOUBT = 16 };

// One write of a reply.
struct write {
    uint32_t actor; // 0 for none
    int64_t ts;
};

struct connection {
    struct request turn; // its id is 0 between turns
    struct write last;
    // The write before the writer last sat idle. The reply ended there if the rest is a farewell.
    struct write before_pause;
    int64_t sleeps; // the count of the actor that last read or wrote here
    uint32_t group, pid;
    uint32_t overlaps, turns_in_doubt;
    uint32_t pauses; // between the writes of this reply
    bool has_served, read_with_pauses;
    bool client_left; // it has closed its side
};

struct turns {
    struct db *db;
    struct db_batch *rows;
    GHashTable *connections; // the channel of its requests -> struct connection
    GHashTable *leaders;     // pid -> its main thread
    GHashTable *groups;
    uint32_t last_id;
};

struct turns *turns_new(struct db *db)
{
    struct turns *turns = g_new(struct turns, 1);
    *turns = (struct turns){.db = db,
                            .rows = request_batch_new(db),
                            .connections = id_map_new(g_free),
                            .groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                            .leaders = id_map_new(NULL),
                            .last_id = db_int(db, 0, "SELECT max(id) FROM _requests")};
    for (sqlite3_stmt *row = db_query(db, "SELECT pid, id FROM _actors WHERE pid = tid");
         db_next(db, row);)
        id_map_put_number(turns->leaders, sqlite3_column_int64(row, 0),
                          sqlite3_column_int64(row, 1));
    return turns;
}

// The address that clients connect to, out of a channel's name. NULL for a socket pair.
static const char *address_in(const char *channel)
{
    const char *arrow = g_str_has_prefix(channel, "tcp ") ? strstr(channel, " -> ") : NULL;
    if (arrow)
        return arrow + strlen(" -> ");
    return g_str_has_prefix(channel, "unix ") ? channel + strlen("unix ") : NULL;
}

// Requests are alike if processes of one name take them at one address.
static void find_group(struct turns *turns, struct connection *connection, bool answered)
{
    struct db *db = turns->db;
    g_autofree char *channel =
        db_text(db, "SELECT name FROM _resources WHERE id = ?", DB_INT(connection->turn.channel));
    const char *address = channel ? address_in(channel) : NULL;
    // Socket pairs mostly carry wakeups, which nobody is meant to answer.
    if (!answered && !address)
        return;
    uint32_t reader = connection->turn.first_read.actor;
    connection->pid = db_int(db, 0, "SELECT pid FROM _actors WHERE id = ?", DB_INT(reader));
    g_autofree char *process =
        db_text(db, "SELECT name FROM _actors WHERE id = ?",
                DB_INT(id_map_number(turns->leaders, connection->pid) ?: reader));
    g_autofree char *name =
        g_strdup_printf("%s on %s", process ?: "a process", address ?: "a socket pair");
    connection->group = request_group_intern(db, turns->groups, "socket", name);
}

static void note_overlap(struct connection *connection)
{
    connection->turn.flags |= REQUEST_OVERLAPPED;
    if (connection->overlaps++)
        connection->turns_in_doubt = TURNS_IN_DOUBT;
}

static void store_turn(struct turns *turns, struct connection *connection)
{
    struct request *turn = &connection->turn;
    turn->actor = connection->last.actor;
    turn->duration = turn->actor ? connection->last.ts - turn->start : -1;
    // An event loop that pauses in both directions may be serving streams that share a connection.
    if (connection->read_with_pauses && connection->pauses)
        note_overlap(connection);
    if (!connection->group)
        find_group(turns, connection, turn->actor);
    turn->group = connection->group;
    turn->pid = connection->pid;
    if (connection->turns_in_doubt) {
        turn->flags |= REQUEST_OVERLAPPED;
        connection->turns_in_doubt--;
    }
    if (turn->group)
        request_batch_add(turns->rows, turn);
    *connection = (struct connection){.group = connection->group,
                                      .pid = connection->pid,
                                      .overlaps = connection->overlaps,
                                      .turns_in_doubt = connection->turns_in_doubt,
                                      .has_served = true};
}

static void end_connection(struct turns *turns, uint32_t channel, struct connection *connection)
{
    if (connection->last.actor)
        store_turn(turns, connection);
    id_map_remove(turns->connections, channel);
}

void turn_read(struct live *live, struct life *life, const struct event *event, struct reading read,
               int64_t arrived)
{
    struct turns *turns = live->turns;
    struct connection *connection = id_map_get(turns->connections, event->resource);
    // A client may close its side before the reply, and still be waiting for it.
    if (connection && event->flags & EVENT_CLOSING && connection->turn.id &&
        !connection->last.actor)
        connection->client_left = true;
    else if (connection && event->flags & EVENT_CLOSING)
        end_connection(turns, event->resource, connection);
    life->served.ts = read.ts;
    if (event->flags & (EVENT_OPENING | EVENT_CLOSING))
        return;
    life->served = (typeof(life->served)){read.ts, event->resource, true};
    if (!connection) {
        connection = g_new0(struct connection, 1);
        id_map_put(turns->connections, event->resource, connection);
    }
    uint32_t overlap = 0;
    if (connection->last.actor) {
        overlap = arrived >= 0 && arrived < connection->last.ts ? REQUEST_OVERLAPPED : 0;
        if (overlap)
            note_overlap(connection);
        store_turn(turns, connection);
    }
    if (connection->turn.id)
        connection->read_with_pauses |=
            connection->sleeps != life->blocked_count && (life->any.woke || life->is_task);
    else
        connection->turn =
            (struct request){.id = ++turns->last_id,
                             .start = arrived >= 0 ? MIN(arrived, read.ts) : read.ts,
                             .flags = overlap | (arrived >= 0 ? REQUEST_ARRIVAL_SEEN : 0),
                             .first_read = read,
                             .channel = event->resource};
    connection->sleeps = life->blocked_count;
}

// The server had gone idle after its reply, and writes again only because another client has
// spoken: that is news for a subscriber.
static bool is_push(const struct life *life, uint32_t channel)
{
    return life->any.woke && life->last_read.is_request && life->last_read.channel != channel &&
           life->last_read.channel == life->any.resource;
}

// Whether the server has been making more of the reply since `since`, and not just sitting idle.
static bool was_at_work(struct live *live, const struct life *life, int64_t since)
{
    const struct channel *input = id_map_get(live->channels, life->last_read.channel);
    return (input && !life->last_read.is_request && input->last_read.ts > since) ||
           (!life->any.woke && life->span.cause != CAUSE_SOCKET && !life->span.resource) ||
           life->span.cause == CAUSE_DISK;
}

void turn_write(struct live *live, struct life *life, uint32_t channel)
{
    struct connection *connection = id_map_get(live->turns->connections, channel);
    life->served.ts = live->now;
    life->served.owes_reply &= life->served.channel != channel;
    // A greeting, or the reply to a request from before the capture.
    if (!connection || !connection->turn.id)
        return;
    bool paused = connection->last.actor && (connection->last.actor != life->actor ||
                                             connection->sleeps != life->blocked_count);
    if (paused && is_push(life, channel)) {
        store_turn(live->turns, connection);
        return;
    }
    if (paused) {
        connection->before_pause =
            was_at_work(live, life, connection->last.ts) ? (struct write){0} : connection->last;
        connection->pauses++;
    }
    connection->last = (struct write){life->actor, live->now};
    connection->sleeps = life->blocked_count;
}

void turn_resume(struct live *live, const struct life *life)
{
    if (!life->sending || !(life->sending->flags & EVENT_SERVER) ||
        !(life->span.flags & SPAN_FOR_ROOM) || life->span.resource != life->sending->channel)
        return;
    struct connection *connection = id_map_get(live->turns->connections, life->served.channel);
    if (!connection || connection->last.actor != life->actor ||
        connection->last.ts < life->sending->origin.ts)
        return;
    connection->last.ts = live->now;
    connection->sleeps = life->blocked_count;
}

void turn_close(struct live *live, struct life *life, uint32_t channel)
{
    struct connection *connection = id_map_get(live->turns->connections, channel);
    if (!connection)
        return;
    // A server that ends a lasting connection says so first: at a timeout, or as it shuts down.
    if (connection->has_served && connection->pauses == 1 && connection->before_pause.actor &&
        connection->sleeps == life->blocked_count)
        connection->last = connection->before_pause;
    end_connection(live->turns, channel, connection);
}

// Servers of different clients do not work for each other, so one can only have had what the other
// wanted, such as a row of a database. A message between them may be real work, though.
void note_rivalry(struct live *live, struct life *life)
{
    struct span *span = &life->span;
    if (!life->served.owes_reply || span->context != CONTEXT_THREAD ||
        span->flags & (SPAN_MESSAGE | SPAN_IDLE) || span->cause == CAUSE_JOIN || life->woken_by)
        return;
    const struct life *waker = id_map_get(live->lives, span->waker.actor);
    if (waker && waker->served.channel && waker->served.channel != life->served.channel)
        span->flags |= SPAN_RIVAL;
}

static void store_open_turns(struct turns *turns, bool unanswered_too)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, turns->connections);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct connection *connection = value;
        if (connection->last.actor ||
            (unanswered_too && connection->turn.id && !connection->client_left))
            store_turn(turns, connection);
    }
    g_hash_table_remove_all(turns->connections);
}

void turns_interrupt(struct turns *turns)
{
    store_open_turns(turns, false);
}

void turns_finish(struct turns *turns)
{
    store_open_turns(turns, true);
    db_batch_finish(turns->rows);
    requests_rank(turns->db);
    g_hash_table_unref(turns->connections);
    g_hash_table_unref(turns->groups);
    g_hash_table_unref(turns->leaders);
    g_free(turns);
}
