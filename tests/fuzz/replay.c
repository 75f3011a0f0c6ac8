// Runs every input in kept/, or the files given. A file's name begins with its target's.
#include <string.h>

#include "tests/fuzz/target.h"
#include "tests/unit/fixture.h"

enum { GROWN_INPUTS = 15, PIECES = 40 };

static void replay(void **state)
{
    g_autofree char *name = g_path_get_basename(*state), *input = NULL;
    size_t size, i = 0;
    while (targets[i] && !g_str_has_prefix(name, targets[i]->name))
        i++;
    require(targets[i], "%s is named after no target", name);
    assert_true(g_file_get_contents(*state, &input, &size, NULL));
    targets[i]->run(input, size);
}

static void run_grown(GRand *random)
{
    for (size_t i = 0; targets[i]; i++) {
        g_autoptr(GString) input = g_string_new(NULL);
        for (int pieces = below(random, PIECES); !targets[i]->is_script && pieces >= 0; pieces--)
            targets[i]->grow(input, random);
        targets[i]->run(input->str, input->len);
    }
}

static void grown_inputs_break_no_parser(void **state)
{
    (void)state;
    for_each_seed(GROWN_INPUTS, run_grown);
}

static void add_replay(GArray *tests, const char *path)
{
    char *kept = (char *)g_intern_string(path);
    struct CMUnitTest test = {strrchr(kept, '/') ?: kept, replay, .initial_state = kept};
    test.name += *test.name == '/';
    g_array_append_val(tests, test);
}

int main(int count, char **arguments)
{
    g_autoptr(GArray) tests = g_array_new(false, false, sizeof(struct CMUnitTest));
    for (int i = 1; i < count; i++)
        add_replay(tests, arguments[i]);
    g_autoptr(GDir) kept = count > 1 ? NULL : g_dir_open("tests/fuzz/kept", 0, NULL);
    for (const char *name; kept && (name = g_dir_read_name(kept));) {
        g_autofree char *path = g_build_filename("tests/fuzz/kept", name, NULL);
        add_replay(tests, path);
    }
    if (!tests->len) {
        g_printerr("there is no tests/fuzz/kept here\n");
        return EXIT_FAILURE;
    }
    struct CMUnitTest grown = cmocka_unit_test(grown_inputs_break_no_parser);
    if (kept)
        g_array_append_val(tests, grown);
    return _cmocka_run_group_tests("fuzz", (struct CMUnitTest *)tests->data, tests->len, NULL,
                                   NULL);
}
