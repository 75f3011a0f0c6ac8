#include "collector/names.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

enum { LONGEST_MANGLED_NAME = 4096 };

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (text && *prefixes && !g_str_has_prefix(text, *prefixes))
        prefixes++;
    return text && *prefixes;
}

static bool contains_any(const char *text, const char *const *parts)
{
    while (text && *parts && !strstr(text, *parts))
        parts++;
    return text && *parts;
}

struct demangling {
    GString *text;
    jmp_buf too_long;
};

// Back references let a short name double in length with every few letters. The demanglers cannot
// be told to stop, but with a callback they keep their state on the stack.
static void add_demangled(const char *piece, size_t length, void *data)
{
    struct demangling *demangling = data;
    if (demangling->text->len + length > LONGEST_NAME)
        longjmp(demangling->too_long, 1);
    g_string_append_len(demangling->text, piece, (gssize)length);
}

static bool demangle(const char *name, GString *text)
{
    const int style = DMGL_AUTO | DMGL_ANSI;
    struct demangling demangling = {.text = text};
    if (setjmp(demangling.too_long))
        return false;
    // Rust's older names are also valid in C++.
    if (rust_demangle_callback(name, style, add_demangled, &demangling))
        return true;
    g_string_truncate(text, 0);
    return cplus_demangle_v3_callback(name, style, add_demangled, &demangling);
}

char *readable_name(const char *symbol)
{
    g_autofree char *name = g_strndup(symbol, strnlen(symbol, LONGEST_NAME));
    name[strcspn(name, "@")] = '\0';
    for (const char *const *suffix =
             LIST(".isra.", ".constprop.", ".part.", ".llvm.", ".lto_priv.");
         *suffix; suffix++) {
        char *found = strstr(name, *suffix);
        if (found)
            *found = '\0';
    }
    if (g_str_has_suffix(name, ".cold"))
        name[strlen(name) - strlen(".cold")] = '\0';
    GString *readable = g_string_new(NULL);
    if (strlen(name) >= LONGEST_MANGLED_NAME || !demangle(name, readable))
        g_string_assign(readable, name);
    return g_string_free(readable, false);
}

// A static program has no libc module to tell these by.
static bool is_libc_function(const char *function)
{
    return g_strv_contains(LIST("read", "write", "readv", "writev", "recv", "send", "recvfrom",
                                "sendto", "recvmsg", "sendmsg", "accept", "accept4", "connect",
                                "poll", "ppoll", "select", "pselect", "epoll_wait", "epoll_pwait",
                                "sleep", "usleep", "nanosleep", "clock_nanosleep", "clock_gettime",
                                "wait", "waitpid", "wait4", "fsync", "fdatasync", "syscall",
                                "clone", "clone3", "start_thread", "_start", "futex_wait"),
                           function);
}

static bool is_async_rust_library(const char *function, const char *file)
{
    const char *path = function ? function + strspn(function, "<&") : NULL;
    return starts_with_any(path, LIST("tokio::", "mio::", "futures_util::", "futures_core::",
                                      "futures_task::", "std::", "mut F as ", "mut T as ")) ||
           contains_any(file, LIST("/tokio-1."));
}

bool is_library_frame(const char *module_path, const char *function, const char *file)
{
    const char *slash = strrchr(module_path, '/');
    return starts_with_any(slash ? slash + 1 : module_path,
                           LIST("libc.so", "libc-", "libpthread", "libm.so", "libdl.so", "librt.so",
                                "ld-", "libstdc++", "libc++", "libgcc_s", "libwhywait-", "[vdso]",
                                "[kernel]")) ||
           starts_with_any(function,
                           LIST("std::", "core::", "alloc::", "<std::", "<core::", "<alloc::", "__",
                                "parking_lot", "lock_api::", "<lock_api::", "<parking_lot",
                                "pthread_", "sem_", "whywait_", "runtime.", "runtime/", "syscall.",
                                "internal/", "sync.", "ethr_")) ||
           is_async_rust_library(function, file) ||
           starts_with_any(file, LIST("/usr/include/", "/rustc/", "library/")) ||
           contains_any(file, LIST("/include/c++/")) || (function && is_libc_function(function));
}

bool polls_a_task(const char *function)
{
    return starts_with_any(function, LIST("tokio::runtime::task::raw::poll",
                                          "tokio::runtime::task::harness::Harness<T,S>::poll"));
}

bool is_parking_lock(const char *function)
{
    return contains_any(function, LIST("RawMutex::", "RawRwLock::"));
}

enum cause futex_purpose(const char *function)
{
    // pthread_once is not here: whatever waits inside the function that it calls has it on its
    // stack.
    if (is_parking_lock(function) ||
        contains_any(function,
                     LIST("lll_lock_wait", "pthread_mutex_", "pthread_rwlock_", "mtx_lock",
                          "::lock_contended", "::read_contended", "::write_contended",
                          "__cxa_guard_acquire", "GOMP_critical", "GOMP_atomic", "omp_set_lock",
                          "omp_set_nest_lock", "ethr_rwmutex_", "erts_proc_lock_failed")))
        return CAUSE_LOCK;
    if (contains_any(function,
                     LIST("pthread_join", "pthread_clockjoin", "pthread_timedjoin", "thrd_join")))
        return CAUSE_JOIN;
    if (contains_any(function, LIST("pthread_cond_", "pthread_barrier_wait", "cnd_wait", "Condvar",
                                    "thread::park", "Thread::park", "Parker::park",
                                    "::mpmc::", "::mpsc::", "_M_futex_wait_until", "__atomic_wait",
                                    "gomp_barrier_wait", "gomp_team_barrier_wait", "GOMP_barrier",
                                    "GOMP_parallel_end", "GOMP_loop_end", "GOMP_taskwait")))
        return CAUSE_CONDITION;
    return CAUSE_FUTEX;
}
