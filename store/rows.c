#include "store/rows.h"

#include "store/btree/sorter.h"
#include "store/progress.h"

enum { SPAN_COLUMNS = 24, MESSAGE_COLUMNS = 13, CACHED_ACTORS = 256, NEAR_SPANS = 4 };

// Times from a damaged file are cut to this, so that sums of them cannot overflow.
#define LATEST_NS (INT64_C(1) << 58)

struct row_writer {
    struct db *db;
    struct sorter *spans, *messages;
};

// The span that was last found of some actor.
struct bookmark {
    struct scan rows;
    int64_t before; // it is the last that starts before this
    struct span span;
};

struct span_cursor {
    struct db *db;
    struct bookmark marks[CACHED_ACTORS];
};

// Times and serials are stored as differences from the row's own, which SQLite packs smaller.
static int64_t difference(bool present, int64_t own, int64_t other)
{
    return present ? own - other : DB_NULL;
}

struct row_writer *row_writer_new(struct db *db)
{
    struct row_writer *writer = g_new(struct row_writer, 1);
    *writer = (struct row_writer){db, sorter_new(SPAN_COLUMNS), sorter_new(MESSAGE_COLUMNS)};
    return writer;
}

void row_writer_finish(struct row_writer *writer)
{
    {
        PHASE("storing the waits");
        sorter_finish(writer->spans, writer->db, "_spans");
    }
    PHASE("storing the messages");
    sorter_finish(writer->messages, writer->db, "_messages");
    g_free(writer);
}

void row_writer_span(struct row_writer *writer, const struct span *span)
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
    sorter_add(writer->spans, row);
}

void row_writer_message(struct row_writer *writer, const struct message *message)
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
    sorter_add(writer->messages, row);
}

static void *open_spans(struct db *db)
{
    return tree_open(db, "_spans", SPAN_COLUMNS);
}

static void *open_messages(struct db *db)
{
    return tree_open(db, "_messages", MESSAGE_COLUMNS);
}

static struct scan spans_from(struct db *db, uint32_t actor, int64_t ts)
{
    return scan_from(db_companion(db, open_spans, (GDestroyNotify)tree_close), actor, ts);
}

struct columns {
    const int64_t *next;
};

static int64_t take(struct columns *columns)
{
    int64_t value = *columns->next++;
    return value == DB_NULL ? 0 : CLAMP(value, -LATEST_NS, LATEST_NS);
}

static int64_t take_length(struct columns *columns)
{
    int64_t value = take(columns);
    return MAX(value, 0);
}

static bool is_present(const struct columns *columns)
{
    return *columns->next != DB_NULL;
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

static void read_span(const int64_t *row, struct span *span)
{
    struct columns columns = {row};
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
    int64_t cpu = -take_relative(&columns, 0, 1);
    span->cpu = cpu >= 0 && cpu <= UINT16_MAX ? (int32_t)cpu : -1;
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
    g_free(cursor);
}

// Moves the mark back to the last span before `ts`, if that is only a few rows away.
static bool step_back_to(struct bookmark *mark, int64_t ts)
{
    int64_t row[SPAN_COLUMNS];
    struct scan rows = mark->rows;
    for (int i = 0; i < NEAR_SPANS && scan_back(&rows, row); i++) {
        if (rows.key.ts < ts) {
            *mark = (struct bookmark){.rows = rows, .before = ts};
            read_span(row, &mark->span);
            return true;
        }
    }
    return false;
}

bool span_before(struct span_cursor *cursor, uint32_t actor, int64_t ts, struct span *span)
{
    struct bookmark *mark = &cursor->marks[actor % CACHED_ACTORS];
    bool is_behind = mark->rows.tree && mark->rows.key.owner == actor && ts <= mark->before;
    if (!is_behind || (mark->rows.key.ts >= ts && !step_back_to(mark, ts))) {
        struct bookmark fresh = {.rows = spans_from(cursor->db, actor, ts)};
        if (!step_back_to(&fresh, ts))
            return false;
        *mark = fresh;
    }
    // A start that was cut to fit might not be earlier.
    if (mark->span.start >= ts)
        return false;
    *span = mark->span;
    return true;
}

struct span_scan spans_between(struct db *db, uint32_t actor, int64_t from, int64_t to)
{
    int64_t row[SPAN_COLUMNS];
    struct scan holder = spans_from(db, actor, from + (from < INT64_MAX));
    int64_t first = scan_back(&holder, row) ? holder.key.ts : from;
    return (struct span_scan){scan_from(holder.tree, actor, first - (first > INT64_MIN)), to};
}

bool span_next(struct span_scan *spans, struct span *span)
{
    int64_t row[SPAN_COLUMNS];
    if (!scan_forward(&spans->rows, row) || spans->rows.key.ts >= spans->to)
        return false;
    read_span(row, span);
    return true;
}

static void read_message(const int64_t *row, struct message *message)
{
    struct columns columns = {row};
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
}

struct scan messages_before(struct db *db, uint32_t actor, int64_t ts)
{
    return scan_from(db_companion(db, open_messages, (GDestroyNotify)tree_close), actor, ts);
}

bool message_next(struct scan *messages, struct message *message)
{
    int64_t row[MESSAGE_COLUMNS];
    if (!scan_back(messages, row))
        return false;
    read_message(row, message);
    return true;
}

bool message_from(struct db *db, struct reading read, struct message *message)
{
    int64_t row[MESSAGE_COLUMNS];
    struct scan messages = messages_before(db, read.actor, read.ts - 1);
    if (!scan_forward(&messages, row))
        return false;
    read_message(row, message);
    return true;
}

bool message_at(struct db *db, struct reading read, struct message *message)
{
    struct message found;
    if (!message_from(db, read, &found) || found.read.ts != read.ts)
        return false;
    *message = found;
    return true;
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
    const int64_t values[] = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    struct columns columns = {values};
    *release = (struct origin){0};
    release->actor = take(&columns);
    release->ts = take(&columns);
    sqlite3_reset(row);
    return true;
}
