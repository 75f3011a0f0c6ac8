#include <inttypes.h>

#include "causal/fold.h"
#include "tests/unit/fixture.h"

static void require_no_rows(struct analysis *analysis, const char *fault, const char *sql)
{
    g_autofree char *rows = rows_as_text(analysis->db, sql);
    require(!*rows, "%s:\n%s", fault, rows);
}

void check_graph(struct analysis *analysis)
{
    require_no_rows(analysis, "nodes do not tile a life",
                    "SELECT * FROM (SELECT actor_id, n.start_ns AS began, n.end_ns AS ended,"
                    " lag(n.end_ns, 1, a.start_ns) OVER life AS before,"
                    " lead(n.start_ns, 1, a.end_ns) OVER life AS after"
                    " FROM nodes n LEFT JOIN actors a ON a.id = actor_id"
                    " WINDOW life AS (PARTITION BY actor_id ORDER BY n.start_ns))"
                    " WHERE began IS NOT before OR ended IS NOT after OR ended <= began");
    require_no_rows(analysis, "a life's states do not sum to its length",
                    "SELECT * FROM actors"
                    " WHERE running_ns + ready_ns + waiting_ns + unknown_ns != end_ns - start_ns"
                    " OR min(running_ns, ready_ns, waiting_ns, unknown_ns) < 0");
    require_no_rows(analysis, "two nodes have one id",
                    "SELECT id FROM nodes GROUP BY id HAVING count(*) > 1");
    require_no_rows(analysis, "an edge does not lead forward, between two nodes",
                    "WITH n AS MATERIALIZED (SELECT * FROM nodes)"
                    " SELECT * FROM edges LEFT JOIN n a ON a.id = from_id"
                    " LEFT JOIN n b ON b.id = to_id WHERE NOT ifnull(a.start_ns < b.start_ns, 0)");
    require_no_rows(analysis, "an edge crosses a gap",
                    "WITH n AS MATERIALIZED (SELECT * FROM nodes)"
                    " SELECT * FROM edges JOIN n a ON a.id = from_id JOIN n b ON b.id = to_id"
                    " JOIN gaps g ON a.start_ns < g.start_ns AND b.end_ns > g.end_ns"
                    " AND b.end_ns > g.start_ns + 2 WHERE kind != 'sequence'"
                    " AND g.lost_events NOT NULL");
}

static void check_boxes(struct analysis *analysis, const struct path *path, bool unfold)
{
    g_autoptr(fold_t) fold = fold_path(analysis, path, unfold);
    require(fold->boxes->len <= MAX_BOXES, "%u boxes", fold->boxes->len);
    int64_t sum = 0;
    for (size_t i = 0; i < fold->boxes->len; i++) {
        const struct box *box = fold->boxes->pdata[i];
        assert_int_equal(box->critical, i < fold->critical_count);
        sum += box->critical ? box->tally.ns : 0;
        require(MAX(box->fork_box, box->join_box) < (int)fold->critical_count &&
                    (box->join_box < 0 || box->fork_box < box->join_box),
                "box %zu leaves the path at %d and rejoins it at %d", i, box->fork_box,
                box->join_box);
    }
    require(sum == path->subject.to - path->subject.from, "the boxes sum to %" PRId64, sum);
}

void check_path(struct analysis *analysis, const struct path *path)
{
    int64_t reached = path->subject.from;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        require(step->start == reached && step->end > reached,
                "a step from %" PRId64 " to %" PRId64 " follows one that ends at %" PRId64,
                step->start, step->end, reached);
        reached = step->end;
    }
    require(reached == path->subject.to, "the path ends at %" PRId64, reached);
    check_boxes(analysis, path, false);
    check_boxes(analysis, path, true);
    g_autoptr(GError) error = NULL;
    require(db_check(analysis->db, &error), "%s", error->message);
}

static int64_t random_time(GRand *random, int64_t from, int64_t to)
{
    return from + (int64_t)(g_rand_double(random) * (double)(to - from));
}

void check_every_path(struct analysis *analysis, GRand *random)
{
    check_replays(analysis, random);
    int64_t actors = db_int(analysis->db, 0, "SELECT max(id) FROM actors");
    for (uint32_t actor = 1; actor <= actors; actor++) {
        struct subject subject = whole_life(analysis, actor);
        g_autoptr(path_t) whole = analysis_path(analysis, subject);
        check_path(analysis, whole);

        subject.from = random_time(random, subject.start, subject.end);
        subject.to = random_time(random, subject.from, subject.end);
        if (g_rand_boolean(random)) {
            subject.start = subject.from;
            subject.end = subject.to;
        }
        g_autoptr(path_t) part = analysis_path(analysis, subject);
        check_path(analysis, part);
    }
}
