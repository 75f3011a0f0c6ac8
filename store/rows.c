#include "store/rows.h"

enum { SPAN_COLUMNS = 24, MESSAGE_COLUMNS = 13, CACHED_ACTORS = 256, CACHED_SPANS = 64 };

// Times from a damaged file are cut to this, so that sums of them cannot overflow.
#define LATEST_NS (INT64_C(1) << 58)

struct span_block {
    uint32_t actor;
    int count;
    int64_t before; // the block holds the last `count` spans that start before this
    struct span spans[CACHED_SPANS]; // latest first
};

struct span_cursor {
    struct db *db;
    struct span_block *blocks[CACHED_ACTORS];
};

// Times and serials are stored as differences from the row's own, which SQLite packs smaller.
static int64_t difference(bool present, int64_t own, int64_t other)
{
    return present ? own - other : DB_NULL;
}

struct db_batch *span_batch_new(struct db *db)
{
    return db_batch_new(db, "_spans", SPAN_COLUMNS);
}

void span_batch_add(struct db_batch *batch, const struct span *span)
{
    const struct origin *waker = &span->waker;
    const int64_t row[SPAN_COLUMNS] = {
        span->actor,
        span->start,
        span->serial,
        span->woke - span->start,
        span->ran - span->woke,
        span->end - span->ran,
        span->flags,
        null_if_zero(span->cause),
        null_if_zero(span->resource),
        null_if_zero(span->stack),
        null_if_zero(span->call),
        null_if_zero(span->context),
        null_if_zero(waker->actor),
        difference(waker->serial, span->serial, waker->serial),
        difference(waker->actor, span->woke, waker->ts),
        null_if_zero(waker->stack),
        difference(span->due, span->due, span->start),
        null_if_zero(waker->request.actor),
        difference(waker->request.actor, span->woke, waker->request.ts),
        span->cpu < 0 ? DB_NULL : span->cpu,
        null_if_zero(span->partner),
        null_if_zero(span->behind[0]),
        null_if_zero(span->behind[1]),
        null_if_zero(span->behind[2]),
    };
    db_batch_add(batch, row);
}

struct db_batch *message_batch_new(struct db *db)
{
    return db_batch_new(db, "_messages", MESSAGE_COLUMNS);
}

void message_batch_add(struct db_batch *batch, const struct message *message)
{
    const struct origin *sender = &message->sender;
    const int64_t row[MESSAGE_COLUMNS] = {
        message->read.actor,
        message->read.ts,
        message->serial,
        message->flags,
        message->cause,
        null_if_zero(message->resource),
        message->resource || message->bytes ? message->bytes : DB_NULL,
        null_if_zero(sender->actor),
        difference(sender->serial, message->serial, sender->serial),
        difference(sender->actor, message->arrived, sender->ts),
        difference(message->arrived >= 0, message->read.ts, message->arrived),
        null_if_zero(sender->request.actor),
        difference(sender->request.actor, message->read.ts, sender->request.ts),
    };
    db_batch_add(batch, row);
}

struct columns {
    sqlite3_stmt *row;
    int next;
};

static int64_t take(struct columns *columns)
{
    int64_t value = sqlite3_column_int64(columns->row, columns->next++);
    return CLAMP(value, -LATEST_NS, LATEST_NS);
}

static int64_t take_length(struct columns *columns)
{
    int64_t value = take(columns);
    return MAX(value, 0);
}

static bool is_present(const struct columns *columns)
{
    return sqlite3_column_type(columns->row, columns->next) != SQLITE_NULL;
}

// Undoes difference().
static int64_t take_relative(struct columns *columns, int64_t own, int64_t absent)
{
    bool present = is_present(columns);
    int64_t value = own - take(columns);
    return present ? value : absent;
}

static uint8_t take_cause(struct columns *columns)
{
    int64_t cause = take_length(columns);
    return cause < CAUSE_COUNT ? cause : CAUSE_UNKNOWN;
}

static void read_span(sqlite3_stmt *row, struct span *span)
{
    struct columns columns = {row, 0};
    span->actor = take(&columns);
    span->start = take(&columns);
    span->serial = take(&columns);
    span->woke = span->start + take_length(&columns);
    span->ran = span->woke + take_length(&columns);
    span->end = span->ran + take_length(&columns);
    span->flags = take(&columns);
    span->cause = take_cause(&columns);
    span->resource = take(&columns);
    span->stack = take(&columns);
    span->call = take(&columns);
    span->context = take(&columns);
    span->waker.actor = take(&columns);
    span->waker.serial = take_relative(&columns, span->serial, 0);
    span->waker.ts = span->woke - take_length(&columns);
    span->waker.stack = take(&columns);
    span->due = -take_relative(&columns, -span->start, 0);
    span->waker.request.actor = take(&columns);
    span->waker.request.ts = take_relative(&columns, span->woke, 0);
    span->cpu = (int32_t)-take_relative(&columns, 0, 1);
    span->partner = take(&columns);
    for (int i = 0; i < MAX_BEHIND; i++)
        span->behind[i] = take(&columns);
}

struct span_cursor *span_cursor_new(struct db *db)
{
    struct span_cursor *cursor = g_new0(struct span_cursor, 1);
    cursor->db = db;
    return cursor;
}

void span_cursor_free(struct span_cursor *cursor)
{
    for (int i = 0; cursor && i < CACHED_ACTORS; i++)
        g_free(cursor->blocks[i]);
    g_free(cursor);
}

static const struct span *find_in_block(const struct span_block *block, int64_t ts)
{
    int low = 0, high = block->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (block->spans[middle].start < ts)
            high = middle;
        else
            low = middle + 1;
    }
    return low < block->count ? &block->spans[low] : NULL;
}

static void fill_block(struct db *db, struct span_block *block, uint32_t actor, int64_t ts)
{
    // Read further ahead the longer the walk stays with this actor.
    int wanted = block->actor == actor ? MIN(block->count * 2 + 2, CACHED_SPANS) : 2;
    sqlite3_stmt *row = db_query(
        db, "SELECT * FROM _spans WHERE actor_id = ? AND start_ns < ? ORDER BY start_ns DESC",
        DB_INT(actor), DB_INT(ts));
    block->actor = actor;
    block->before = ts;
    for (block->count = 0; block->count < wanted && db_next(db, row); block->count++)
        read_span(row, &block->spans[block->count]);
    sqlite3_reset(row);
}

bool span_before(struct span_cursor *cursor, uint32_t actor, int64_t ts, struct span *span)
{
    struct span_block **slot = &cursor->blocks[actor % CACHED_ACTORS];
    if (!*slot)
        *slot = g_new0(struct span_block, 1);
    struct span_block *block = *slot;
    const struct span *found =
        block->actor == actor && ts <= block->before ? find_in_block(block, ts) : NULL;
    if (!found) {
        fill_block(cursor->db, block, actor, ts);
        found = find_in_block(block, ts);
    }
    if (found)
        *span = *found;
    return found;
}

sqlite3_stmt *spans_between(struct db *db, uint32_t actor, int64_t from, int64_t to)
{
    return db_query(db,
                    "SELECT * FROM _spans WHERE actor_id = ?1 AND start_ns < ?3"
                    " AND start_ns >= ifnull((SELECT max(start_ns) FROM _spans"
                    "  WHERE actor_id = ?1 AND start_ns <= ?2), ?2) ORDER BY start_ns",
                    DB_INT(actor), DB_INT(from), DB_INT(to));
}

bool span_next(struct db *db, sqlite3_stmt *row, struct span *span)
{
    if (!db_next(db, row))
        return false;
    read_span(row, span);
    return true;
}

bool message_next(struct db *db, sqlite3_stmt *row, struct message *message)
{
    if (!db_next(db, row))
        return false;
    struct columns columns = {row, 0};
    *message = (struct message){0};
    message->read.actor = take(&columns);
    message->read.ts = take(&columns);
    message->serial = take(&columns);
    message->flags = take(&columns);
    message->cause = take_cause(&columns);
    message->resource = take(&columns);
    message->bytes = take(&columns);
    message->sender.actor = take(&columns);
    message->sender.serial = take_relative(&columns, message->serial, 0);
    int64_t transit = take_length(&columns);
    int64_t arrived = take_relative(&columns, message->read.ts, -1);
    message->arrived = MIN(arrived, message->read.ts);
    message->sender.ts = message->arrived - transit;
    message->sender.request.actor = take(&columns);
    message->sender.request.ts = take_relative(&columns, message->read.ts, 0);
    return true;
}

sqlite3_stmt *messages_before(struct db *db, uint32_t actor, int64_t ts)
{
    return db_query(
        db, "SELECT * FROM _messages WHERE actor_id = ? AND read_ns < ? ORDER BY read_ns DESC",
        DB_INT(actor), DB_INT(ts));
}

bool message_at(struct db *db, struct reading read, struct message *message)
{
    sqlite3_stmt *row = db_query(db, "SELECT * FROM _messages WHERE actor_id = ? AND read_ns = ?",
                                 DB_INT(read.actor), DB_INT(read.ts));
    bool found = message_next(db, row, message);
    sqlite3_reset(row);
    return found;
}

bool release_between(struct db *db, uint32_t lock, int64_t after, int64_t before,
                     struct origin *release)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT actor_id, ts_ns FROM _releases WHERE resource_id = ?"
                                 " AND ts_ns > ? AND ts_ns < ? ORDER BY ts_ns DESC",
                                 DB_INT(lock), DB_INT(after), DB_INT(before));
    if (!db_next(db, row))
        return false;
    struct columns columns = {row, 0};
    *release = (struct origin){0};
    release->actor = take(&columns);
    release->ts = take(&columns);
    sqlite3_reset(row);
    return true;
}
