#include "store/requests.h"

enum { REQUEST_COLUMNS = 10 };

struct db_batch *request_batch_new(struct db *db)
{
    return db_batch_new(db, "_requests", REQUEST_COLUMNS);
}

void request_batch_add(struct db_batch *batch, const struct request *request)
{
    const int64_t row[REQUEST_COLUMNS] = {
        request->id,
        request->group,
        request->start,
        request->duration < 0 ? DB_NULL : request->duration,
        null_if_zero(request->pid),
        null_if_zero(request->actor),
        request->flags,
        request->first_read.actor,
        request->first_read.ts - request->start,
        request->channel,
    };
    db_batch_add(batch, row);
}

// Times from a damaged file are cut, so that sums of them cannot overflow.
static int64_t time_at(sqlite3_stmt *row, int column)
{
    int64_t ns = sqlite3_column_int64(row, column);
    return CLAMP(ns, 0, INT64_C(1) << 57);
}

bool request_next(struct db *db, sqlite3_stmt *row, struct request *request)
{
    if (!db_next(db, row))
        return false;
    *request = (struct request){
        .id = sqlite3_column_int64(row, 0),
        .group = sqlite3_column_int64(row, 1),
        .start = time_at(row, 2),
        .duration = sqlite3_column_type(row, 3) == SQLITE_NULL ? -1 : time_at(row, 3),
        .pid = sqlite3_column_int64(row, 4),
        .actor = sqlite3_column_int64(row, 5),
        .flags = sqlite3_column_int64(row, 6),
        .first_read = {sqlite3_column_int64(row, 7), time_at(row, 2) + time_at(row, 8)},
        .channel = sqlite3_column_int64(row, 9),
    };
    return true;
}

bool request_with_id(struct db *db, uint32_t id, struct request *request)
{
    sqlite3_stmt *row = db_query(db, "SELECT * FROM _requests WHERE id = ?", DB_INT(id));
    bool found = request_next(db, row, request);
    sqlite3_reset(row);
    return found;
}

// Requests from connections come after all others, and are numbered in the order of their reads.
bool request_first_read_at(struct db *db, struct reading read, struct request *request)
{
    int64_t low = 1, high = db_int(db, 0, "SELECT max(id) FROM _requests");
    for (high = MIN(high, UINT32_MAX); low <= high;) {
        int64_t middle = low + (high - low) / 2;
        sqlite3_stmt *row =
            db_query(db, "SELECT * FROM _requests WHERE id >= ? ORDER BY id", DB_INT(middle));
        bool found = request_next(db, row, request);
        sqlite3_reset(row);
        if (found && request->first_read.actor == read.actor && request->first_read.ts == read.ts)
            return true;
        if (found && (!request->first_read.actor || request->first_read.ts < read.ts))
            low = middle + 1;
        else
            high = middle - 1;
    }
    return false;
}

uint32_t request_group_intern(struct db *db, GHashTable *known, const char *source,
                              const char *name)
{
    g_autofree char *key = g_strconcat(source, " ", name, NULL);
    uint32_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(known, key));
    if (id)
        return id;
    db_run(db, "INSERT INTO request_groups (name, source) VALUES (?, ?)", DB_TEXT(name),
           DB_TEXT(source));
    id = sqlite3_last_insert_rowid(db_handle(db));
    g_hash_table_insert(known, g_steal_pointer(&key), GSIZE_TO_POINTER(id));
    return id;
}

int64_t rank_of_percentile(double percent, int64_t count)
{
    const int64_t whole = 1000000;
    int64_t parts = (int64_t)(percent * (double)whole / 100 + 0.5); // NOLINT: never negative
    return MAX((parts * count + whole - 1) / whole - 1, 0);
}

static int64_t duration_at(struct db *db, int64_t group, double percent, int64_t count)
{
    return db_int(db, 0,
                  "SELECT dur_ns FROM _requests WHERE group_id = ? AND dur_ns NOT NULL"
                  " ORDER BY dur_ns DESC LIMIT 1 OFFSET ?",
                  DB_INT(group), DB_INT(count - 1 - rank_of_percentile(percent, count)));
}

void requests_rank(struct db *db)
{
    db_script(db, "CREATE INDEX _requests_by_duration ON _requests (group_id, dur_ns, flags)");
    sqlite3_stmt *row =
        db_query(db, "SELECT group_id, count(dur_ns), count(*) - count(dur_ns), sum(dur_ns),"
                     " sum(flags & 2 != 0), sum(flags & 1 = 0) FROM _requests GROUP BY group_id");
    while (db_next(db, row)) {
        int64_t group = sqlite3_column_int64(row, 0), count = sqlite3_column_int64(row, 1);
        db_run(db,
               "UPDATE request_groups SET count = ?, unanswered = ?,"
               " overlapped = iif(source = 'socket', ?, NULL),"
               " unseen_arrivals = iif(source = 'socket', ?, NULL) WHERE id = ?",
               DB_INT(count), DB_INT(sqlite3_column_int64(row, 2)),
               DB_INT(sqlite3_column_int64(row, 4)), DB_INT(sqlite3_column_int64(row, 5)),
               DB_INT(group));
        if (count)
            db_run(db,
                   "UPDATE request_groups SET total_ns = ?, p50_ns = ?, p99_ns = ?, max_ns = ?"
                   " WHERE id = ?",
                   DB_INT(sqlite3_column_int64(row, 3)), DB_INT(duration_at(db, group, 50, count)),
                   DB_INT(duration_at(db, group, 99, count)),
                   DB_INT(duration_at(db, group, 100, count)), DB_INT(group));
    }
}
