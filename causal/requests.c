#include "causal/requests.h"

#include <string.h>

#include "store/trace.h"

#define GROUP_COLUMNS                                                                            \
    "SELECT id, name, source, count, unanswered, overlapped, unseen_arrivals, total_ns, p50_ns," \
    " p99_ns, max_ns FROM request_groups "
#define BY_FALLING_TIME " ORDER BY total_ns DESC, id"
// Those that were seen from spawn to end.
#define WHOLE_TASKS                                                                               \
    " FROM _actors JOIN _lives ON id = actor_id WHERE (name = ?1 OR instr(name, ?1 || ' (') = 1)" \
    " AND ended AND parent_id NOT NULL"

void request_group_free(struct request_group *group)
{
    if (!group)
        return;
    g_free(group->name);
    g_free(group->source);
    g_free(group);
}

static struct request_group *read_group(sqlite3_stmt *row)
{
    struct request_group *group = g_new0(struct request_group, 1);
    group->id = sqlite3_column_int64(row, 0);
    group->name = db_column_text(row, 1) ?: g_strdup("unnamed");
    group->source = db_column_text(row, 2) ?: g_strdup("");
    int64_t *figures[] = {
        &group->count, &group->unanswered, &group->overlapped, &group->unseen_arrivals,
        &group->total, &group->p50,        &group->p99,        &group->max};
    for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
        int64_t figure = sqlite3_column_int64(row, 3 + (int)i);
        *figures[i] = CLAMP(figure, 0, INT64_C(1) << (i < 4 ? 32 : 57));
    }
    return group;
}

static GPtrArray *read_groups(struct db *db, sqlite3_stmt *row)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)request_group_free);
    while (db_next(db, row))
        g_ptr_array_add(groups, read_group(row));
    return groups;
}

GPtrArray *request_groups(struct analysis *analysis, unsigned most)
{
    return read_groups(
        analysis->db,
        db_query(analysis->db, GROUP_COLUMNS BY_FALLING_TIME " LIMIT ?", DB_INT(most)));
}

sqlite3_stmt *request_times(struct analysis *analysis, const struct request_group *group)
{
    enum { FEW = 20000 };
    struct db *db = analysis->db;
    if (!group->id)
        return db_query(db, "SELECT id, start_ns, end_ns - start_ns" WHOLE_TASKS,
                        DB_TEXT(group->name));
    // The index would visit a large group's rows in no useful order.
    return db_query(db,
                    group->count > FEW ? "SELECT id, start_ns, dur_ns FROM _requests NOT INDEXED"
                                         " WHERE group_id = ? AND dur_ns NOT NULL"
                                       : "SELECT id, start_ns, dur_ns FROM _requests"
                                         " WHERE group_id = ? AND dur_ns NOT NULL",
                    DB_INT(group->id));
}

GArray *requests_ranked(struct analysis *analysis, const struct request_group *group, int64_t first,
                        int64_t last, unsigned most)
{
    struct db *db = analysis->db;
    GArray *requests = g_array_new(false, false, sizeof(struct request));
    int64_t count = last - first + 1, wanted = MIN(count, most);
    sqlite3_stmt *row =
        group->id ? db_query(db,
                             "SELECT id FROM _requests WHERE group_id = ? AND dur_ns NOT NULL"
                             " ORDER BY dur_ns DESC LIMIT ? OFFSET ?",
                             DB_INT(group->id), DB_INT(count), DB_INT(group->count - 1 - last))
                  : db_query(db,
                             "SELECT id" WHOLE_TASKS
                             " ORDER BY end_ns - start_ns DESC, id LIMIT ?2 OFFSET ?3",
                             DB_TEXT(group->name), DB_INT(count), DB_INT(group->count - 1 - last));
    for (int64_t place = 0; requests->len < wanted && db_next(db, row); place++) {
        if (place < requests->len * count / wanted)
            continue;
        struct request request = {.id = sqlite3_column_int64(row, 0)};
        if (group->id) {
            request_with_id(db, request.id, &request);
        } else {
            const struct actor *task = catalog_actor(analysis->names, request.id);
            request.actor = task->id;
            request.pid = task->pid;
            request.start = CLAMP(task->start, 0, INT64_C(1) << 57);
            request.duration = CLAMP(task->end, request.start, INT64_C(1) << 57) - request.start;
        }
        g_array_prepend_val(requests, request);
    }
    sqlite3_reset(row);
    return requests;
}

static bool request_at(struct analysis *analysis, const struct request_group *group, double percent,
                       struct request *request)
{
    int64_t rank = rank_of_percentile(percent, group->count);
    g_autoptr(GArray) found = requests_ranked(analysis, group, rank, rank, 1);
    *request = found->len ? g_array_index(found, struct request, 0) : (struct request){0};
    return found->len;
}

struct request_group *request_group_of_tasks(struct analysis *analysis, const char *text,
                                             GError **error)
{
    struct db *db = analysis->db;
    g_autofree char *name = g_strstrip(g_strdup(text));
    g_autoptr(GPtrArray) groups = read_groups(
        db, db_query(db,
                     "SELECT 0, ?1, 'task', count(*), 0, 0, 0, sum(end_ns - start_ns), 0, 0,"
                     " max(end_ns - start_ns)" WHOLE_TASKS " HAVING count(*)",
                     DB_TEXT(name)));
    if (!groups->len) {
        g_autofree char *some =
            db_text(db,
                    "SELECT group_concat(name, ', ') FROM (SELECT name FROM _actors JOIN _lives"
                    " ON id = actor_id WHERE ended AND parent_id NOT NULL GROUP BY name"
                    " ORDER BY instr(lower(name), lower(?)) > 0 DESC, count(*) DESC, name LIMIT 8)",
                    DB_TEXT(name));
        fail(error, "no task called '%s' both began and ended in the trace; it has %s", name,
             some ?: "none");
        return NULL;
    }
    struct request_group *group = g_ptr_array_steal_index(groups, 0);
    struct request request;
    request_at(analysis, group, 50, &request);
    group->p50 = request.duration;
    request_at(analysis, group, 99, &request);
    group->p99 = request.duration;
    return group;
}

static char *names_of_groups(const GPtrArray *groups)
{
    GString *names = g_string_new(groups->len ? NULL : "none");
    for (size_t i = 0; i < groups->len; i++) {
        const struct request_group *group = groups->pdata[i];
        g_string_append_printf(names, "%s%u (%s)", i ? ", " : "", group->id, group->name);
    }
    return g_string_free(names, false);
}

struct request_group *request_group_find(struct analysis *analysis, const char *text,
                                         GError **error)
{
    enum { MOST_NAMED = 8 };
    struct db *db = analysis->db;
    g_autofree char *name = g_strstrip(g_strdup(text));
    g_autoptr(GPtrArray) exact = read_groups(
        db, db_query(db, GROUP_COLUMNS "WHERE CAST(id AS TEXT) = ?1 OR name = ?1" BY_FALLING_TIME,
                     DB_TEXT(name)));
    if (exact->len)
        return g_ptr_array_steal_index(exact, 0);
    g_autoptr(GPtrArray) partly = read_groups(
        db,
        db_query(db, GROUP_COLUMNS "WHERE instr(lower(name), lower(?))" BY_FALLING_TIME " LIMIT ?",
                 DB_TEXT(name), DB_INT(MOST_NAMED)));
    if (partly->len == 1)
        return g_ptr_array_steal_index(partly, 0);
    struct request_group *tasks = request_group_of_tasks(analysis, name, NULL);
    if (tasks)
        return tasks;
    g_autoptr(GPtrArray) largest = request_groups(analysis, MOST_NAMED);
    g_autofree char *names = names_of_groups(partly->len ? partly : largest);
    if (partly->len)
        fail(error, "'%s' fits several groups of requests: %s", name, names);
    else
        fail(error, "no group of requests or task is called '%s'; the groups are %s", name, names);
    return NULL;
}

struct subject subject_of_request(struct analysis *analysis, const struct request *request)
{
    uint32_t actor = request->actor ?: request->first_read.actor;
    int64_t end = request->duration >= 0 ? request->start + request->duration
                                         : catalog_actor(analysis->names, actor)->end;
    end = CLAMP(end, request->start, INT64_C(1) << 58);
    return (struct subject){.actor = actor,
                            .start = request->start,
                            .end = end,
                            .from = request->start,
                            .to = end,
                            .request = request->group ? request->id : 0};
}

static int64_t length_of(struct analysis *analysis, const struct request *request)
{
    struct subject subject = subject_of_request(analysis, request);
    return subject.end - subject.start;
}

// Of one group, or of all for 0. A connection that is never answered may not be meant to be, so
// `served_only` leaves out the groups that have answered nothing.
static bool longest_unanswered(struct analysis *analysis, uint32_t group, bool served_only,
                               struct request *request)
{
    sqlite3_stmt *row =
        db_query(analysis->db,
                 "SELECT r.* FROM request_groups g CROSS JOIN _requests r ON r.group_id = g.id"
                 " WHERE ?1 IN (0, g.id) AND g.unanswered AND g.count >= ?2 AND r.dur_ns IS NULL"
                 " AND r.reader_id ORDER BY r.start_ns LIMIT 1",
                 DB_INT(group), DB_INT(served_only));
    bool found = request_next(analysis->db, row, request);
    sqlite3_reset(row);
    return found;
}

static bool slowest_of(struct analysis *analysis, uint32_t group, struct request *request)
{
    struct db *db = analysis->db;
    int64_t id = db_int(db, 0,
                        "SELECT id FROM _requests WHERE group_id = (SELECT id FROM request_groups"
                        " WHERE ? IN (0, id) AND count ORDER BY max_ns DESC, id)"
                        " ORDER BY dur_ns DESC LIMIT 1",
                        DB_INT(group));
    bool answered = request_with_id(db, id, request);
    struct request open;
    if (!longest_unanswered(analysis, group, answered, &open))
        return answered;
    if (!answered || length_of(analysis, &open) > request->duration)
        *request = open;
    return true;
}

bool slowest_request(struct analysis *analysis, struct request *request)
{
    return slowest_of(analysis, 0, request);
}

static bool parse_percentile(const char *word, double *percent)
{
    static const struct {
        const char *word;
        double percent;
    } names[] = {{"slowest", 100}, {"max", 100}, {"median", 50}, {"fastest", 0}, {"min", 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        *percent = names[i].percent;
        if (g_ascii_strcasecmp(word, names[i].word) == 0)
            return true;
    }
    if (g_ascii_tolower(*word) != 'p' || !word[1] || word[1 + strspn(word + 1, "0123456789.")])
        return false;
    char *end;
    *percent = g_ascii_strtod(word + 1, &end);
    // p999 is how p99.9 is often written.
    while (*percent > 100 && g_str_has_prefix(word + 1, "99") && !strchr(word, '.') &&
           strlen(word) < 8)
        *percent /= 10;
    return !*end && *percent <= 100;
}

static bool fail_without_requests(GError **error)
{
    return fail(error, "the trace has no requests: no traced server answered on a connection. "
                       "Record with --span FUNCTION, or name a task, as in p99@TASK");
}

static bool choose_by_id(struct analysis *analysis, uint32_t id, struct request *request,
                         GError **error)
{
    int64_t last = db_int(analysis->db, 0, "SELECT max(id) FROM _requests");
    if (!last)
        return fail_without_requests(error);
    if (!request_with_id(analysis->db, id, request))
        return fail(error, "there is no request %u; the last is %" G_GINT64_FORMAT, id, last);
    return request->actor || request->first_read.actor ||
           fail(error, "request %u has no end in the trace", id);
}

bool request_choose(struct analysis *analysis, const char *text, struct request *request,
                    GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "@", 2);
    const char *which = parts[0] ? g_strstrip(parts[0]) : "", *where = parts[0] ? parts[1] : NULL;
    guint64 id;
    double percent;
    if (!where && g_ascii_string_to_unsigned(which + (*which == '#'), 10, 0, UINT32_MAX, &id, NULL))
        return choose_by_id(analysis, id, request, error);
    if (!parse_percentile(which, &percent))
        return fail_usage(
            error, "'%s' is not a request: write an id, slowest, p99, p50, or p99@GROUP", text);
    if (!where && percent == 100)
        return slowest_request(analysis, request) || fail_without_requests(error);
    g_autoptr(GPtrArray) largest = request_groups(analysis, 1);
    if (!where && !largest->len)
        return fail_without_requests(error);
    g_autoptr(request_group_t) group =
        where ? request_group_find(analysis, where, error) : g_ptr_array_steal_index(largest, 0);
    if (!group)
        return false;
    return (group->id && percent == 100 ? slowest_of(analysis, group->id, request)
                                        : request_at(analysis, group, percent, request)) ||
           fail(error, "no request of %s has an end in the trace", group->name);
}

char *request_label(struct analysis *analysis, uint32_t id)
{
    return db_text(analysis->db,
                   "SELECT iif(dur_ns IS NULL, 'unanswered ', '') || 'request ' || r.id"
                   " || iif(source = 'socket', ' to ' || name, ' (' || name || ')')"
                   " FROM _requests r JOIN request_groups g ON g.id = group_id WHERE r.id = ?",
                   DB_INT(id))
               ?: g_strdup_printf("request %u", id);
}
