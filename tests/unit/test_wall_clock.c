#include <string.h>

#include "causal/units.h"
#include "causal/wall_clock.h"
#include "tests/unit/fixture.h"

// Ten seconds from 2024-12-31 22:59:55 UTC, on a machine an hour ahead: across its new year.
static const struct capture_clock new_year = {INT64_C(1735685995) * SECOND, INT64_C(10) * SECOND,
                                              3600};

static void times_from_logs_are_placed(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        {"1.5s", 1500},
        {"2000000000", 2000},
        {"2024-12-31T22:59:57Z", 2000},
        {"2024-12-31T22:59:57.250123456789Z", 2250},
        {"2025-01-01T00:00:01+01:00", 6000},
        {"2024-12-31 17:59:57-0500", 2000},
        {"2025-01-01T04:29:57+05:30", 2000},
        {"2024-12-31 23:59:57,250", 2250},
        {"2024-12-31 22:59:57", 2000},
        {"2024-12-31 22:59:57.250 UTC [4242] LOG:  duration: 12.5 ms", 2250},
        {"2024-12-31 23:59:57.250 CET", 2250},
        {"2024-12-31 23:59:57.25+01", 2250},
        {"2024/12/31 23:59:57 [error] 17#17: *1 upstream timed out", 2000},
        {"127.0.0.1 - - [01/Jan/2025:00:00:02 +0100] \"GET / HTTP/1.1\" 200", 7000},
        {"31/Dec/2024:22:59:57 +0000", 2000},
        {"4242:M 31 Dec 2024 23:59:57.250 * Ready to accept connections", 2250},
        {"Dec 31 23:59:57", 2000},
        {"Jan  1 00:00:03 host sshd[12]: Accepted", 8000},
        {"Tue Dec 31 22:59:57 UTC 2024", 2000},
        {"Tue, 31 Dec 2024 22:59:57 GMT", 2000},
        {"23:59:57.5", 2500},
        {" 00:00:01\n", 6000},
        {"12:00:01 AM", 6000},
        {"0:00", 5000},
        {"23:59:54", -1000},
        {"1735685997", 2000},
        {"1735685997.250", 2250},
        {"@1735685997", 2000},
        {"1735685997250", 2250},
        {"1735685997250000000", 2250},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct instant instant;
        g_autoptr(GError) error = NULL;
        require(parse_instant(cases[i].text, &new_year, &instant, &error), "%s", error->message);
        require(instant.ns / MILLISECOND == cases[i].ms, "'%s' gave %" G_GINT64_FORMAT,
                cases[i].text, instant.ns);
    }
}

static void other_times_are_refused_with_the_reason(void **state)
{
    (void)state;
    const char *outside = "lasted from 2024-12-31 23:59:55.000+01:00 to 2025-01-01 00:00:05.000";
    const char *const cases[][2] = {
        {"21:59:57", outside},
        {"23:59:57Z", outside},
        {"2024-12-30 23:59:57", outside},
        {"Tue Dec 31 22:59:57 UTC 2023", outside},
        {"9999-12-31 23:59:57", outside},
        {"1735689597", outside},
        {"1635685997.5", outside},
        {"12/31/2024 23:59:57", "is not a time"},
        {"2024-13-31 23:59:57", "is not a time"},
        {"23:59:57+99:00", "is not a time"},
        {"25:00:00", "is not a time"},
        {"1.5", "is not a time"},
        {"\xff", "is not a time"},
        {"", "is not a time"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct instant instant;
        g_autoptr(GError) error = NULL;
        require(!parse_instant(cases[i][0], &new_year, &instant, &error), "took '%s'", cases[i][0]);
        require(strstr(error->message, cases[i][1]), "%s", error->message);
    }
}

int main(void)
{
    g_setenv("TZ", "UTC", true);
    const struct CMUnitTest tests[] = {cmocka_unit_test(times_from_logs_are_placed),
                                       cmocka_unit_test(other_times_are_refused_with_the_reason)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
