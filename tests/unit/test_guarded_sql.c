#include <string.h>

#include "store/guarded_sql.h"
#include "tests/unit/fixture.h"

// It is writable, so that only the guard protects it.
static struct db *small_database(struct fixture *fixture)
{
    struct db *db = writer_db(fixture->writer);
    db_script(db, "CREATE TABLE t (n); INSERT INTO t VALUES (7); CREATE VIEW v AS SELECT n FROM t");
    db_script(db, "COMMIT");
    assert_true(db_check(db, NULL));
    return db;
}

static void reading_is_allowed(void **state)
{
    static const char *const queries[] = {
        "SELECT n FROM t",
        "select n from v;",
        "\xef\xbb\xbf-- why\nSELECT 7; -- done",
        "WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c LIMIT 7) SELECT max(n) FROM c",
        "SELECT value FROM json_each('[7]')",
        "SELECT 6 + count(*) FROM pragma_table_info('t')",
        "VALUES (7)",
    };
    (void)state;
    g_autoptr(fixture_t) fixture = fixture_new();
    struct db *db = small_database(fixture);
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(sqlite3_stmt) row = guarded_prepare(db, queries[i], &error);
        require(row, "%s: %s", queries[i], error->message);
        assert_int_equal(sqlite3_step(row), SQLITE_ROW);
        assert_int_equal(sqlite3_column_int(row, 0), 7);
    }
}

static void anything_else_is_refused_with_its_reason(void **state)
{
    static const struct {
        const char *sql, *reason;
    } refusals[] = {
        {"DELETE FROM t", "read-only"},
        {"UPDATE t SET n = 1", "read-only"},
        {"INSERT INTO v VALUES (1)", "read-only"},
        {"WITH c AS (SELECT 1) INSERT INTO t SELECT * FROM c", "read-only"},
        {"DROP TABLE t", "read-only"},
        {"CREATE TEMP TABLE u (n)", "read-only"},
        {"ATTACH ':memory:' AS other", "read-only"},
        {"VACUUM", "read-only"},
        {"BEGIN", "read-only"},
        {"PRAGMA user_version = 5", "read-only"},
        {"PRAGMA writable_schema = ON", "read-only"},
        {"SELECT load_extension('absent')", "load_extension"},
        {"SELECT 1; DELETE FROM t", "one SQL statement"},
        {"SELECT 1; SELECT 2", "one SQL statement"},
        {" -- nothing", "empty"},
        {"SELECT absent FROM t", "no such column: absent"},
    };
    (void)state;
    g_autoptr(fixture_t) fixture = fixture_new();
    struct db *db = small_database(fixture);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(sqlite3_stmt) row = guarded_prepare(db, refusals[i].sql, &error);
        require(!row, "%s was accepted", refusals[i].sql);
        require(strstr(error->message, refusals[i].reason), "%s: %s", refusals[i].sql,
                error->message);
    }
    assert_int_equal(db_int(db, 0, "SELECT sum(n) FROM t"), 7);
}

static void an_endless_query_stops_at_the_deadline(void **state)
{
    (void)state;
    g_autoptr(fixture_t) fixture = fixture_new();
    struct db *db = small_database(fixture);
    struct patience patience = {g_get_monotonic_time() + 1000, -1};
    g_autoptr(sqlite3_stmt) row = guarded_prepare(
        db, "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c",
        NULL);
    guarded_set_patience(db, &patience);
    assert_int_equal(sqlite3_step(row), SQLITE_INTERRUPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reading_is_allowed),
        cmocka_unit_test(anything_else_is_refused_with_its_reason),
        cmocka_unit_test(an_endless_query_stops_at_the_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
