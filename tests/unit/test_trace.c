// Creating and opening a trace that others can tamper with.
#include <string.h>
#include <unistd.h>

#include "store/trace.h"
#include "tests/unit/fixture.h"

static int make_folder(void **state)
{
    *state = g_dir_make_tmp("whywait-test-XXXXXX", NULL);
    return !*state;
}

static int drop_folder(void **state)
{
    remove_folder(*state);
    g_free(*state);
    return 0;
}

static void a_trace_is_not_created_through_a_symlink(void **state)
{
    g_autofree char *path = g_build_filename(*state, "trace.db", NULL);
    g_autofree char *victim = g_build_filename(*state, "victim", NULL);
    assert_int_equal(symlink(victim, path), 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(db_t) trace = trace_create(path, true, &error);
    assert_null(trace);
    assert_true(g_str_has_prefix(error->message, "cannot open"));
    assert_false(g_file_test(victim, G_FILE_TEST_EXISTS));
}

static void its_folder_may_be_a_symlink(void **state)
{
    g_autofree char *link = g_build_filename(*state, "link", NULL);
    g_autofree char *path = g_build_filename(link, "trace.db", NULL);
    assert_int_equal(symlink(".", link), 0);
    g_autoptr(db_t) trace = trace_create(path, true, NULL);
    assert_non_null(trace);
}

// NULL if the trace still opens after that SQL.
static char *refusal_after(const char *folder, const char *sql)
{
    g_autofree char *path = g_build_filename(folder, "trace.db", NULL);
    unlink(path);
    g_autoptr(GError) error = NULL;
    g_autoptr(db_t) made = trace_create(path, false, NULL);
    db_script(made, sql);
    db_script(made, "COMMIT");
    require(db_check(made, &error), "%s", error->message);
    g_autoptr(db_t) trace = trace_open(path, &error);
    return trace ? NULL : g_strdup(error->message);
}

static void a_table_must_begin_with_our_columns(void **state)
{
    static const char *const others[] = {
        "id INTEGER PRIMARY KEY, caller_id TEXT, address_id INTEGER",
        "id INTEGER, caller_id INTEGER, address_id INTEGER",
        "id INTEGER PRIMARY KEY, address_id INTEGER, caller_id INTEGER",
        "id INTEGER PRIMARY KEY, caller_id INTEGER"};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        g_autofree char *sql =
            g_strdup_printf("DROP TABLE _stacks; CREATE TABLE _stacks (%s)", others[i]);
        g_autofree char *refusal = refusal_after(*state, sql);
        require(refusal && strstr(refusal, "it has no table _stacks"), "%s is taken", others[i]);
    }
    assert_null(refusal_after(*state, "ALTER TABLE _stacks ADD note"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_trace_is_not_created_through_a_symlink, make_folder,
                                        drop_folder),
        cmocka_unit_test_setup_teardown(its_folder_may_be_a_symlink, make_folder, drop_folder),
        cmocka_unit_test_setup_teardown(a_table_must_begin_with_our_columns, make_folder,
                                        drop_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
