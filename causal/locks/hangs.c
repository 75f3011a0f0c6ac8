#include "causal/locks/hangs.h"

#include "causal/sentences.h"
#include "causal/units.h"
#include "store/id_map.h"

enum { MOST_HANGS = 1000, MOST_MEMBERS_TOLD = 6, MOST_FRAMES_TOLD = 5, LONGEST_FRAME = 90 };

static int64_t time_at(sqlite3_stmt *row, int column)
{
    int64_t value = sqlite3_column_int64(row, column);
    return CLAMP(value, 0, INT64_C(1) << 58);
}

// `_hangs` and `_cycles` begin with the same columns.
static struct hang read_hang(sqlite3_stmt *row)
{
    uint64_t cause = sqlite3_column_int64(row, 3);
    return (struct hang){.actor = sqlite3_column_int64(row, 0),
                         .start = time_at(row, 1),
                         .end = time_at(row, 2),
                         .cause = cause < CAUSE_COUNT ? cause : CAUSE_UNKNOWN,
                         .resource = sqlite3_column_int64(row, 4),
                         .stack = sqlite3_column_int64(row, 5),
                         .owner = sqlite3_column_int64(row, 6)};
}

static void clear_deadlock(void *deadlock)
{
    g_array_unref(((struct deadlock *)deadlock)->waits);
}

static int by_falling_length(const void *left, const void *right)
{
    const struct deadlock *a = left, *b = right;
    return COMPARE(b->end - b->start, a->end - a->start);
}

static GArray *read_deadlocks(struct db *db)
{
    GArray *deadlocks = g_array_new(false, false, sizeof(struct deadlock));
    g_array_set_clear_func(deadlocks, clear_deadlock);
    int64_t cycle = 0;
    for (sqlite3_stmt *row = db_query(db, "SELECT * FROM _cycles"); db_next(db, row);) {
        struct hang wait = read_hang(row);
        if (!deadlocks->len || cycle != sqlite3_column_int64(row, 7)) {
            struct deadlock next = {0, wait.end, sqlite3_column_int(row, 8), 1,
                                    g_array_new(false, false, sizeof(struct hang))};
            g_array_append_val(deadlocks, next);
            cycle = sqlite3_column_int64(row, 7);
        }
        struct deadlock *deadlock = &g_array_index(deadlocks, struct deadlock, deadlocks->len - 1);
        deadlock->start = MAX(deadlock->start, wait.start);
        g_array_append_val(deadlock->waits, wait);
    }
    return deadlocks;
}

// The same wherever the cycle was entered.
static uint64_t signature_of(const struct deadlock *deadlock)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < deadlock->waits->len; i++) {
        const struct hang *wait = &g_array_index(deadlock->waits, struct hang, i);
        sum += id_hash(GSIZE_TO_POINTER(id_pair(wait->stack, wait->stack ? 0 : wait->resource)));
    }
    return sum;
}

GArray *deadlocks_between(struct analysis *analysis, int64_t from, int64_t to)
{
    GArray *deadlocks = read_deadlocks(analysis->db);
    g_array_sort(deadlocks, by_falling_length);
    g_autoptr(GHashTable) places = id_map_new(NULL); // signature -> index + 1
    for (size_t i = 0; i < deadlocks->len;) {
        const struct deadlock *deadlock = &g_array_index(deadlocks, struct deadlock, i);
        bool within = deadlock->start < to && deadlock->end > from;
        size_t first = id_map_number(places, signature_of(deadlock));
        if (within && !first) {
            id_map_put_number(places, signature_of(deadlock), ++i);
            continue;
        }
        if (within)
            g_array_index(deadlocks, struct deadlock, first - 1).times++;
        g_array_remove_index(deadlocks, i);
    }
    return deadlocks;
}

uint32_t awaited_in_hang(struct db *db, const struct span *span, int64_t *until)
{
    if (!(span->flags & (SPAN_UNENDED | SPAN_INTERRUPTED)) || span->waker.serial ||
        (span->cause != CAUSE_LOCK && span->cause != CAUSE_JOIN))
        return 0;
    // Threads that are killed together die in any order.
    sqlite3_stmt *row = db_query(
        db,
        "SELECT h.owner_id, min(l.end_ns, ifnull(o.end_ns, l.end_ns)) FROM _hangs h"
        " JOIN _lives l ON l.actor_id = h.owner_id LEFT JOIN _hangs o ON o.actor_id = h.owner_id"
        " WHERE h.actor_id = ?1 AND h.start_ns <= ?2 AND h.end_ns > ?2"
        " AND l.end_ns > h.end_ns - (h.end_ns - h.start_ns) / 2"
        " AND NOT EXISTS (SELECT 1 FROM _cycles WHERE actor_id = ?1 AND start_ns = h.start_ns)",
        DB_INT(span->actor), DB_INT(span->start));
    if (!db_next(db, row))
        return 0;
    uint32_t owner = sqlite3_column_int64(row, 0);
    *until = time_at(row, 1);
    sqlite3_reset(row);
    return owner;
}

static void append_callers(GString *text, struct catalog *names, uint32_t stack)
{
    g_autoptr(GPtrArray) frames = catalog_frames(names, stack);
    int told = 0;
    for (size_t i = 0; i < frames->len && told < MOST_FRAMES_TOLD; i++) {
        const struct named_frame *frame = frames->pdata[i];
        if (frame->library)
            continue;
        g_autofree char *label = frame_label(frame);
        g_string_append(text, told++ ? " ← " : " in ");
        append_shortened(text, label, LONGEST_FRAME);
    }
    if (!told)
        append_site(text, names, stack);
}

// Processes that deadlock are often runs of one command.
static void append_party(GString *text, struct catalog *names, uint32_t id)
{
    const struct actor *actor = catalog_actor(names, id);
    append_actor(text, names, id);
    if (actor->command && actor->role == ROLE_TRACED)
        g_string_append_printf(text, " (pid %u)", actor->pid);
}

static void append_owner(GString *text, struct catalog *names, const struct hang *hang)
{
    const struct actor *owner = catalog_actor(names, hang->owner);
    if (!hang->owner) {
        g_string_append(text, ", whose holder is unknown,");
    } else if (hang->owner == hang->actor) {
        g_string_append(text, ", which it holds itself,");
    } else {
        g_string_append(text, ", held by ");
        append_party(text, names, hang->owner);
        if (owner->role != ROLE_TRACED)
            g_string_append_printf(text, " (%s %u, outside the capture)",
                                   owner->pid == owner->tid ? "pid" : "tid", owner->tid);
        else if (owner->ended && owner->end < hang->end - (hang->end - hang->start) / 2)
            g_string_append(text, ", which ended without releasing it");
        g_string_append_c(text, ',');
    }
}

static void append_hang(GString *text, struct catalog *names, const struct hang *hang)
{
    const char *resource = catalog_resource(names, hang->resource)->name;
    append_party(text, names, hang->actor);
    if (hang->cause == CAUSE_LOCK) {
        g_string_append_printf(text, " waits for %s%s", resource ? "the lock " : "a lock",
                               resource ?: "");
        append_owner(text, names, hang);
    } else if (hang->cause == CAUSE_JOIN && hang->owner) {
        g_string_append(text, " waits for the end of ");
        append_party(text, names, hang->owner);
    } else {
        g_string_append_printf(text, " waits (%s%s%s)", cause_word(hang->cause),
                               resource ? ": " : "", resource ?: "");
    }
    append_callers(text, names, hang->stack);
    if (text->str[text->len - 1] == ',')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(text, '.');
}

static void append_headline(GString *text, const struct deadlock *deadlock)
{
    g_string_append_printf(
        text, "A deadlock stood for %s, until %s", DURATION(deadlock->end - deadlock->start),
        deadlock->outcome == CYCLE_OUTLASTED     ? "the capture ended"
        : deadlock->outcome == CYCLE_INTERRUPTED ? "a signal came or the program ended"
                                                 : "a wait timed out or was cancelled");
    if (deadlock->times > 1)
        g_string_append_printf(text, " (the longest of %d alike)", deadlock->times);
    g_string_append_c(text, '.');
}

char *deadlock_text(struct catalog *names, const struct deadlock *deadlock)
{
    GString *text = g_string_new(NULL);
    append_headline(text, deadlock);
    for (size_t i = 0; i < MIN(deadlock->waits->len, MOST_MEMBERS_TOLD); i++) {
        g_string_append_c(text, ' ');
        append_hang(text, names, &g_array_index(deadlock->waits, struct hang, i));
    }
    if (deadlock->waits->len > MOST_MEMBERS_TOLD)
        g_string_append_printf(text, " %u more close the cycle.",
                               deadlock->waits->len - MOST_MEMBERS_TOLD);
    return g_string_free(text, false);
}

static void add_hang(cJSON *array, struct catalog *names, const struct hang *hang)
{
    cJSON *object = json_append_object(array);
    const struct named_frame *site = catalog_site(names, hang->stack);
    cJSON_AddItemToObject(object, "actor", json_actor(names, hang->actor));
    json_int(object, "start_ns", hang->start);
    json_int(object, "dur_ns", hang->end - hang->start);
    json_text(object, "cause", cause_word(hang->cause));
    json_text(object, "resource", catalog_resource(names, hang->resource)->name);
    json_take_text(object, "site", site ? frame_label(site) : NULL);
    cJSON_AddItemToObject(object, "stack", json_stack(names, hang->stack));
    cJSON_AddItemToObject(object, "owner", json_actor(names, hang->owner));
    GString *text = g_string_new(NULL);
    append_hang(text, names, hang);
    json_take_text(object, "text", g_string_free(text, false));
}

cJSON *deadlocks_json(struct analysis *analysis, int64_t from, int64_t to)
{
    g_autoptr(GArray) deadlocks = deadlocks_between(analysis, from, to);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < deadlocks->len; i++) {
        const struct deadlock *deadlock = &g_array_index(deadlocks, struct deadlock, i);
        cJSON *object = json_append_object(array);
        g_autoptr(GString) headline = g_string_new(NULL);
        append_headline(headline, deadlock);
        json_int(object, "start_ns", deadlock->start);
        json_int(object, "dur_ns", deadlock->end - deadlock->start);
        json_text(object, "headline", headline->str);
        json_take_text(object, "text", deadlock_text(analysis->names, deadlock));
        cJSON *waits = cJSON_AddArrayToObject(object, "waits");
        for (size_t k = 0; k < deadlock->waits->len; k++)
            add_hang(waits, analysis->names, &g_array_index(deadlock->waits, struct hang, k));
    }
    return array;
}

cJSON *hangs_json(struct analysis *analysis, int64_t from, int64_t to)
{
    struct db *db = analysis->db;
    cJSON *array = cJSON_CreateArray();
    // Idle threads are killed at every normal exit, and a busy capture ends amid short waits.
    int64_t shortest =
        db_int(db, false, "SELECT 1 FROM _cycles WHERE outcome != ?", DB_INT(CYCLE_ABANDONED))
            ? 0
            : MIN((to - from) / 2, SECOND);
    if (!db_int(
            db, false,
            "SELECT 1 FROM _hangs JOIN _lives l USING (actor_id) WHERE _hangs.start_ns < ?2"
            " AND _hangs.end_ns - max(_hangs.start_ns, ?1) > ?3 AND (cause = ?4 OR NOT l.ended)",
            DB_INT(from), DB_INT(to), DB_INT(shortest), DB_INT(CAUSE_LOCK)))
        return array;
    sqlite3_stmt *row = db_query(db,
                                 "SELECT * FROM _hangs WHERE end_ns > ? AND start_ns < ?"
                                 " ORDER BY cause = ? DESC, cause = ? DESC, start_ns LIMIT ?",
                                 DB_INT(from), DB_INT(to), DB_INT(CAUSE_LOCK), DB_INT(CAUSE_JOIN),
                                 DB_INT(MOST_HANGS));
    while (db_next(db, row)) {
        struct hang hang = read_hang(row);
        add_hang(array, analysis->names, &hang);
    }
    return array;
}
