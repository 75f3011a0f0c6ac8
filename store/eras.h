// Finds the actors of a moment among millions.
//
// Ids rise with time, so an era of consecutive ids mostly lies wholly before or after that moment.
#pragma once

#include "store/db.h"

// A table for FROM: the rows of `_lives` that overlap the time from ?1 to ?2, by id.
#define LIVES_BETWEEN                                                                         \
    "(SELECT l.* FROM _eras e CROSS JOIN _lives l ON l.actor_id BETWEEN first_id AND last_id" \
    " WHERE e.end_ns > ?1 AND e.start_ns < ?2 AND l.end_ns > ?1 AND l.start_ns < ?2)"

// Once `_lives` is full.
static inline void eras_store(struct db *db)
{
    db_script(db, "INSERT INTO _eras SELECT min(actor_id), max(actor_id), min(start_ns),"
                  " max(end_ns) FROM _lives GROUP BY actor_id / 64");
}
