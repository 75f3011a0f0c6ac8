// What the kinds of finding share. A kind is one function, in a file of its own, that looks at a
// path and adds what it finds. It is declared here and listed in findings.c.
#pragma once

#include "causal/findings/findings.h"
#include "causal/sentences.h"
#include "causal/units.h"
#include "store/id_map.h"

// Whose path is being looked at.
enum standing {
    STANDING_MAIN = 1 << 0, // the subject that was asked about
    STANDING_REQUEST = 1 << 1,
    STANDING_TASK = 1 << 2,
    STANDING_THREAD = 1 << 3,       // of the main subject's process
    STANDING_OTHER_THREAD = 1 << 4, // of another
};

// The kernel's scheduler delays anyone by this much now and then.
enum { NOISE_NS = 5 * MILLISECOND, NOTABLE_PERCENT = 15 };

struct inquiry {
    struct analysis *analysis;
    struct catalog *names;
    const struct path *path;
    enum standing standing;
    bool is_default;        // the path is that of the default subject, or a part of it
    int64_t own_ns;         // its length, less the time that other programs kept it from a CPU
    bool *explained;        // by step: an earlier kind has accounted for it
    const GArray *batches;  // on the main path
    GHashTable *pool_sizes; // resource -> 1 + how many hold it at once; shared by all inquiries
    GPtrArray *findings;
};

static inline int64_t step_ns(const struct step *step)
{
    return step->end - step->start;
}

// Whether a delay of this length matters to the inquiry's subject.
bool is_notable(const struct inquiry *inquiry, int64_t ns);
// Takes over `text`. Without `evidence`, that is the path around `start` and `end`.
void add_finding(struct inquiry *inquiry, struct finding finding, GString *text);
// Evidence: this query, which should have no single quotes.
GStrv sql_evidence(const char *format, ...) G_GNUC_PRINTF(1, 2);
void finding_free(void *finding);

// "3 waits", "1 wait".
void append_count(GString *text, int64_t count, const char *noun);
// From a map of actors to times: "a and 3 others", or just "a" if it has nearly all of the time.
void append_foremost(GString *text, struct catalog *names, GHashTable *time_of);
// The same for actors whose names differ only by a number.
uint64_t likeness_of(struct catalog *names, uint32_t actor);

// Adds the stacks at which the actor was sampled in that time.
void tally_samples(struct tally *tally, struct analysis *analysis, uint32_t actor, int64_t from,
                   int64_t to);
// Starts `tally` with what the actor itself did in that time.
void tally_own_steps(struct tally *tally, struct analysis *analysis, uint32_t actor, int64_t from,
                     int64_t to);
// Where the tallied steps mostly waited or ran; 0 for nowhere.
uint32_t main_stack(const struct tally *deeds);
void explain_between(struct inquiry *inquiry, int64_t from, int64_t to);
// Whether the actor waited on the resource at some time near `ts`.
bool has_waited_on(const struct inquiry *inquiry, uint32_t actor, uint32_t resource, int64_t ts);

void find_back_pressure(struct inquiry *inquiry);
void find_blocked_loop(struct inquiry *inquiry);
void find_cpu_starved(struct inquiry *inquiry);
void find_cpu_throttled(struct inquiry *inquiry);
void find_delayed_ack(struct inquiry *inquiry);
void find_deadlock(struct inquiry *inquiry);
void find_gil(struct inquiry *inquiry);
void find_lock_delays(struct inquiry *inquiry);
void find_mailbox_backlog(struct inquiry *inquiry);
void find_pool_queue(struct inquiry *inquiry);
void find_pool_slots(struct inquiry *inquiry);
void find_pool_workers(struct inquiry *inquiry);
void find_request_turn(struct inquiry *inquiry);
void find_rival(struct inquiry *inquiry);
void find_serial_calls(struct inquiry *inquiry);
void find_straggler(struct inquiry *inquiry);
void find_thundering_herd(struct inquiry *inquiry);
