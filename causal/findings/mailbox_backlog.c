// mailbox-backlog: a message that had arrived, but lay unread while its reader dealt with others.
#include "causal/findings/holds.h"
#include "store/trace.h"

static bool is_wait_to_be_read(const struct inquiry *inquiry, const struct via *wait)
{
    (void)inquiry;
    return wait->cause == CAUSE_QUEUE && wait->resource && !wait->was_read;
}

static bool has_read_before(const struct inquiry *inquiry, uint32_t reader, int64_t ts)
{
    return !trace_int(inquiry->analysis->db, "launched_actor_id", 0) ||
           db_int(inquiry->analysis->db, false,
                  "SELECT 1 FROM _messages WHERE actor_id = ? AND read_ns < ? AND bytes",
                  DB_INT(reader), DB_INT(ts));
}

static void report(struct inquiry *inquiry, const struct delay *delay)
{
    // A reader that had no CPU, or had yet to read anything, has no backlog.
    const struct hold *longest = &delay->longest;
    if (!is_notable(inquiry, delay->deeds.ns - delay->deeds.time_in[STATE_READY]) ||
        !(catalog_actor(inquiry->names, longest->holder)->is_task ||
          has_read_before(inquiry, longest->holder, longest->to)))
        return;
    GString *text = g_string_new(delay->waits > 1 ? NULL : "A message");
    if (delay->waits > 1)
        append_count(text, delay->waits, "message");
    uint32_t sender = id_map_largest(delay->waiters);
    if (sender && sender != id_map_largest(delay->holders)) {
        g_string_append(text, " from ");
        append_foremost(text, inquiry->names, delay->waiters);
    }
    g_string_append_printf(text, " lay unread for %s%s. Meanwhile the reader ", DURATION(delay->ns),
                           delay->waits > 1 ? " in all" : "");
    append_holders(text, inquiry->names, delay);
    g_string_append_c(text, '.');
    add_delay(inquiry, delay,
              (struct finding){.kind = "mailbox-backlog",
                               .remedy = "It takes one message at a time: hand slow ones to "
                                         "workers, or spread them over several readers."},
              text);
}

void find_mailbox_backlog(struct inquiry *inquiry)
{
    g_autoptr(spool_t) holds = holds_under(inquiry, is_wait_to_be_read);
    g_autoptr(GHashTable) delays = delays_new();
    for (size_t i = 0; i < holds->len; i++) {
        const struct hold *hold = spool_at(holds, i);
        delays_add(delays, likeness_of(inquiry->names, hold->holder), inquiry, hold);
    }
    report_notable(inquiry, delays, report);
}
