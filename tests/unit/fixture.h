// A trace in a temporary folder, and the checks that hold for any trace.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
// store/db.h has a function of this name.
#undef fail

#include "causal/analysis.h"

// Fails the test with a printf message.
#define require(condition, ...)                         \
    do {                                                \
        if (!(condition))                               \
            fail_test(__FILE__, __LINE__, __VA_ARGS__); \
    } while (0)

G_GNUC_NORETURN G_GNUC_PRINTF(3, 4) void fail_test(const char *file, int line, const char *format,
                                                   ...);

struct fixture {
    char *folder, *path;
    struct writer *writer;     // until it is finished
    struct analysis *analysis; // from then on
};

struct fixture *fixture_new(void);
struct analysis *fixture_finish(struct fixture *fixture);
void fixture_free(struct fixture *fixture);

// One line a row, with spaces between the columns and `-` for NULL.
char *rows_as_text(struct db *db, const char *sql);
struct subject whole_life(struct analysis *analysis, uint32_t actor);

// Runs `test` for seeds 1 to `count`. WHYWAIT_SEEDS=N changes the count, and WHYWAIT_SEED=N picks
// one. A failure names its seed.
void for_each_seed(unsigned count, void (*test)(GRand *random));

// invariants.c

// Nodes tile each life, and every edge leads from a node to one that starts later.
void check_graph(struct analysis *analysis);
// Steps tile the subject, and its boxes are few, acyclic, and sum to its duration.
void check_path(struct analysis *analysis, const struct path *path);
// check_path() for every actor's whole life, and for a random interval of it; and check_replays().
void check_every_path(struct analysis *analysis, GRand *random);

// replays.c

// Unchanged, every operation ends when it did; changed at random, none ends before its causes.
void check_replays(struct analysis *analysis, GRand *random);

typedef struct fixture fixture_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fixture_t, fixture_free)
