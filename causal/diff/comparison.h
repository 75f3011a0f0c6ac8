// A figure in the runs before a change and in those after it.
#pragma once

#include "causal/diff/profile.h"
#include "causal/json.h"
#include "causal/statistics.h"

enum side { BEFORE, AFTER, SIDES };

struct runs {
    GPtrArray *sides[SIDES]; // struct profile; at least one each
};

struct comparison {
    struct estimate sides[SIDES], change;
    bool overlaps; // some run before lies beyond some run after
};

// Returns NaN where it was not measured.
typedef double measure(const struct profile *profile, const void *what);

struct comparison compare_runs(const struct runs *runs, measure *figure, const void *what);

// Whether a change in time is more than noise. `whole` is the duration that it is a part of.
bool is_significant(const struct comparison *comparison, double whole);

// `before`, `after`, `change`, and the bounds `change_low` and `change_high`, each with `suffix`.
void json_add_comparison(cJSON *object, const struct comparison *comparison, const char *suffix);

// changes.c

// What differs on the path, by site and by family of actors, largest first.
cJSON *site_changes_json(const struct runs *runs, double whole);
cJSON *actor_changes_json(const struct runs *runs, double whole);
