#include "collector/runtimes/delay/locks.h"

#include <stdio.h>
#include <string.h>

#include "bpf/lock_records.h"
#include "collector/names.h"
#include "collector/runtimes/span/functions.h"

enum { SMALLEST_LOCK_BYTES = 40, LONGEST_LINE = 1024 };

// `mutex in cache_get (cache.c:12)`
static void find_takers(struct module *module, const char *site, GArray *targets)
{
    const char *place = g_strrstr(site, " (");
    g_autofree char *name = g_strndup(site, place ? (size_t)(place - site) : strlen(site));
    g_autoptr(GArray) functions = functions_named(module, name);
    for (size_t i = 0; i < functions->len; i++) {
        const struct function *function = &g_array_index(functions, struct function, i);
        struct delay_target target = {function->start, function->start + function->size,
                                      .kind = TARGET_TAKER};
        g_array_append_val(targets, target);
    }
}

// `table`, `table[]` or `table+0x40`
static void find_variables(struct module *module, const char *name, GArray *targets)
{
    g_autofree char *variable = g_strndup(name, strcspn(name, "[+"));
    const char *offset = strstr(name, "+0x"), *word = strrchr(variable, ':');
    const GArray *symbols = module_symbols(module);
    for (size_t i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        if (symbol->is_function || symbol->size < SMALLEST_LOCK_BYTES ||
            !strstr(symbol->name, word ? word + 1 : variable))
            continue;
        g_autofree char *readable = readable_name(symbol->name);
        struct delay_target target = {symbol->address, symbol->address + symbol->size,
                                      .kind = TARGET_LOCK};
        // The name has the futex's offset, which in a read-write lock is a little past its start.
        if (offset) {
            target.end = target.start + g_ascii_strtoull(offset + 1, NULL, 16) + 1;
            target.start = MAX(target.start, target.end - SMALLEST_LOCK_BYTES);
        }
        if (names_function(variable, readable))
            g_array_append_val(targets, target);
    }
}

void find_user_locks(struct module *module, const char *name, GArray *targets)
{
    const char *site = strstr(name, " in ");
    if (site)
        find_takers(module, site + strlen(" in "), targets);
    else
        find_variables(module, name, targets);
}

struct delay_target find_kernel_lock(const char *name)
{
    if (g_str_equal(name, "mmap_lock") || g_str_equal(name, "siglock")) {
        enum known_lock known = g_str_equal(name, "siglock") ? KNOWN_SIGLOCK : KNOWN_MMAP_LOCK;
        return (struct delay_target){known, known + 1, .kind = TARGET_KNOWN};
    }
    FILE *symbols = fopen("/proc/kallsyms", "re");
    uint64_t address = 0;
    unsigned matches = 0;
    for (char line[LONGEST_LINE]; symbols && fgets(line, sizeof(line), symbols);) {
        char *rest;
        uint64_t start = g_ascii_strtoull(line, &rest, 16);
        rest[strcspn(rest, "\t\n")] = '\0';
        if (start && strlen(rest) > 3 && strchr("dDbB", rest[1]) && g_str_equal(rest + 3, name)) {
            address = start;
            matches++;
        }
    }
    if (symbols)
        fclose(symbols);
    return (struct delay_target){address, address + 1,
                                 .kind = matches == 1 ? TARGET_KERNEL : TARGET_NONE};
}

void offer_lock_names(struct module *module, struct near_names *near)
{
    const GArray *symbols = module_symbols(module);
    for (size_t i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        if (symbol->is_function || symbol->size < SMALLEST_LOCK_BYTES)
            continue;
        g_autofree char *readable = readable_name(symbol->name);
        near_names_offer(near, readable);
    }
}
