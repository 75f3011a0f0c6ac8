// A track is a run of phases, packed so that millions can be read in milliseconds.
//
// It repeats what `_spans` and `_path` say, but only each phase's length and state, and for a path
// its actor. It is cut into blocks that can be read on their own. An actor's blocks start at its
// birth and end on a span's boundary; whatever follows them is short, and is only in `_spans`.
#pragma once

#include "store/rows.h"

// In `_tracks`, the default subject's path stands under this actor.
enum { TRACK_OF_PATH = 0 };

// The block that is being filled. All zeros is an empty one.
struct track {
    GByteArray *bytes;
    int64_t start;
    uint32_t actor; // of the last phase
};

// `actor` is 0 in an actor's own track. Phases must follow each other without a hole.
void track_add(struct track *track, int64_t start, int64_t end, enum state state, uint32_t actor);
bool track_is_full(const struct track *track);
// Leaves the track empty.
GBytes *track_take(struct track *track);

void track_add_span(struct db *db, struct track *track, const struct span *span);
// Stores what is left of an actor's track, unless `_spans` gives that as quickly.
void track_finish(struct db *db, struct track *track, uint32_t actor);
void track_store(struct db *db, uint32_t actor, int64_t start, GBytes *block);

// Rows of (start_ns, block), in order, from the block that holds `from`.
sqlite3_stmt *track_blocks(struct db *db, uint32_t actor, int64_t from, int64_t to);

// Reads a block. Any bytes are safe to read.
struct phases {
    const uint8_t *next, *limit;
    int64_t end;    // of the phase last read; set it to the block's start
    uint32_t actor; // likewise
    enum state state;
};

enum { PHASE_STATE_MASK = 3, PHASE_NEW_ACTOR = 4, PHASE_LENGTH_SHIFT = 3 };

static inline struct phases phases_of(int64_t start, const void *block, size_t size)
{
    return (struct phases){.next = block,
                           .limit = size ? (const uint8_t *)block + size : block,
                           .end = CLAMP(start, 0, INT64_C(1) << 58)};
}

static inline uint64_t phases_number(struct phases *phases)
{
    uint64_t number = 0;
    for (int shift = 0; phases->next < phases->limit && shift < 63; shift += 7) {
        uint8_t byte = *phases->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

// False at the block's end, and once a phase has reached `to`.
static inline bool phases_next(struct phases *phases, int64_t to)
{
    if (phases->next == phases->limit || phases->end >= to)
        return false;
    uint64_t number = phases_number(phases);
    phases->state = number & PHASE_STATE_MASK;
    phases->end += (int64_t)(number >> PHASE_LENGTH_SHIFT);
    if (number & PHASE_NEW_ACTOR)
        phases->actor = phases_number(phases);
    return true;
}
