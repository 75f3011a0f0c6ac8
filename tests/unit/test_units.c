#include "causal/units.h"
#include "tests/unit/fixture.h"

struct example {
    const char *text;
    int64_t value;
};

static void durations_are_read_as_typed(void **state)
{
    static const struct example examples[] = {
        {"1.5s", 1500000000},   {"500 ms", 500000000},
        {"10us", 10000},        {"10µs", 10000},
        {"10μs", 10000},        {"7ns", 7},
        {"1m30s", 90000000000}, {"1 min 30 sec", 90000000000},
        {" 2S ", 2000000000},   {".5ms", 500000},
        {"2h", 7200000000000},  {"3", 3000000000},
        {"0.25", 250000000},    {"0", 0},
        {"4\u00a0ms", 4000000}, {"1.001s", 1001000000},
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
        int64_t ns = -1;
        require(parse_duration(examples[i].text, SECOND, &ns, NULL) && ns == examples[i].value,
                "'%s' gave %" G_GINT64_FORMAT, examples[i].text, ns);
    }
}

static void bad_durations_are_refused_by_name(void **state)
{
    static const char *const texts[] = {"",     " ",   "ms",  "-1s",  "1..5s", "1,5s", "5 parsecs",
                                        "1s 5", "1e3", "inf", "0x10", "\xff",  "1.5",  "99999999h"};
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        int64_t ns;
        require(!parse_duration(texts[i], 1, &ns, &error), "'%s' was accepted", texts[i]);
        assert_int_equal(error->code, ERROR_USAGE);
        assert_non_null(g_strrstr(error->message, "is not a time"));
    }
}

static void sizes_are_read_as_typed(void **state)
{
    static const struct example examples[] = {
        {"4096", 4096},     {"512K", 512 << 10},  {"64M", 64 << 20},
        {"64mb", 64 << 20}, {"1.5 GiB", 3 << 29}, {"8G", INT64_C(8) << 30},
    };
    (void)state;
    int64_t bytes = -1;
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
        require(parse_size(examples[i].text, &bytes, NULL) && bytes == examples[i].value,
                "'%s' gave %" G_GINT64_FORMAT, examples[i].text, bytes);
    assert_false(parse_size("", &bytes, NULL));
    assert_false(parse_size("-1M", &bytes, NULL));
    assert_false(parse_size("5s", &bytes, NULL));
    assert_false(parse_size("1.5", &bytes, NULL));
}

static void durations_are_shown_to_three_digits(void **state)
{
    static const struct example examples[] = {
        {"0 ns", 0},           {"999 ns", 999},           {"1.00 µs", 1000},
        {"10.0 µs", 9996},     {"41.2 ms", 41234567},     {"100 ms", 99960000},
        {"1.00 s", 999600000}, {"3600 s", 3600000000000},
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
        assert_string_equal(DURATION(examples[i].value), examples[i].text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_are_read_as_typed),
        cmocka_unit_test(bad_durations_are_refused_by_name),
        cmocka_unit_test(sizes_are_read_as_typed),
        cmocka_unit_test(durations_are_shown_to_three_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
