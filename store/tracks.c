#include "store/tracks.h"

// A row of up to about 1,000 bytes needs no overflow page.
enum { FULL_BYTES = 900, WORTH_A_ROW_BYTES = 64, NUMBER_BYTES = 10 };

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = number | 0x80;
    *at++ = number;
    return at;
}

void track_add(struct track *track, int64_t start, int64_t end, enum state state, uint32_t actor)
{
    if (end <= start)
        return;
    if (!track->bytes)
        *track = (struct track){.bytes = g_byte_array_new(), .start = start};
    bool new_actor = actor != track->actor;
    uint8_t packed[2 * NUMBER_BYTES];
    uint8_t *at = put_number(packed, (uint64_t)(end - start) << PHASE_LENGTH_SHIFT |
                                         (new_actor ? PHASE_NEW_ACTOR : 0) | state);
    if (new_actor)
        at = put_number(at, actor);
    track->actor = actor;
    g_byte_array_append(track->bytes, packed, at - packed);
}

bool track_is_full(const struct track *track)
{
    return track->bytes && track->bytes->len >= FULL_BYTES;
}

GBytes *track_take(struct track *track)
{
    return g_byte_array_free_to_bytes(g_steal_pointer(&track->bytes));
}

void track_store(struct db *db, uint32_t actor, int64_t start, GBytes *block)
{
    db_run(db, "INSERT INTO _tracks VALUES (?, ?, ?)", DB_INT(actor), DB_INT(start),
           DB_BLOB(g_bytes_get_data(block, NULL), g_bytes_get_size(block)));
}

static void flush(struct db *db, struct track *track, uint32_t actor)
{
    g_autoptr(GBytes) block = track_take(track);
    track_store(db, actor, track->start, block);
}

void track_add_span(struct db *db, struct track *track, const struct span *span)
{
    track_add(track, span->start, span->woke,
              span->flags & SPAN_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING, 0);
    track_add(track, span->woke, span->ran, STATE_READY, 0);
    track_add(track, span->ran, span->end, STATE_RUNNING, 0);
    if (track_is_full(track))
        flush(db, track, span->actor);
}

void track_finish(struct db *db, struct track *track, uint32_t actor)
{
    if (track->bytes && track->bytes->len >= WORTH_A_ROW_BYTES)
        flush(db, track, actor);
    g_clear_pointer(&track->bytes, g_byte_array_unref);
}

sqlite3_stmt *track_blocks(struct db *db, uint32_t actor, int64_t from, int64_t to)
{
    return db_query(db,
                    "SELECT start_ns, phases FROM _tracks WHERE actor_id = ?1 AND start_ns < ?3"
                    " AND start_ns >= ifnull((SELECT max(start_ns) FROM _tracks"
                    "  WHERE actor_id = ?1 AND start_ns <= ?2), ?2) ORDER BY start_ns",
                    DB_INT(actor), DB_INT(from), DB_INT(to));
}
