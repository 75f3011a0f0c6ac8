// Whoever else can write in a trace's folder must not be able to aim the recorder at another file.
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_trace_is_not_created_through_a_symlink, make_folder,
                                        drop_folder),
        cmocka_unit_test_setup_teardown(its_folder_may_be_a_symlink, make_folder, drop_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
