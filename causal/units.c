#include "causal/units.h"

#include <string.h>

struct unit {
    const char *names; // separated and surrounded by spaces
    int64_t scale;
};

static const char *skip_spaces(const char *text)
{
    while (*text && g_unichar_isspace(g_utf8_get_char(text)))
        text = g_utf8_next_char(text);
    return text;
}

// Reads one number and its unit. Returns what follows, or NULL.
static const char *take_quantity(const char *text, const struct unit *units, int64_t bare_unit,
                                 double *quantity)
{
    g_autofree char *digits = g_strndup(text, strspn(text, "0123456789."));
    char *end;
    double number = g_ascii_strtod(digits, &end);
    if (end == digits || *end)
        return NULL;
    const char *name = skip_spaces(text + strlen(digits)), *rest = name;
    while (*rest && g_unichar_isalpha(g_utf8_get_char(rest)))
        rest = g_utf8_next_char(rest);
    if (rest == name) {
        *quantity = number * (double)bare_unit;
        // A fraction of the smallest unit shows that another unit was meant.
        return *rest || !bare_unit || (bare_unit == 1 && strchr(digits, '.')) ? NULL : rest;
    }
    g_autofree char *lower = g_utf8_strdown(name, rest - name);
    g_autofree char *spaced = g_strconcat(" ", lower, " ", NULL);
    for (; units->names; units++) {
        *quantity = number * (double)units->scale;
        if (strstr(units->names, spaced))
            return skip_spaces(rest);
    }
    return NULL;
}

static bool parse_sum(const char *text, const struct unit *units, int64_t bare_unit, int64_t *sum)
{
    const double largest = 1e17;
    double total = 0;
    if (!g_utf8_validate(text, -1, NULL))
        return false;
    text = skip_spaces(text);
    do {
        double quantity = 0;
        text = take_quantity(text, units, bare_unit, &quantity);
        total += quantity;
        bare_unit = 0;
    } while (text && *text);
    if (!text || total > largest)
        return false;
    *sum = (int64_t)(total + 0.5); // NOLINT(bugprone-incorrect-roundings): never negative
    return true;
}

bool parse_duration(const char *text, int64_t bare_unit, int64_t *ns, GError **error)
{
    static const struct unit units[] = {
        {" ns nsec nanosecond nanoseconds ", 1},
        {" us usec µs μs microsecond microseconds ", MICROSECOND},
        {" ms msec millisecond milliseconds ", MILLISECOND},
        {" s sec secs second seconds ", SECOND},
        {" m min mins minute minutes ", INT64_C(60) * SECOND},
        {" h hour hours ", INT64_C(3600) * SECOND},
        {0},
    };
    return parse_sum(text, units, bare_unit, ns) ||
           fail_usage(error, "'%s' is not a time: write it like 1.5s, 200ms or 10us", text);
}

bool parse_size(const char *text, int64_t *bytes, GError **error)
{
    static const struct unit units[] = {
        {" b ", 1}, {" k kb kib ", 1 << 10}, {" m mb mib ", 1 << 20}, {" g gb gib ", 1 << 30}, {0},
    };
    return parse_sum(text, units, 1, bytes) ||
           fail_usage(error, "'%s' is not a size: write it like 512K, 64M or 2G", text);
}

bool parse_percent(const char *text, double *percent, GError **error)
{
    g_autofree char *plain = g_strdelimit(g_utf8_make_valid(text, -1), ",", '.');
    const char *start = skip_spaces(plain);
    char *end;
    g_autofree char *digits = g_strndup(start, strspn(start, "0123456789."));
    double number = g_ascii_strtod(digits, &end);
    const char *rest = skip_spaces(start + strlen(digits));
    if (end == digits || *end || *skip_spaces(rest + (*rest == '%')))
        return fail_usage(error, "'%s' is not a percentage: write it like 10%%", text);
    *percent = number;
    return true;
}

struct short_text format_duration(int64_t ns)
{
    static const char *const names[] = {"ns", "µs", "ms", "s"};
    struct short_text result;
    double value = (double)ns;
    size_t unit = 0;
    for (; value >= 999.5 && unit + 1 < G_N_ELEMENTS(names); unit++)
        value /= 1000;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    g_snprintf(result.text, sizeof(result.text), "%.*f %s", decimals, value, names[unit]);
    return result;
}
