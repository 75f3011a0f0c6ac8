// What people type, perf maps, and symbols.
#include <inttypes.h>
#include <string.h>

#include "causal/units.h"
#include "causal/wall_clock.h"
#include "causal/whatif/prediction.h"
#include "collector/names.h"
#include "collector/symbol_list.h"
#include "store/selector.h"
#include "tests/fuzz/target.h"
#include "tests/unit/elf_files.h"

static void read_amounts(const char *text)
{
    int64_t number;
    double percent;
    if (parse_duration(text, SECOND, &number, NULL))
        g_assert(number >= 0 && *DURATION(number));
    if (parse_size(text, &number, NULL))
        g_assert(number >= 0);
    if (parse_percent(text, &percent, NULL))
        g_assert(percent >= 0);
    struct capture_clock clock = {INT64_C(1700000000) * SECOND, INT64_C(3600) * SECOND, 7200};
    struct instant instant;
    if (parse_instant(text, &clock, &instant, NULL))
        g_assert(instant.resolution >= 0);
}

static void run_typed(const char *input, size_t size)
{
    g_autofree char *text = g_strndup(input, size);
    if (!text)
        return;
    read_amounts(text);
    g_autoptr(GArray) speedups = speedups_new();
    speedups_parse(text, speedups, NULL);
    // The second half stands for a name in a program.
    g_autofree char *name = g_strdup(text + strlen(text) / 2);
    text[strlen(text) / 2] = '\0';
    names_function(text, name);
    g_autoptr(near_names_t) near = near_names_new(text);
    near_names_offer(near, name);
    g_assert(near_names_hint(near));
}

static void grow_typed(GString *input, GRand *random)
{
    static const char *const pieces[] = {
        "1.5",        "500",      " ",     "ms",         "µs",    "s",    "h",  "GiB",
        "%",          "x",        "@",     "actor:",     "func:", ",",    "*",  "::",
        "2023-11-14", "22:13:20", ".250",  "1700000001", "T",     "Z",    "PM", "+02:00",
        "14/Nov/",    "Nov 14",   "(int)", "9999999999", "<",     "lock:"};
    g_string_append(input, PICK(random, pieces));
}

static void run_perf_map(const char *input, size_t size)
{
    static const uint64_t addresses[] = {0x1000, 0x1010, 1, UINT64_MAX};
    g_autoptr(GArray) wanted = g_array_new(false, false, sizeof(struct wanted_name));
    for (size_t i = 0; i < G_N_ELEMENTS(addresses); i++)
        g_array_append_val(wanted, (struct wanted_name){.address = addresses[i]});
    find_perf_map_names(file_holding(input, size), wanted);
    for (size_t i = 0; i < wanted->len; i++) {
        const struct wanted_name *entry = &g_array_index(wanted, struct wanted_name, i);
        g_assert(!entry->name || (entry->start <= entry->address && !strchr(entry->name, '\n')));
        g_free(entry->name);
    }
}

static void grow_perf_map(GString *input, GRand *random)
{
    int start = 0xff0 + below(random, 64);
    g_string_append_printf(input, "%x %x JS:*name a.js:1\n", start, below(random, 64));
}

static void run_symbol(const char *input, size_t size)
{
    g_autofree char *symbol = g_strndup(input, size);
    g_autofree char *name = readable_name(symbol ?: "");
    g_assert(strlen(name) <= LONGEST_NAME);
}

static void grow_symbol(GString *input, GRand *random)
{
    static const char *const starts[] = {"_Z1fI", "_ZN3std2io4readE", "_RINvC3app4main", "read"};
    static const char *const pieces[] = {"1A", "IS_S_E", "S0_",     "E",      "v",     "TB2_B2_E",
                                         "Dp", "T_",     ".isra.0", "@GLIBC", ".cold", "FG_"};
    g_string_append(input, input->len ? PICK(random, pieces) : PICK(random, starts));
}

const struct target typed_target = {"typed", run_typed, .grow = grow_typed};
const struct target perf_map_target = {"perf_map", run_perf_map, .grow = grow_perf_map};
const struct target symbol_target = {"symbol", run_symbol, .grow = grow_symbol};
