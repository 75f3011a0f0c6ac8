#include <string.h>

#include "causal/locks/document.h"
#include "cli/cli.h"
#include "cli/locks_text.h"

enum { DEFAULT_TEXT_ROWS = 20, MOST_ROWS = 100000 };

struct flags {
    char *by, *order, *rows;
    char **filters[GROUPING_COUNT];
    gboolean json, inspect;
};

static bool choose_word(const char *flag, const char *given, const char *const *words, int *choice,
                        GError **error)
{
    // What `perf lock contention` and the table's own columns call them.
    static const char *const synonyms[][2] = {
        {"lock", "class"},       {"name", "class"},       {"site", "caller"},
        {"actor", "thread"},     {"task", "thread"},      {"instance", "address"},
        {"holder", "owner"},     {"contended", "count"},  {"collisions", "count"},
        {"wait_total", "total"}, {"wait", "total"},       {"wait_ns", "total"},
        {"wait_max", "max"},     {"avg_wait", "average"}, {"avg", "average"},
        {"path_ns", "path"}};
    const char *word = given ?: words[0];
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        word = g_ascii_strcasecmp(word, synonyms[i][0]) ? word : synonyms[i][1];
    for (*choice = 0; words[*choice]; ++*choice)
        if (g_ascii_strcasecmp(word, words[*choice]) == 0)
            return true;
    g_autofree char *list = g_strjoinv(", ", (char **)words);
    return fail_usage(error, "%s takes one of %s; not '%s'", flag, list, given);
}

// Splits at commas, but for those inside the brackets of a C++ or Rust name.
static void add_words(GPtrArray *words, const char *list)
{
    int depth = 0;
    for (const char *start = list, *next = list; start; next++) {
        depth += (*next == '<' || *next == '(') - (*next == '>' || *next == ')');
        if (*next && (*next != ',' || depth > 0))
            continue;
        g_autofree char *word = g_strstrip(g_strndup(start, next - start));
        if (*word)
            g_ptr_array_add(words, g_steal_pointer(&word));
        start = *next ? next + 1 : NULL;
    }
}

static bool split_filter(char ***filter, GError **error)
{
    if (!*filter)
        return true;
    GPtrArray *words = g_ptr_array_new();
    for (char **list = *filter; *list; list++)
        add_words(words, *list);
    g_ptr_array_add(words, NULL);
    g_strfreev(*filter);
    *filter = (char **)g_ptr_array_free(words, false);
    return **filter || fail_usage(error, "a filter cannot be empty");
}

static bool check_types(char **given, GError **error)
{
    static const char *const types[] = {"user",  "kernel",  "mutex",        "rwlock",    "malloc",
                                        "file",  "gil",     "async",        "lock",      "spinlock",
                                        "rwsem", "rtmutex", "percpu-rwsem", "semaphore", NULL};
    int unused;
    for (; given && *given; given++) {
        for (char *letter = *given; *letter; letter++)
            *letter = g_ascii_tolower(*letter);
        const char *type = *given + (g_str_has_prefix(*given, "kernel-") ? strlen("kernel-") : 0);
        if (!choose_word("--type", type, types, &unused, error))
            return false;
    }
    return true;
}

static char *answer(struct analysis *analysis, struct subject subject, struct flags *flags,
                    size_t *rows, GError **error)
{
    int by, order;
    guint64 most = flags->json ? DEFAULT_LOCK_ROWS : DEFAULT_TEXT_ROWS;
    if (!choose_word("--by", flags->by, lock_grouping_words, &by, error) ||
        !choose_word("--sort", flags->order, lock_order_words, &order, error))
        return NULL;
    if (flags->rows && !g_ascii_string_to_unsigned(flags->rows, 10, 1, MOST_ROWS, &most, NULL)) {
        fail_usage(error, "--top must be a number from 1 to %d", MOST_ROWS);
        return NULL;
    }
    struct lock_query query = {.by = by, .order = order};
    bool is_plain = !by && !order && !flags->rows;
    for (int i = 0; i < GROUPING_COUNT; i++) {
        if (!split_filter(&flags->filters[i], error))
            return NULL;
        query.filters[i] = flags->filters[i];
        is_plain &= !query.filters[i];
    }
    if (!check_types(query.filters[BY_TYPE], error))
        return NULL;
    *rows = most;
    return is_plain ? locks_document(analysis, subject)
                    : locks_query_document(analysis, subject, &query, most);
}

static int show(const struct command *command, const GOptionEntry *entries, char **arguments,
                struct flags *flags)
{
    g_autoptr(GError) error = NULL;
    struct subject subject;
    size_t rows = 0;
    g_autoptr(analysis_t) analysis = open_subject(command, entries, arguments, &subject, &error);
    g_autofree char *document = analysis ? answer(analysis, subject, flags, &rows, &error) : NULL;
    if (!document)
        return complain(command, error);
    struct lock_view view = {.rows = rows, .inspect = flags->inspect || flags->filters[BY_CLASS]};
    for (int i = 0; i < GROUPING_COUNT; i++)
        view.filtered |= flags->filters[i] != NULL;
    if (flags->json && !db_failed(analysis->db))
        puts(document);
    else if (!db_failed(analysis->db))
        print_locks(stdout, document, view);
    return finish_output(command, stdout, analysis);
}

static int run(const struct command *command, char **arguments)
{
    struct flags flags = {0};
    const GOptionEntry entries[] = {
        {"by", 0, 0, G_OPTION_ARG_FILENAME, &flags.by,
         "Group by class (the default), caller, thread, address, owner or type", "WHAT"},
        {"sort", 'k', 0, G_OPTION_ARG_FILENAME, &flags.order,
         "By path (the default), total, count, max, average or tries", "WHAT"},
        {"top", 'E', 0, G_OPTION_ARG_FILENAME, &flags.rows, "Show this many rows (20; 100 as JSON)",
         "N"},
        {"inspect", 'i', 0, G_OPTION_ARG_NONE, &flags.inspect,
         "Add each row's instances, call sites, holders and histogram", NULL},
        {"lock", 'L', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.filters[BY_CLASS],
         "Inspect the locks whose name or address has this in it", "TEXT,..."},
        {"type", 'Y', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.filters[BY_TYPE],
         "Only these types, such as mutex, spinlock, user or kernel", "TYPE,..."},
        {"caller", 'S', 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.filters[BY_CALLER],
         "Only waits with this in a frame of their stack", "TEXT,..."},
        {"thread", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.filters[BY_THREAD],
         "Only the waits of these threads or tasks", "NAME|TID,..."},
        {"owner", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &flags.filters[BY_OWNER],
         "Only waiting while these held the lock", "NAME|TID,..."},
        {"json", 0, 0, G_OPTION_ARG_NONE, &flags.json, "Write JSON, with whole stacks", NULL},
        G_OPTION_ENTRY_NULL};
    PHASE("counting waits for locks");
    int status = show(command, entries, arguments, &flags);
    g_free(flags.by);
    g_free(flags.order);
    g_free(flags.rows);
    for (int i = 0; i < GROUPING_COUNT; i++)
        g_strfreev(flags.filters[i]);
    return status;
}

const struct command locks_command = {
    .name = "locks",
    .usage = "FILE [SUBJECT] [--by WHAT] [--sort WHAT] [--lock TEXT] [--inspect] [--json]",
    .summary = "List lock conflicts by their time on the critical path, and any hang",
    .help = "Examples:\n"
            "  whywait locks trace.db --lock cache_lock\n"
            "  whywait locks trace.db --type kernel --by caller --sort total\n",
    .run = run,
};
