// Our own loading and scanning of tables, with SQLite as the oracle.
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include "store/btree/load.h"
#include "store/btree/scan.h"
#include "store/btree/sorter.h"
#include "tests/unit/fixture.h"

enum { COLUMNS = 24, OWNERS = 6, PROBES = 60, SCANNED = 40 };

#define MORE_COLUMNS "c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x"

typedef struct tree tree_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tree_t, tree_close)

// Each table that we load has a twin that SQLite fills.
static struct db *open_tables(const char *path)
{
    struct db *db = db_open(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, NULL);
    require(db, "cannot open %s", path);
    db_script(db,
              "PRAGMA page_size = 4096; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
              "BEGIN;"
              "CREATE TABLE IF NOT EXISTS keyed (a, b, " MORE_COLUMNS
              ", PRIMARY KEY (a, b)) WITHOUT ROWID;"
              "CREATE TABLE IF NOT EXISTS keyed_twin (a, b, " MORE_COLUMNS
              ", PRIMARY KEY (a, b)) WITHOUT ROWID;"
              "CREATE TABLE IF NOT EXISTS numbered (a INTEGER PRIMARY KEY, b, " MORE_COLUMNS ");"
              "CREATE TABLE IF NOT EXISTS numbered_twin (a INTEGER PRIMARY KEY, b, " MORE_COLUMNS
              ")");
    return db;
}

static char *file_path;

static int make_file(void **state)
{
    (void)state;
    return close(g_file_open_tmp("whywait-test-XXXXXX", &file_path, NULL));
}

static int remove_file(void **state)
{
    (void)state;
    g_unlink(file_path);
    g_free(file_path);
    return 0;
}

static struct db *fresh_tables(void)
{
    require(truncate(file_path, 0) == 0, "cannot empty %s", file_path);
    return open_tables(file_path);
}

// Either side of every width that a record has.
static int64_t any_value(GRand *random, bool wide)
{
    int bits = g_rand_int_range(random, wide ? 55 : -8, 63);
    if (bits < 0)
        return bits < -3 ? DB_NULL : bits + 2;
    int64_t value = (INT64_C(1) << bits) + g_rand_int_range(random, -1, 2);
    return g_rand_boolean(random) ? value : -value;
}

static void fill_keyed(struct db *db, GRand *random, int rows, bool wide)
{
    struct sorter *sorter = sorter_new(COLUMNS);
    struct db_batch *twin = db_batch_new(db, "keyed_twin", COLUMNS);
    for (int64_t row[COLUMNS] = {0}; rows--;) {
        row[0] = g_rand_int_range(random, 1, OWNERS) * 2;
        row[1] += g_rand_int_range(random, 1, 4);
        for (size_t i = 2; i < COLUMNS; i++)
            row[i] = any_value(random, wide);
        sorter_add(sorter, row);
        db_batch_add(twin, row);
    }
    db_batch_finish(twin);
    sorter_finish(sorter, db, "keyed");
}

static void fill_numbered(struct db *db, GRand *random, int rows, bool wide)
{
    g_autofree int64_t(*all)[COLUMNS] = g_malloc_n(rows + 1, sizeof(*all));
    struct db_batch *twin = db_batch_new(db, "numbered_twin", COLUMNS);
    int64_t id = any_value(random, wide) / 2;
    for (int row = 0; row < rows; row++) {
        all[row][0] = id += g_rand_int_range(random, 1, 300);
        for (size_t i = 1; i < COLUMNS; i++)
            all[row][i] = any_value(random, wide);
        db_batch_add(twin, all[row]);
    }
    db_batch_finish(twin);
    struct load *load = load_begin(db, "numbered", true);
    for (int row = 0; row < rows; row++)
        load_row(load, all[row], COLUMNS);
    load_finish(load);
}

static void require_rows(struct db *db, const char *sql, const char *expected)
{
    g_autoptr(GError) error = NULL;
    require(db_check(db, &error), "%s", error->message);
    g_autofree char *rows = rows_as_text(db, sql);
    require(g_str_equal(rows, expected), "%s gave %s", sql, rows);
}

#define DIFFERENCES(table)                                                             \
    "SELECT (SELECT count(*) FROM " table ") - (SELECT count(*) FROM " table "_twin)," \
    " (SELECT count(*) FROM (SELECT * FROM " table "_twin EXCEPT SELECT * FROM " table "))"

static void require_same_scan(struct db *db, struct tree *tree, struct row_key from, bool forward)
{
    sqlite3_stmt *row =
        db_query(db,
                 forward ? "SELECT * FROM keyed_twin WHERE a = ? AND b > ? ORDER BY b"
                         : "SELECT * FROM keyed_twin WHERE a = ? AND b < ? ORDER BY b DESC",
                 DB_INT(from.owner), DB_INT(from.ts));
    struct scan scan = scan_from(tree, from.owner, from.ts);
    int64_t values[COLUMNS];
    for (int count = 0; count < SCANNED; count++) {
        bool found = (forward ? scan_forward : scan_back)(&scan, values);
        assert_int_equal(found, db_next(db, row));
        if (!found)
            break;
        for (int i = 0; i < COLUMNS; i++)
            assert_int_equal(values[i], sqlite3_column_type(row, i) == SQLITE_NULL
                                            ? DB_NULL
                                            : sqlite3_column_int64(row, i));
    }
    sqlite3_reset(row);
}

static void require_same_scans(struct db *db, const char *table, GRand *random, int rows)
{
    g_autoptr(tree_t) tree = tree_open(db, table, COLUMNS);
    for (int probe = 0; probe < PROBES; probe++) {
        struct row_key from = {g_rand_int_range(random, 0, 2 * OWNERS),
                               g_rand_int_range(random, -1, rows * 5 / 2 + 1)};
        require_same_scan(db, tree, from, probe % 2);
    }
    assert_false(db_failed(db));
}

static void load_and_compare(GRand *random, int rows, bool wide)
{
    g_autoptr(db_t) db = fresh_tables();
    fill_keyed(db, random, rows, wide);
    fill_numbered(db, random, rows, wide);
    require_rows(db, "PRAGMA integrity_check", "ok\n");
    require_rows(db, DIFFERENCES("keyed"), "0 0\n");
    require_rows(db, DIFFERENCES("numbered"), "0 0\n");
    require_same_scans(db, "keyed", random, rows);
    // As traces of earlier releases were built.
    require_same_scans(db, "keyed_twin", random, rows);
}

static void load_some(GRand *random)
{
    load_and_compare(random, g_rand_int_range(random, 0, 1 << g_rand_int_range(random, 0, 12)),
                     g_rand_boolean(random));
}

static void loaded_tables_are_those_that_sqlite_would_make(void **state)
{
    (void)state;
    for_each_seed(30, load_some);
}

// Wide rows go about twenty to a page. This many also overflow the sorter's memory.
static void trees_may_be_deep(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    load_and_compare(random, 45000, true);
}

static void a_tree_may_end_at_any_row(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    // Either side of the first full leaf, and of the first full page above the leaves.
    for (int rows = 0; rows < 430; rows += rows == 44 ? 330 : 1) {
        g_autoptr(db_t) db = fresh_tables();
        fill_keyed(db, random, rows, true);
        require_rows(db, "PRAGMA integrity_check", "ok\n");
        require_rows(db, DIFFERENCES("keyed"), "0 0\n");
    }
}

static void a_vacuumed_file_is_still_read(void **state)
{
    (void)state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(db_t) db = fresh_tables();
    fill_keyed(db, random, 3000, false);
    db_script(db, "ALTER TABLE keyed ADD note; UPDATE keyed SET note = 'mine'; COMMIT;"
                  "PRAGMA page_size = 65536; VACUUM");
    require_same_scans(db, "keyed", random, 3000);
}

static void the_page_that_sqlite_locks_stays_empty(void **state)
{
    enum { LOCKED_AT = 1 << 30, PAGES = LOCKED_AT / DB_PAGE_SIZE - 5, PAGE_COUNT_AT = 28 };
    (void)state;
    struct db *small = fresh_tables();
    db_script(small, "COMMIT");
    db_close(small);
    int file = open(file_path, O_RDWR | O_CLOEXEC);
    assert_int_equal(ftruncate(file, (off_t)PAGES * DB_PAGE_SIZE), 0);
    assert_int_equal(pwrite(file, &(uint32_t){GUINT32_TO_BE(PAGES)}, 4, PAGE_COUNT_AT), 4);

    g_autoptr(db_t) db = open_tables(file_path);
    struct sorter *sorter = sorter_new(COLUMNS);
    for (int64_t row[COLUMNS] = {1}; row[1] < 5000; row[1]++)
        sorter_add(sorter, row);
    sorter_finish(sorter, db, "keyed");
    require_rows(db, "SELECT count(*), sum(b) FROM keyed", "5000 12497500\n");
    static const char empty[DB_PAGE_SIZE];
    char page[DB_PAGE_SIZE];
    assert_int_equal(pread(file, page, sizeof(page), LOCKED_AT), sizeof(page));
    assert_memory_equal(page, empty, sizeof(page));
    close(file);
}

static void rows_out_of_order_are_refused(void **state)
{
    (void)state;
    g_autoptr(db_t) db = fresh_tables();
    struct sorter *sorter = sorter_new(COLUMNS);
    sorter_add(sorter, (int64_t[COLUMNS]){1, 5});
    sorter_add(sorter, (int64_t[COLUMNS]){1, 5});
    sorter_finish(sorter, db, "keyed");
    g_autoptr(GError) error = NULL;
    assert_false(db_check(db, &error));
    assert_string_equal(error->message, "the rows of keyed are out of order");
}

static bool always(const void *unused)
{
    (void)unused;
    return true;
}

// As the server's deadline does.
static void a_long_scan_can_be_stopped(void **state)
{
    enum { ROWS = 5000 };
    (void)state;
    g_autoptr(db_t) db = fresh_tables();
    struct sorter *sorter = sorter_new(COLUMNS);
    int64_t row[COLUMNS] = {1};
    for (; row[1] < ROWS; row[1]++)
        sorter_add(sorter, row);
    sorter_finish(sorter, db, "keyed");
    g_autoptr(tree_t) tree = tree_open(db, "keyed", COLUMNS);
    db_set_stopper(db, always, NULL);
    for (struct scan scan = scan_from(tree, 1, -1); scan_forward(&scan, row);)
        assert_true(row[1] < ROWS - 1);
    g_autoptr(GError) error = NULL;
    assert_false(db_check(db, &error));
    assert_string_equal(error->message, "interrupted");
}

static int damage_noticed;

static void scan_damaged(GRand *random)
{
    enum { ROWS = 600 };
    g_autoptr(db_t) db = fresh_tables();
    fill_keyed(db, random, ROWS, true);
    g_autoptr(tree_t) tree = tree_open(db, "keyed", COLUMNS);
    int file = open(file_path, O_RDWR | O_CLOEXEC);
    int pages = (int)(lseek(file, 0, SEEK_END) / DB_PAGE_SIZE);
    // Small numbers near the start of a page make other kinds, counts and children.
    for (int left = g_rand_int_range(random, 1, 200); left--;) {
        bool in_header = g_rand_boolean(random);
        uint8_t byte = g_rand_int_range(random, 0, g_rand_boolean(random) ? pages : 256);
        off_t at = (off_t)g_rand_int_range(random, 1, pages) * DB_PAGE_SIZE +
                   g_rand_int_range(random, 0, in_header ? 32 : DB_PAGE_SIZE);
        assert_int_equal(pwrite(file, &byte, 1, at), 1);
    }
    close(file);
    int64_t values[COLUMNS];
    for (int probe = 0; probe < PROBES; probe++) {
        int64_t last = g_rand_int_range(random, 0, 2 * ROWS);
        struct scan scan = scan_from(tree, g_rand_int_range(random, 0, 2 * OWNERS), last);
        for (; (probe % 2 ? scan_forward : scan_back)(&scan, values); last = values[1])
            assert_true(probe % 2 ? values[1] > last : values[1] < last);
    }
    damage_noticed += db_failed(db);
}

static void damaged_pages_are_safe_to_scan(void **state)
{
    (void)state;
    for_each_seed(100, scan_damaged);
    assert_true(damage_noticed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loaded_tables_are_those_that_sqlite_would_make),
        cmocka_unit_test(trees_may_be_deep),
        cmocka_unit_test(a_tree_may_end_at_any_row),
        cmocka_unit_test(a_vacuumed_file_is_still_read),
        cmocka_unit_test(the_page_that_sqlite_locks_stays_empty),
        cmocka_unit_test(rows_out_of_order_are_refused),
        cmocka_unit_test(a_long_scan_can_be_stopped),
        cmocka_unit_test(damaged_pages_are_safe_to_scan),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
