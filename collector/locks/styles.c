#include "collector/locks/styles.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

static bool is_of_malloc(const char *function)
{
    static const char *const names[] = {
        "malloc",         "calloc",      "realloc",         "free",
        "cfree",          "int_free",    "memalign",        "aligned_alloc",
        "posix_memalign", "arena_get2",  "int_free_chunk",  "mid_memalign",
        "malloc2",        "malloc_trim", "arena_get_retry", NULL};
    const char *name = function + strspn(function, "_");
    name += g_str_has_prefix(name, "GI___") ? strlen("GI___") : 0;
    name += g_str_has_prefix(name, "libc_") ? strlen("libc_") : 0;
    return g_strv_contains(names, name);
}

enum lock_style lock_style_of(const char *function)
{
    static const struct {
        const char *part;
        enum lock_style style;
    } parts[] = {
        {"lll_lock_wait_private", STYLE_LIBC},   {"::lock_contended", STYLE_RUST_MUTEX},
        {"::read_contended", STYLE_RUST_READER}, {"::write_contended", STYLE_RUST_WRITER},
        {"pthread_mutex_", STYLE_PTHREAD_MUTEX}, {"pthread_rwlock_", STYLE_PTHREAD_RWLOCK},
        {"RawMutex::", STYLE_PARKING_MUTEX},     {"RawRwLock::", STYLE_PARKING_RWLOCK},
    };
    for (size_t i = 0; function && i < G_N_ELEMENTS(parts); i++)
        if (strstr(function, parts[i].part))
            return parts[i].style;
    return function && is_of_malloc(function) ? STYLE_MALLOC : STYLE_UNKNOWN;
}

const char *lock_style_type(enum lock_style style)
{
    static const char *const types[STYLE_COUNT] = {
        [STYLE_UNKNOWN] = "lock",        [STYLE_LIBC] = "mutex",
        [STYLE_MALLOC] = "malloc",       [STYLE_RUST_MUTEX] = "mutex",
        [STYLE_RUST_READER] = "rwlock",  [STYLE_RUST_WRITER] = "rwlock",
        [STYLE_PTHREAD_MUTEX] = "mutex", [STYLE_PTHREAD_RWLOCK] = "rwlock",
        [STYLE_PARKING_MUTEX] = "mutex", [STYLE_PARKING_RWLOCK] = "rwlock"};
    return types[style];
}
