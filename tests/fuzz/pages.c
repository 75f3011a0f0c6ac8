// A whole SQLite file, of which store/btree/ reads one table without SQLite.
#include <string.h>

#include "store/btree/scan.h"
#include "tests/fuzz/target.h"
#include "tests/unit/fixture.h"

#define TABLE "CREATE TABLE t (a, b, c, d, PRIMARY KEY (a, b)) WITHOUT ROWID"
enum { PAGE = 512, COLUMNS = 4, OWNERS = 3, HEADER = 24 };

// One owner's rows, as rows_as_text() gives them.
static char *scanned(struct tree *tree, int64_t owner, bool forward)
{
    GString *text = g_string_new(NULL);
    int64_t row[COLUMNS], last = forward ? INT64_MIN : INT64_MAX;
    struct scan scan = scan_from(tree, owner, last);
    for (; (forward ? scan_forward : scan_back)(&scan, row); last = row[1]) {
        g_assert(row[0] == owner && (forward ? row[1] > last : row[1] < last));
        for (int i = 0; i < COLUMNS; i++) {
            if (row[i] == DB_NULL)
                g_string_append_c(text, '-');
            else
                g_string_append_printf(text, "%" G_GINT64_FORMAT, row[i]);
            g_string_append_c(text, i + 1 < COLUMNS ? ' ' : '\n');
        }
    }
    return g_string_free(text, false);
}

// Whether SQLite finds nothing wrong, and no value is one that a scan cannot tell apart.
static bool is_sound(struct db *db)
{
    g_autofree char *schema = db_text(db, "SELECT group_concat(sql) FROM sqlite_schema");
    g_autofree char *verdict = db_text(db, "PRAGMA integrity_check(1)");
    return g_strcmp0(schema, TABLE) == 0 && g_strcmp0(verdict, "ok") == 0 &&
           !db_int(db, 1, "SELECT count(*) FROM t WHERE ?1 IN (a, b, c, d) OR b = ?2",
                   DB_INT(DB_NULL), DB_INT(INT64_MAX));
}

static void run(const char *input, size_t size)
{
    g_autoptr(db_t) db = database_holding(input, size);
    struct tree *tree = tree_open(db, "t", COLUMNS);
    g_autoptr(GPtrArray) answers = g_ptr_array_new_with_free_func(g_free);
    for (int i = 0; i < 2 * OWNERS; i++)
        g_ptr_array_add(answers, scanned(tree, i / 2, i % 2));
    tree_close(tree);
    bool is_compared = is_sound(db);
    for (int i = 0; is_compared && i < 2 * OWNERS; i++) {
        g_autofree char *query = g_strdup_printf("SELECT * FROM t WHERE a = %d ORDER BY b %s",
                                                 i / 2, i % 2 ? "" : "DESC");
        g_autofree char *expected = rows_as_text(db, query);
        g_assert_cmpstr(answers->pdata[i], ==, expected);
    }
}

static void begin(GString *input, GRand *random)
{
    g_autoptr(db_t) db = database_holding(NULL, 0);
    sqlite3_deserialize(db_handle(db), "main", NULL, 0, 0,
                        SQLITE_DESERIALIZE_RESIZEABLE | SQLITE_DESERIALIZE_FREEONCLOSE);
    db_script(db, "PRAGMA page_size = 512;" TABLE);
    db_run(db,
           "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
           " INSERT INTO t SELECT i % 3, i * i, 1 << i % 63, nullif(i % 4 - 1, 2) FROM n",
           DB_INT(below(random, 150)));
    sqlite3_int64 size;
    const uint8_t *bytes = sqlite3_serialize(db_handle(db), "main", &size, SQLITE_SERIALIZE_NOCOPY);
    g_assert(is_sound(db));
    g_string_append_len(input, (const char *)bytes, size);
}

// Small numbers near the start of a page make other kinds, counts and children.
static void grow(GString *input, GRand *random)
{
    int pages = (int)(input->len / PAGE);
    if (pages < 2) {
        begin(g_string_truncate(input, 0), random);
    } else if (!below(random, 3)) {
        size_t page = 1 + below(random, pages - 1);
        size_t at = page * PAGE + below(random, below(random, 2) ? HEADER : PAGE);
        input->str[at] = (char)below(random, below(random, 2) ? 14 : 256);
    }
}

const struct target pages_target = {"pages", run, grow, .keeps_size = true};
