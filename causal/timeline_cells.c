// Sums phases into cells.
#include "causal/timeline_parts.h"
#include "causal/units.h"

// It only moves forward, so a damaged trace cannot paint a moment twice.
struct brush {
    const struct grid *grid;
    int64_t now, end;
    int64_t edge; // of the cell `index`
    size_t index;
};

static struct brush brush_over(const struct grid *grid, int64_t start, int64_t end)
{
    return (struct brush){.grid = grid, .now = MAX(start, grid->start), .end = MIN(end, grid->end)};
}

static inline void paint_until(struct brush *brush, int64_t end, enum state state,
                               struct cell *cells, struct cell *on_path)
{
    const struct grid *grid = brush->grid;
    for (end = MIN(end, brush->end); brush->now < end;) {
        if (brush->now >= brush->edge) {
            brush->index = (brush->now - grid->start) / grid->cell_ns;
            brush->edge = grid->start + (int64_t)(brush->index + 1) * grid->cell_ns;
        }
        int64_t ns = MIN(end, brush->edge) - brush->now;
        add_time(&cells[brush->index].ns[state], ns);
        if (on_path)
            on_path[brush->index].ns[CELL_ON_PATH] += ns;
        brush->now += ns;
    }
}

static size_t paint_blocks(struct db *db, struct brush *shared, uint32_t actor, struct cell *cells)
{
    struct brush brush = *shared; // a copy can stay in registers
    size_t count = 0;
    for (sqlite3_stmt *row = track_blocks(db, actor, brush.now, brush.end); db_next(db, row);) {
        const void *block = sqlite3_column_blob(row, 1);
        struct phases phases =
            phases_of(sqlite3_column_int64(row, 0), block, sqlite3_column_bytes(row, 1));
        brush.now = MAX(brush.now, phases.end);
        while (phases_next(&phases, brush.end)) {
            count += phases.end > brush.now;
            paint_until(&brush, phases.end, phases.state, cells, NULL);
        }
    }
    *shared = brush;
    return count;
}

static size_t paint_spans(struct db *db, struct brush *brush, uint32_t actor, struct cell *cells)
{
    size_t count = 0;
    struct span span;
    for (struct span_scan rows = spans_between(db, actor, brush->now, brush->end);
         span_next(&rows, &span); count += 3) {
        brush->now = MAX(brush->now, span.start);
        paint_until(brush, span.woke, span.flags & SPAN_UNKNOWN ? STATE_UNKNOWN : STATE_WAITING,
                    cells, NULL);
        paint_until(brush, span.ran, STATE_READY, cells, NULL);
        paint_until(brush, span.end, STATE_RUNNING, cells, NULL);
    }
    return count;
}

size_t paint_actor(struct db *db, const struct grid *grid, uint32_t actor, struct cell *cells)
{
    struct brush brush = brush_over(grid, grid->start, grid->end);
    size_t count = paint_blocks(db, &brush, actor, cells);
    return count + (brush.now < brush.end ? paint_spans(db, &brush, actor, cells) : 0);
}

static size_t block_holding(const GArray *blocks, int64_t ts)
{
    size_t low = 0, high = blocks->len;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        if (g_array_index(blocks, struct path_block, middle).start <= ts)
            low = middle;
        else
            high = middle;
    }
    return low;
}

// Returns NULL once there are too many.
static GArray *add_stay(GArray *stays, struct stay stay)
{
    struct stay *last = stays->len ? &g_array_index(stays, struct stay, stays->len - 1) : NULL;
    if (last && last->actor == stay.actor)
        last->end = stay.end;
    else if (stays->len < MAX_STAYS)
        g_array_append_val(stays, stay);
    else
        g_clear_pointer(&stays, g_array_unref);
    return stays;
}

GArray *paint_path(const struct timeline *timeline, const struct grid *grid, struct cell *cells,
                   struct cell *const *by_actor)
{
    struct brush brush = brush_over(grid, timeline->subject.from, timeline->subject.to);
    uint32_t actor_end = timeline->roster->actor_end;
    GArray *stays = g_array_new(false, false, sizeof(struct stay));
    for (size_t i = block_holding(timeline->path, brush.now);
         i < timeline->path->len && brush.now < brush.end; i++) {
        struct phases phases = path_phases(timeline, i);
        brush.now = MAX(brush.now, phases.end);
        while (phases_next(&phases, brush.end)) {
            int64_t start = brush.now;
            paint_until(&brush, phases.end, phases.state, cells,
                        phases.actor < actor_end ? by_actor[phases.actor] : NULL);
            if (stays && brush.now > start)
                stays = add_stay(stays, (struct stay){start, brush.now, phases.actor});
        }
    }
    return stays;
}
