#include "store/chunk.h"

#include <string.h>

#include "store/progress.h"

// clang-format off
#define EVENT_FIELDS(X) \
    X(ts) X(kind) X(actor) X(cpu) X(resource) X(flags) X(bytes) X(other) X(stack) X(cause) \
    X(call) X(context) X(value) X(reverse)
// clang-format on

enum { LONGEST_VARINT = 10, FIELD_COUNT = 14, TIME_BITS = 58 };

static uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = value | 0x80;
    *out++ = value;
    return out;
}

void chunk_append(GByteArray *chunk, const struct event *given)
{
    // A timer set for "never" must not make the whole trace read as damaged.
    struct event bounded = *given, *event = &bounded;
    bounded.ts = CLAMP(given->ts, 0, (INT64_C(1) << TIME_BITS) - 1);
    bounded.value = CLAMP(given->value, 0, (INT64_C(1) << TIME_BITS) - 1);
    uint8_t bytes[LONGEST_VARINT * (FIELD_COUNT + 1)];
    unsigned mask = 0, bit = 0;
#define NOTE(field) mask |= (event->field != 0) << bit++;
    EVENT_FIELDS(NOTE)
    uint8_t *out = put_varint(bytes, mask);
#define PUT(field)    \
    if (event->field) \
        out = put_varint(out, event->field);
    EVENT_FIELDS(PUT)
    g_byte_array_append(chunk, bytes, out - bytes);
}

struct input {
    const uint8_t *next, *end;
    bool damaged;
};

static uint64_t take_varint(struct input *input)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && input->next < input->end; shift += 7) {
        uint8_t byte = *input->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    input->damaged = true;
    return 0;
}

static bool take_event(struct input *input, struct event *event)
{
    uint64_t mask = take_varint(input), bit = 0;
#define TAKE(field) \
    event->field = (typeof(event->field))(mask >> bit++ & 1 ? take_varint(input) : 0);
    EVENT_FIELDS(TAKE)
    return !input->damaged && event->kind < EVENT_KIND_COUNT && event->cause < CAUSE_COUNT &&
           event->context < CONTEXT_COUNT && (uint64_t)event->ts >> TIME_BITS == 0 &&
           (uint64_t)event->value >> TIME_BITS == 0;
}

static int by_time_then_cpu(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return a->ts != b->ts ? (a->ts > b->ts) - (a->ts < b->ts) : a->cpu - b->cpu;
}

struct turn {
    int64_t chunk, first_ns;
    int64_t place;
    int64_t horizon; // the earliest time in any chunk after it
};

static int by_place(const void *left, const void *right)
{
    const struct turn *a = left, *b = right;
    return (a->place > b->place) - (a->place < b->place);
}

// Chunks are replayed in the order of their writing, but one of late events comes at its time.
static GArray *turns_of(struct db *raw)
{
    GArray *turns = g_array_new(false, false, sizeof(struct turn));
    int64_t reached = 0, earliest = INT64_MAX;
    for (sqlite3_stmt *row = db_query(raw, "SELECT id, first_ns FROM _chunks ORDER BY id");
         db_next(raw, row);) {
        struct turn turn = {.chunk = sqlite3_column_int64(row, 0),
                            .first_ns = sqlite3_column_int64(row, 1)};
        reached = MAX(reached, turn.first_ns);
        turn.place = turn.first_ns < reached - LATE_NS ? turn.first_ns : reached;
        g_array_append_val(turns, turn);
    }
    g_array_sort(turns, by_place); // stable
    for (size_t i = turns->len; i--;) {
        struct turn *turn = &g_array_index(turns, struct turn, i);
        turn->horizon = earliest;
        earliest = MIN(earliest, turn->first_ns);
    }
    return turns;
}

// Appends a chunk's events, moving each back past the few that it should precede.
// Returns false if it is damaged. Sets *unsorted if some event was too far from its place.
static bool append_chunk(GArray *held, sqlite3_stmt *row, bool *unsorted)
{
    enum { NEAR = 64 };
    struct input input = {.next = sqlite3_column_blob(row, 0)};
    if (!input.next)
        return true;
    input.end = input.next + sqlite3_column_bytes(row, 0);
    while (input.next < input.end) {
        struct event event;
        if (!take_event(&input, &event))
            return false;
        g_array_append_val(held, event);
        struct event *events = (struct event *)held->data;
        size_t last = held->len - 1, place = last;
        while (place && last - place < NEAR && by_time_then_cpu(&events[place - 1], &event) > 0)
            place--;
        if (last - place == NEAR) {
            *unsorted = true;
        } else if (place != last) {
            memmove(&events[place + 1], &events[place], (last - place) * sizeof(event));
            events[place] = event;
        }
    }
    return true;
}

bool chunks_replay(struct db *raw, void (*handle)(const struct event *, void *), void *data,
                   GError **error)
{
    PHASE("reading the events");
    g_autoptr(GArray) turns = turns_of(raw);
    g_autoptr(GArray) held = g_array_new(false, false, sizeof(struct event));
    for (size_t i = 0; i < turns->len; i++) {
        struct turn turn = g_array_index(turns, struct turn, i);
        sqlite3_stmt *row =
            db_query(raw, "SELECT events FROM _chunks WHERE id = ?", DB_INT(turn.chunk));
        bool unsorted = false, intact = !db_next(raw, row) || append_chunk(held, row, &unsorted);
        sqlite3_reset(row);
        if (!intact)
            return fail(error, "the recorded events are damaged");
        if (unsorted)
            g_array_sort(held, by_time_then_cpu); // stable
        unsigned done = 0;
        for (; done < held->len && g_array_index(held, struct event, done).ts < turn.horizon;
             done++)
            handle(&g_array_index(held, struct event, done), data);
        g_array_remove_range(held, 0, done);
        progress_at((int64_t)i + 1, turns->len);
    }
    return db_check(raw, error);
}
