// delayed-ack: a small write that Nagle's algorithm held back for an acknowledgement, which the
// other end was holding back in turn.
#include "causal/findings/inquiry.h"

struct stall {
    const struct step *step;
    uint32_t writer, channel;
    int64_t from, to;
};

// The part of a socket wait that one held write on that connection covers, beyond the round trip.
static bool find_stall(struct db *db, const struct step *step, struct stall *stall)
{
    sqlite3_stmt *row = db_query(db,
                                 "SELECT actor_id, resource_id, max(ts_ns - held_ns + "
                                 "round_trip_ns, ?2), min(ts_ns, ?3) FROM _held_writes"
                                 " WHERE connection_id = ?1 AND ts_ns > ?2 ORDER BY ts_ns",
                                 DB_INT(step->resource), DB_INT(step->start), DB_INT(step->end));
    if (!db_next(db, row))
        return false;
    *stall =
        (struct stall){step, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                       MIN(sqlite3_column_int64(row, 2), step->end), sqlite3_column_int64(row, 3)};
    sqlite3_reset(row);
    return stall->from < stall->to;
}

static void report(struct inquiry *inquiry, const struct stall *longest, int64_t ns, int64_t count)
{
    GString *text = g_string_new(NULL);
    append_actor(text, inquiry->names, longest->writer);
    g_string_append_printf(
        text,
        " wrote twice in a row to %s. Nagle's algorithm held the second write until the peer's"
        " delayed ACK of the first: %s in ",
        catalog_resource(inquiry->names, longest->channel)->name ?: "a socket", DURATION(ns));
    append_count(text, count, "stall");
    g_string_append_printf(text, " of up to %s.", DURATION(longest->to - longest->from));
    // A write has no stack, but the wait that follows it is close by.
    struct span next = {0};
    if (span_before(inquiry->analysis->spans, longest->writer, longest->to, &next) &&
        next.woke >= longest->to && catalog_site(inquiry->names, next.stack)) {
        g_string_append(text, " Meanwhile it waited");
        append_site(text, inquiry->names, next.stack);
        g_string_append_c(text, '.');
    }
    add_finding(
        inquiry,
        (struct finding){
            .kind = "delayed-ack",
            .cost = ns,
            .remedy = "Send each message in one write, or set TCP_NODELAY on the writer's socket.",
            .evidence = sql_evidence("SELECT * FROM held_writes ORDER BY dur_ns DESC LIMIT 20"),
            .start = longest->from,
            .end = longest->to,
            .culprit = longest->writer,
            .delayed = longest->step->actor,
            .resource = longest->channel,
            .stack = next.stack},
        text);
}

void find_delayed_ack(struct inquiry *inquiry)
{
    struct db *db = inquiry->analysis->db;
    if (!db_int(db, false, "SELECT 1 FROM _held_writes"))
        return;
    struct stall longest = {0}, stall;
    int64_t ns = 0, count = 0;
    for (size_t i = 0; i < inquiry->path->steps->len; i++) {
        const struct step *step = path_step(inquiry->path, i);
        if (step->state != STATE_WAITING || step->cause != CAUSE_SOCKET ||
            !find_stall(db, step, &stall))
            continue;
        ns += stall.to - stall.from;
        count++;
        inquiry->explained[i] = true;
        longest = stall.to - stall.from > longest.to - longest.from ? stall : longest;
    }
    if (longest.step && is_notable(inquiry, ns))
        report(inquiry, &longest, ns, count);
}
