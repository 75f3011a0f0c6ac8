// One window of the timeline, as a document.
#include <string.h>

#include "causal/json.h"
#include "causal/sentences.h"
#include "causal/timeline_parts.h"
#include "causal/units.h"
#include "causal/waypoints.h"
#include "store/trace.h"

// With no more lanes than this, all are listed, so that they hold still while zooming.
enum { STEADY_LANES = 40 };
enum {
    MAX_SUMMED_THREADS = 4000,
    MAX_WAKES = 500,
    MAX_PHASES_FOR_WAKES = 6000,
    MIN_WAIT_CELLS = 2
};

struct sheet {
    struct analysis *analysis;
    const struct timeline *timeline;
    const struct roster *roster;
    struct grid grid;
    GPtrArray *listed;      // struct lane: those that this range has
    uint32_t *place;        // by actor: 1 + its index in `listed`, or 0
    size_t first, end;      // the window, in `listed`
    struct cell **by_actor; // the cells of the window's actors; otherwise NULL
    size_t phases;          // in those cells
};

static bool is_alive(const struct lane *lane, const struct grid *grid)
{
    return lane->start < grid->end && lane->end > grid->start;
}

static bool is_on_path(const struct sheet *sheet, const struct lane *lane)
{
    return !lane->is_process && sheet->timeline->on_path[lane->actor];
}

static void list_lane(struct sheet *sheet, const struct lane *lane)
{
    if (sheet->roster->lanes->len > STEADY_LANES && !is_alive(lane, &sheet->grid))
        return;
    g_ptr_array_add(sheet->listed, (void *)lane);
    if (!lane->is_process)
        sheet->place[lane->actor] = sheet->listed->len;
}

static void list_lanes(struct sheet *sheet, struct timeline_window window)
{
    for (size_t i = 0; i < sheet->timeline->path_lanes->len; i++)
        list_lane(sheet, sheet->timeline->path_lanes->pdata[i]);
    for (size_t i = 0; i < sheet->roster->lanes->len; i++) {
        const struct lane *lane = &g_array_index(sheet->roster->lanes, struct lane, i);
        if (!is_on_path(sheet, lane))
            list_lane(sheet, lane);
    }
    size_t count = MIN(window.lanes, sheet->listed->len), first = window.first_lane;
    size_t shown =
        window.shown_actor < sheet->roster->actor_end ? sheet->place[window.shown_actor] : 0;
    if (shown && (shown <= first || shown > first + count))
        first = shown - 1 - MIN(shown - 1, count / 2);
    sheet->first = MIN(first, sheet->listed->len - count);
    sheet->end = sheet->first + count;
}

static void append_number(GString *text, int64_t number)
{
    char digits[24], *end = digits + sizeof(digits), *at = end;
    *--at = ',';
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    g_string_append_len(text, at, end - at);
}

static size_t run_end(const struct grid *grid, const struct cell *cells, size_t first)
{
    size_t end = first + 1;
    while (end < grid->count && memcmp(&cells[end], &cells[first], sizeof(*cells)) == 0)
        end++;
    return end;
}

// cJSON would take a node for every number.
static void add_cells(cJSON *object, const struct grid *grid, const struct cell *cells)
{
    g_autoptr(GString) text = g_string_new("[");
    for (size_t first = 0, end; first < grid->count; first = end) {
        end = run_end(grid, cells, first);
        append_number(text, (int64_t)(end - first));
        for (int column = 0; column < CELL_COLUMNS; column++)
            append_number(text, cells[first].ns[column]);
    }
    text->str[text->len - 1] = ']';
    cJSON_AddRawToObject(object, "cells", text->str);
}

static void add_wait(cJSON *waits, struct catalog *names, const struct span *span)
{
    const struct named_frame *site = catalog_site(names, span->stack);
    cJSON *wait = json_append_object(waits);
    json_int(wait, "start_ns", span->start);
    json_int(wait, "end_ns", span->woke);
    json_text(wait, "cause", cause_word(span->cause));
    json_text(wait, "resource", catalog_resource(names, span->resource)->name);
    json_take_text(wait, "site", site ? frame_label(site) : NULL);
    json_text(wait, "waker",
              span->waker.actor ? catalog_actor(names, span->waker.actor)->name : NULL);
    cJSON_AddBoolToObject(wait, "ended", !(span->flags & SPAN_UNENDED));
}

// The waits that are wide enough to point at.
static void add_waits(cJSON *object, const struct sheet *sheet, uint32_t actor)
{
    const struct grid *grid = &sheet->grid;
    const struct cell *cells = sheet->by_actor[actor];
    cJSON *waits = cJSON_AddArrayToObject(object, "waits");
    int64_t known_until = -1;
    for (size_t i = 0, whole = 0; i < grid->count; i++) {
        whole = cells[i].ns[STATE_WAITING] == grid->cell_ns ? whole + 1 : 0;
        int64_t end = grid->start + (int64_t)(i + 1) * grid->cell_ns;
        struct span span;
        if (whole < MIN_WAIT_CELLS || end <= known_until ||
            !span_before(sheet->analysis->spans, actor, end, &span))
            continue;
        known_until = span.woke;
        add_wait(waits, sheet->analysis->names, &span);
    }
}

static void add_to(struct cell *sums, const struct cell *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (int state = 0; state < STATE_COUNT; state++)
            add_time(&sums[i].ns[state], cells[i].ns[state]);
}

static void add_process(cJSON *object, const struct sheet *sheet, const struct lane *process)
{
    const struct grid *grid = &sheet->grid;
    g_autoptr(GArray) alive = g_array_new(false, false, sizeof(uint32_t));
    for (size_t i = 0; i < process->thread_count; i++) {
        const struct lane *thread =
            &g_array_index(sheet->roster->threads, struct lane, process->first_thread + i);
        if (is_alive(thread, grid))
            g_array_append_vals(alive, &thread->actor, 1);
    }
    json_int(object, "threads", alive->len);
    if (alive->len > MAX_SUMMED_THREADS) {
        cJSON_AddNullToObject(object, "cells");
        return;
    }
    g_autofree struct cell *sums = g_new0(struct cell, grid->count);
    for (size_t i = 0; i < alive->len; i++) {
        uint32_t actor = g_array_index(alive, uint32_t, i);
        if (sheet->by_actor[actor])
            add_to(sums, sheet->by_actor[actor], grid->count);
        else
            paint_actor(sheet->analysis->db, grid, actor, sums);
    }
    add_cells(object, grid, sums);
}

static void add_lane(cJSON *lanes, const struct sheet *sheet, const struct lane *lane)
{
    cJSON *object = json_append_object(lanes);
    json_text(object, "kind", lane->is_process ? "process" : lane->is_task ? "task" : "thread");
    cJSON_AddItemToObject(object, "actor", json_actor(sheet->analysis->names, lane->actor));
    const char *command = catalog_actor(sheet->analysis->names, lane->actor)->command;
    json_take_text(object, "gist", command ? command_gist(command) : NULL);
    cJSON_AddBoolToObject(object, "critical", is_on_path(sheet, lane));
    json_int(object, "start_ns", lane->start);
    json_int(object, "end_ns", lane->end);
    if (lane->is_process) {
        add_process(object, sheet, lane);
    } else {
        add_cells(object, &sheet->grid, sheet->by_actor[lane->actor]);
        add_waits(object, sheet, lane->actor);
    }
}

static void add_place(cJSON *object, const char *key, const struct sheet *sheet, uint32_t actor)
{
    int64_t place = actor < sheet->roster->actor_end ? sheet->place[actor] : 0;
    json_maybe_int(object, key, place, place - 1);
}

static cJSON *stays_json(const struct sheet *sheet, const GArray *stays)
{
    cJSON *array = stays ? cJSON_CreateArray() : cJSON_CreateNull();
    for (size_t i = 0; stays && i < stays->len; i++) {
        const struct stay *stay = &g_array_index(stays, struct stay, i);
        cJSON *object = json_append_object(array);
        json_int(object, "start_ns", stay->start);
        json_int(object, "end_ns", stay->end);
        json_int(object, "actor_id", stay->actor);
        json_text(object, "name", catalog_actor(sheet->analysis->names, stay->actor)->name);
        add_place(object, "lane", sheet, stay->actor);
    }
    return array;
}

static void add_wake(cJSON *wakes, const struct sheet *sheet, const struct span *span)
{
    cJSON *wake = json_append_object(wakes);
    add_place(wake, "from_lane", sheet, span->waker.actor);
    json_int(wake, "from_ns", span->waker.ts);
    add_place(wake, "to_lane", sheet, span->actor);
    json_int(wake, "to_ns", span->woke);
    json_text(wake, "kind", link_word(wake_link(span)));
    json_text(wake, "evidence", span->flags & SPAN_INFERRED ? "inferred" : "observed");
}

// All or none, since a lane without arrows would otherwise seem to have had no wakeups.
static cJSON *wakes_json(const struct sheet *sheet)
{
    struct db *db = sheet->analysis->db;
    const struct grid *grid = &sheet->grid;
    if (sheet->phases > MAX_PHASES_FOR_WAKES)
        return cJSON_CreateNull();
    g_autoptr(cJSON) wakes = cJSON_CreateArray();
    size_t count = 0;
    for (size_t i = sheet->first; i < sheet->end && count <= MAX_WAKES; i++) {
        const struct lane *lane = sheet->listed->pdata[i];
        if (lane->is_process)
            continue;
        struct span span;
        for (struct span_scan rows = spans_between(db, lane->actor, grid->start, grid->end);
             span_next(&rows, &span);) {
            if (span.waker.serial && span.woke >= grid->start && span.woke < grid->end &&
                ++count <= MAX_WAKES)
                add_wake(wakes, sheet, &span);
        }
    }
    return count <= MAX_WAKES ? g_steal_pointer(&wakes) : cJSON_CreateNull();
}

static struct grid grid_of(struct timeline_window window)
{
    int64_t length = window.end - window.start;
    int64_t cell_ns = (length + window.cells - 1) / window.cells;
    return (struct grid){window.start, window.end, cell_ns, (length + cell_ns - 1) / cell_ns};
}

// With `from` and `to`, its `view` gives another part of the same walk.
static cJSON *walk_json(struct analysis *analysis, struct subject subject)
{
    cJSON *walk = cJSON_CreateObject(), *view = cJSON_AddObjectToObject(walk, "view");
    json_int(walk, "start_ns", subject.start);
    json_int(walk, "end_ns", subject.end);
    if (subject.request || !is_part_of_default(analysis, subject)) {
        json_int(view, subject.request ? "request" : "actor", subject.request ?: subject.actor);
        json_int(view, "walk_from", subject.start);
        json_int(view, "walk_to", subject.end);
    }
    return walk;
}

static cJSON *heading(const struct sheet *sheet)
{
    struct subject subject = sheet->timeline->subject;
    cJSON *document = json_document("timeline");
    cJSON *about = cJSON_AddObjectToObject(document, "subject");
    json_int(about, "start_ns", subject.from);
    json_int(about, "end_ns", subject.to);
    cJSON_AddItemToObject(document, "walk", walk_json(sheet->analysis, subject));
    json_int(document, "trace_ns", trace_int(sheet->analysis->db, "duration_ns", 0));
    json_int(document, "start_ns", sheet->grid.start);
    json_int(document, "end_ns", sheet->grid.end);
    json_int(document, "cell_ns", sheet->grid.cell_ns);
    json_int(document, "lane_count", sheet->listed->len);
    json_int(document, "first_lane", (int64_t)sheet->first);
    return document;
}

char *timeline_document(struct analysis *analysis, const struct timeline *timeline,
                        struct timeline_window window)
{
    g_autoptr(GPtrArray) listed = g_ptr_array_new();
    g_autofree uint32_t *place = g_new0(uint32_t, timeline->roster->actor_end);
    g_autofree struct cell **by_actor = g_new0(struct cell *, timeline->roster->actor_end);
    struct sheet sheet = {.analysis = analysis,
                          .timeline = timeline,
                          .roster = timeline->roster,
                          .grid = grid_of(window),
                          .listed = listed,
                          .place = place,
                          .by_actor = by_actor};
    list_lanes(&sheet, window);

    // The path's cells, and then each lane's.
    size_t width = sheet.grid.count;
    g_autofree struct cell *cells = g_new0(struct cell, (1 + sheet.end - sheet.first) * width);
    for (size_t i = sheet.first; i < sheet.end; i++) {
        const struct lane *lane = listed->pdata[i];
        if (lane->is_process)
            continue;
        by_actor[lane->actor] = cells + (1 + i - sheet.first) * width;
        sheet.phases += paint_actor(analysis->db, &sheet.grid, lane->actor, by_actor[lane->actor]);
    }
    g_autoptr(GArray) stays = paint_path(timeline, &sheet.grid, cells, by_actor);

    cJSON *document = heading(&sheet), *path = cJSON_AddObjectToObject(document, "path");
    add_cells(path, &sheet.grid, cells);
    cJSON_AddItemToObject(path, "stays", stays_json(&sheet, stays));
    cJSON *lanes = cJSON_AddArrayToObject(document, "lanes");
    for (size_t i = sheet.first; i < sheet.end; i++)
        add_lane(lanes, &sheet, listed->pdata[i]);
    cJSON_AddItemToObject(document, "wakes", wakes_json(&sheet));
    return json_finish(document);
}
