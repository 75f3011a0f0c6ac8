// Where a Tokio task is suspended, by types that its program chooses.
#include <string.h>

#include "collector/runtimes/task_table.h"
#include "collector/runtimes/tokio/async_stacks.h"
#include "tests/unit/dwarf_text.h"
#include "tests/unit/fixture.h"

enum { TASK_BYTES = 64, OUTER_TAG_AT = 24, INNER_TAG_AT = 48, SUSPENDED = 3 };

#define BOTH_FRAMES "app::serve 7\napp::query 9\n"

// Both of the task's functions are suspended, and `copied` of its bytes are known.
static void require_frames(const char *types, size_t copied, const char *expected)
{
    const uint8_t task[TASK_BYTES] = {[OUTER_TAG_AT] = SUSPENDED, [INNER_TAG_AT] = SUSPENDED};
    g_autoptr(fixture_t) fixture = fixture_new();
    struct task_sink sink;
    task_sink_init(&sink, fixture->writer, &(uint64_t){0});
    struct tasks *tasks = tasks_new(&sink, 1, "tokio");
    struct module *module = module_described(types);
    struct async_stacks *stacks = async_stacks_new(module);
    uint32_t stack = async_stack(stacks, tasks, LOADED_AT, task, copied);
    g_autofree char *frames = rows_as_text(
        writer_db(fixture->writer),
        "SELECT function, line FROM _stacks JOIN _frames USING (address_id) ORDER BY id");
    assert_string_equal(frames, expected);
    assert_int_equal(stack != 0, *expected != '\0');
    async_stacks_free(stacks);
    module_free(module);
    tasks_free(tasks);
    task_sink_clear(&sink);
}

static void each_state_leads_to_what_it_awaits(void **state)
{
    (void)state;
    require_frames(SUSPENDED_TASK("size=1", "at=8"), TASK_BYTES, BOTH_FRAMES);
    require_frames(SUSPENDED_TASK("size=8", "at=8"), TASK_BYTES, BOTH_FRAMES);
}

static void a_tag_must_lie_within_the_copy(void **state)
{
    (void)state;
    require_frames(SUSPENDED_TASK("size=1", "at=8"), INNER_TAG_AT + 1, BOTH_FRAMES);
    require_frames(SUSPENDED_TASK("size=1", "at=8"), INNER_TAG_AT, "app::serve 7\n");
    require_frames(SUSPENDED_TASK("size=8", "at=8"), INNER_TAG_AT + 7, "app::serve 7\n");
    require_frames(SUSPENDED_TASK("size=1", "at=1125899906842624"), TASK_BYTES, "");
    require_frames(SUSPENDED_TASK("size=1", "at=-1"), TASK_BYTES, "");
}

static void a_tag_must_fit_in_a_word(void **state)
{
    (void)state;
    require_frames(SUSPENDED_TASK("size=9", "at=8"), TASK_BYTES, "");
    // A second list of variants gives the inner future's tag another size.
    g_autoptr(GString) types = g_string_new(SUSPENDED_TASK("size=1", "at=8") "base id=20 size=9\n");
    g_string_replace(types, "   struct id=11",
                     "   variants discr=21\n    member id=21 type=20\n   struct id=11", 1);
    require_frames(types->str, TASK_BYTES, "app::serve 7\n");
}

// Every path in a namespace repeats its name.
static void types_that_would_take_too_much_memory_give_no_stack(void **state)
{
    (void)state;
    g_autofree char *long_name = g_strnfill(20000, 'n');
    g_autoptr(GString) types = g_string_new(SUSPENDED_TASK("size=1", "at=8"));
    g_string_append_printf(types, "namespace name=%s\n", long_name);
    require_frames(types->str, TASK_BYTES, BOTH_FRAMES);
    for (int i = 0; i < 1000; i++)
        g_string_append_printf(types, " namespace name=%d\n  struct name={async_fn_env#0}\n", i);
    require_frames(types->str, TASK_BYTES, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_state_leads_to_what_it_awaits),
        cmocka_unit_test(a_tag_must_lie_within_the_copy),
        cmocka_unit_test(a_tag_must_fit_in_a_word),
        cmocka_unit_test(types_that_would_take_too_much_memory_give_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
