#include "causal/wall_clock.h"

#include <string.h>

#include "causal/units.h"
#include "store/trace.h"

#define MINUTE (INT64_C(60) * SECOND)
#define DAY (INT64_C(86400) * SECOND)

#define MONTH "(?<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"

// As it was written; a part that was left out is -1.
struct stamp {
    int year, month, day, hour, minute, second;
    int64_t fraction, resolution;
    bool has_zone;
    int32_t zone;
};

struct capture_clock capture_clock_of(struct db *trace)
{
    const int64_t latest = INT64_C(1) << 62;
    int64_t start = trace_int(trace, "start_unix_ns", 0),
            length = trace_int(trace, "duration_ns", 0);
    int64_t offset = trace_int(trace, "utc_offset_s", 0), day = DAY / SECOND;
    return (struct capture_clock){CLAMP(start, 0, latest), CLAMP(length, 0, latest / 16),
                                  (int32_t)CLAMP(offset, 1 - day, day - 1)};
}

static GMatchInfo *search(const char *pattern, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, text, 0, &match) ? g_steal_pointer(&match) : NULL;
}

// Empty if the group took no part.
static char *text_in(const GMatchInfo *match, const char *group)
{
    return g_match_info_fetch_named(match, group) ?: g_strdup("");
}

static int number_in(const GMatchInfo *match, const char *group, int otherwise)
{
    g_autofree char *digits = text_in(match, group);
    return *digits ? (int)g_ascii_strtoll(digits, NULL, 10) : otherwise;
}

// The digits after the point of a number of `unit`s. Returns nanoseconds.
static int64_t fraction_in(const GMatchInfo *match, int64_t *unit)
{
    g_autofree char *digits = text_in(match, "fraction");
    int64_t ns = 0;
    for (const char *digit = digits; *digit && *unit > 1; digit++)
        ns += (*digit - '0') * (*unit /= 10);
    return ns;
}

static bool read_date(const char *before, struct stamp *stamp)
{
    static const char *const patterns[] = {
        "(?<![0-9])(?<year>[0-9]{4})[-/.](?<month>[0-9]{1,2})[-/.](?<day>[0-9]{1,2})[T_ ]*$",
        "(?<![0-9])(?<day>[0-9]{1,2})[-/ ]" MONTH "(?:[-/ ](?<year>[0-9]{4}))?[:, ]+$",
        MONTH " +(?<day>[0-9]{1,2})(?:,? (?<year>[0-9]{4}))?,? +$",
    };
    static const char months[] = "jan feb mar apr may jun jul aug sep oct nov dec";
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        g_autoptr(GMatchInfo) match = search(patterns[i], before);
        if (!match)
            continue;
        g_autofree char *written = text_in(match, "name");
        g_autofree char *name = g_ascii_strdown(written, -1);
        stamp->month =
            *name ? (int)(strstr(months, name) - months) / 4 + 1 : number_in(match, "month", -1);
        stamp->day = number_in(match, "day", -1);
        stamp->year = number_in(match, "year", stamp->year);
        return true;
    }
    // A date that is not understood must not pass for today's.
    return !strpbrk(before, "0123456789");
}

// Names of zones other than UTC mean different things in different places, so they are passed over.
static bool read_stamp(const char *text, struct stamp *stamp)
{
    g_autoptr(GMatchInfo) match =
        search("^(?<before>.*?)(?<![0-9])(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
               "(?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?(?![0-9]|:[0-9])(?: "
               "?(?<half>[ap])m\\b)?"
               "(?: ?(?<utc>Z|UTC|GMT)\\b)?"
               "(?: ?(?<sign>[-+])(?<zone_hours>[0-9]{2})(?::?(?<zone_minutes>[0-9]{2}))?\\b)?"
               "(?:(?: [A-Z]{3,5})? (?<year>[0-9]{4})\\]?\\s*$)?",
               text);
    if (!match)
        return false;
    g_autofree char *before = text_in(match, "before"), *half = text_in(match, "half");
    g_autofree char *utc = text_in(match, "utc"), *sign = text_in(match, "sign");
    int zone = number_in(match, "zone_hours", 0) * 3600 + number_in(match, "zone_minutes", 0) * 60;
    *stamp = (struct stamp){.year = number_in(match, "year", -1),
                            .month = -1,
                            .hour = number_in(match, "hour", 0),
                            .minute = number_in(match, "minute", 0),
                            .second = number_in(match, "second", 0),
                            .resolution = number_in(match, "second", -1) < 0 ? MINUTE : SECOND,
                            .has_zone = *utc || *sign,
                            .zone = *sign == '-' ? -zone : zone};
    stamp->fraction = fraction_in(match, &stamp->resolution);
    if (*half && stamp->hour <= 12)
        stamp->hour = stamp->hour % 12 + (g_ascii_tolower(*half) == 'p' ? 12 : 0);
    return zone < DAY / SECOND && read_date(before, stamp);
}

static int64_t distance_from_capture(const struct capture_clock *clock, int64_t ns)
{
    return ns < 0 ? -ns : MAX(ns - clock->duration, 0);
}

// In one zone, with the date of the capture's start, a day before it or a day after it.
static void try_zone(const struct stamp *stamp, const struct capture_clock *clock, GTimeZone *zone,
                     int64_t *best)
{
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc(clock->start / SECOND);
    g_autoptr(GDateTime) start = g_date_time_to_timezone(utc, zone);
    for (int days = -1; days <= 1; days++) {
        g_autoptr(GDateTime) near = g_date_time_add_days(start, days);
        int year, month, day;
        g_date_time_get_ymd(near, &year, &month, &day);
        bool dated = stamp->month >= 0;
        g_autoptr(GDateTime) time = g_date_time_new(
            zone, dated && stamp->year >= 0 ? stamp->year : year, dated ? stamp->month : month,
            dated ? stamp->day : day, stamp->hour, stamp->minute, stamp->second);
        if (!time)
            continue;
        int64_t seconds = CLAMP(g_date_time_to_unix(time), 0, INT64_C(1) << 32);
        int64_t ns = seconds * SECOND + stamp->fraction - clock->start;
        if (distance_from_capture(clock, ns) < distance_from_capture(clock, *best))
            *best = ns;
    }
}

// A log that names no zone is in the recording machine's, in this machine's, or in UTC.
static bool place_stamp(const struct stamp *stamp, const struct capture_clock *clock, int64_t *ns)
{
    GTimeZone *zones[] = {g_time_zone_new_offset(stamp->has_zone ? stamp->zone : clock->utc_offset),
                          g_time_zone_new_local(), g_time_zone_new_utc()};
    *ns = INT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(zones); i++) {
        if (!i || !stamp->has_zone)
            try_zone(stamp, clock, zones[i], ns);
        g_time_zone_unref(zones[i]);
    }
    return *ns != INT64_MAX;
}

// Seconds have ten digits; milliseconds, microseconds and nanoseconds three more each. A whole
// number may also be nanoseconds into the trace, and is, unless it falls on the capture's day.
static bool read_unix_time(const char *text, const struct capture_clock *clock,
                           struct instant *instant)
{
    g_autoptr(GMatchInfo) match = search(
        "^\\s*(?<at>@?)(?<whole>[1-3][0-9]{9}(?:[0-9]{3}){0,3})(?:\\.(?<fraction>[0-9]+))?\\s*$",
        text);
    if (!match)
        return false;
    g_autofree char *whole = text_in(match, "whole");
    int64_t unit = SECOND;
    for (size_t digits = strlen(whole); digits > 10; digits--)
        unit /= 10;
    int64_t ns = g_ascii_strtoll(whole, NULL, 10) * unit - clock->start;
    ns += fraction_in(match, &unit);
    *instant = (struct instant){ns, unit};
    return strpbrk(text, "@.") || strlen(whole) > 13 || distance_from_capture(clock, ns) < DAY;
}

static char *time_text(const struct capture_clock *clock, int64_t ns)
{
    g_autoptr(GTimeZone) zone = g_time_zone_new_offset(clock->utc_offset);
    g_autoptr(GDateTime) utc = g_date_time_new_from_unix_utc((clock->start + ns) / SECOND);
    g_autoptr(GDateTime) time = g_date_time_to_timezone(utc, zone);
    g_autofree char *seconds = g_date_time_format(time, "%F %T");
    g_autofree char *offset = g_date_time_format(time, "%:z");
    return g_strdup_printf("%s.%03d%s", seconds, (int)((clock->start + ns) % SECOND / MILLISECOND),
                           offset);
}

bool parse_instant(const char *text, const struct capture_clock *clock, struct instant *instant,
                   GError **error)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    struct stamp stamp;
    if (!read_unix_time(valid, clock, instant)) {
        *instant = (struct instant){0};
        if (parse_duration(text, 1, &instant->ns, NULL))
            return true;
        if (!read_stamp(valid, &stamp) || !place_stamp(&stamp, clock, &instant->ns))
            return fail_usage(error,
                              "'%s' is not a time: write it like 1.5s, 200ms, 14:03:07.250 or"
                              " 2025-06-30T14:03:07Z",
                              text);
        instant->resolution = stamp.resolution;
    }
    if (!clock->start)
        return fail(error, "the trace does not say when it was recorded");
    // Logs round their times, and people round further.
    if (distance_from_capture(clock, instant->ns) <= MINUTE)
        return true;
    g_autofree char *start = time_text(clock, 0), *end = time_text(clock, clock->duration);
    return fail(error, "'%s' is outside the capture, which lasted from %s to %s", text, start, end);
}
