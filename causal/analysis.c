#include "causal/analysis.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "causal/finish.h"
#include "causal/serving.h"
#include "causal/waypoints.h"
#include "store/id_map.h"
#include "store/temporaries.h"
#include "store/trace.h"

struct analysis *analysis_new(struct db *trace)
{
    struct analysis *analysis = g_new0(struct analysis, 1);
    // Outside a transaction every seek locks and unlocks the file, which costs more than the seek.
    if (sqlite3_get_autocommit(db_handle(trace)))
        db_script(trace, "BEGIN");
    analysis->db = trace;
    analysis->names = catalog_new(trace);
    analysis->spans = span_cursor_new(trace);
    analysis->path = g_strdup(sqlite3_db_filename(db_handle(trace), "main"));
    analysis->source = g_strdup(analysis->path);
    return analysis;
}

void remove_folder(const char *folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *file = g_build_filename(folder, name, NULL);
        g_unlink(file);
    }
    g_rmdir(folder);
    temporary_forget(folder);
}

void analysis_close(struct analysis *analysis)
{
    if (!analysis)
        return;
    catalog_free(analysis->names);
    span_cursor_free(analysis->spans);
    db_close(analysis->db);
    if (analysis->scratch)
        remove_folder(analysis->scratch);
    g_free(analysis->scratch);
    g_free(analysis->source);
    g_free(analysis->path);
    g_free(analysis);
}

static bool copy_file(const char *from, const char *to, GError **error)
{
    int source = open(from, O_RDONLY | O_CLOEXEC);
    int target = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t copied = target < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(target, source, NULL, 1 << 30);
    if (copied < 0)
        fail(error, "cannot copy %s to finish it: %s", from, g_strerror(errno));
    if (source >= 0)
        close(source);
    if (target >= 0)
        close(target);
    return copied == 0;
}

// A journal that ends in SQLite's mark names another file, which rolling it back would delete.
// The recorder writes no such journal.
static bool names_another_file(const char *journal)
{
    static const uint8_t mark[] = {0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7};
    uint8_t end[sizeof(mark)];
    int file = open(journal, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool names = lseek(file, -(off_t)sizeof(end), SEEK_END) >= 0 &&
                 read(file, end, sizeof(end)) == sizeof(end) && !memcmp(end, mark, sizeof(mark));
    close(file);
    return names;
}

static bool roll_back(const char *path, const char *journal, GError **error)
{
    if (names_another_file(journal))
        return fail(error, "its journal is not one that whywait wrote");
    g_autoptr(db_t) recovery = db_open(path, SQLITE_OPEN_READWRITE, error);
    if (recovery)
        db_script(recovery, "SELECT 1 FROM sqlite_schema");
    return recovery && db_check(recovery, error);
}

// A killed recorder leaves a journal, which only a writer may roll back.
static struct db *open_finished_copy(const char *path, const char *folder, GError **error)
{
    g_autofree char *copy = g_build_filename(folder, "trace.db", NULL);
    g_autofree char *journal = g_strconcat(path, "-journal", NULL);
    g_autofree char *journal_copy = g_strconcat(copy, "-journal", NULL);
    temporary_expect(copy);
    temporary_expect(journal_copy);
    if (!copy_file(path, copy, error))
        return NULL;
    copy_file(journal, journal_copy, NULL);
    g_autoptr(db_t) trace = roll_back(copy, journal_copy, error) ? trace_open(copy, error) : NULL;
    if (!trace)
        return NULL;
    bool finished = trace_is_finished(trace);
    g_clear_pointer(&trace, db_close);
    return finished || finish_trace(copy, error) ? trace_open(copy, error) : NULL;
}

struct analysis *analysis_open(const char *path, GError **error)
{
    g_autofree char *journal = g_strconcat(path, "-journal", NULL);
    if (!trace_check_header(path, error))
        return NULL;
    if (!g_file_test(journal, G_FILE_TEST_IS_REGULAR)) {
        g_autoptr(db_t) trace = trace_open(path, error);
        if (!trace)
            return NULL;
        if (trace_is_finished(trace))
            return analysis_new(g_steal_pointer(&trace));
    }
    g_autofree char *folder = temporary_folder(error);
    struct db *trace = folder ? open_finished_copy(path, folder, error) : NULL;
    if (!trace) {
        g_prefix_error(error, "%s is unfinished, and cannot be finished: ", path);
        if (folder)
            remove_folder(folder);
        return NULL;
    }
    struct analysis *analysis = analysis_new(trace);
    g_free(analysis->source);
    analysis->source = g_strdup(path);
    analysis->scratch = g_steal_pointer(&folder);
    return analysis;
}

// The stack of the function sampled most often.
static uint32_t typical_stack(struct catalog *names, const struct path_sample *samples,
                              size_t count)
{
    if (count == 1)
        return samples->stack;
    g_autoptr(GHashTable) by_function = g_hash_table_new(g_str_hash, g_str_equal);
    uint32_t best = 0;
    size_t most = 0;
    for (size_t i = 0; i < count; i++) {
        const struct named_frame *site = catalog_site(names, samples[i].stack);
        char *function = site ? site->function : "";
        size_t seen = GPOINTER_TO_SIZE(g_hash_table_lookup(by_function, function)) + 1;
        g_hash_table_insert(by_function, function, GSIZE_TO_POINTER(seen));
        if (seen > most) {
            most = seen;
            best = samples[i].stack;
        }
    }
    return best;
}

static void attach_samples(struct analysis *analysis, struct path *path)
{
    sqlite3_stmt *row = db_query(
        analysis->db,
        "SELECT ts_ns, actor_id, stack_id FROM _samples WHERE ts_ns BETWEEN ? AND ? ORDER BY ts_ns",
        DB_INT(path->subject.from), DB_INT(path->subject.to));
    while (db_next(analysis->db, row)) {
        const struct step *step = path_step_before(path, sqlite3_column_int64(row, 0));
        if (!step || step->state != STATE_RUNNING || step->actor != sqlite3_column_int64(row, 1))
            continue;
        struct path_sample sample = {step - path_step(path, 0), sqlite3_column_int64(row, 2)};
        g_array_append_val(path->samples, sample);
    }
    const struct path_sample *samples = (struct path_sample *)path->samples->data;
    for (size_t first = 0, end = 0; first < path->samples->len; first = end) {
        while (end < path->samples->len && samples[end].step == samples[first].step)
            end++;
        path_step(path, samples[first].step)->stack =
            typical_stack(analysis->names, samples + first, end - first);
    }
}

struct path *analysis_path(struct analysis *analysis, struct subject subject)
{
    struct path *path = walk_from_waypoint(analysis, subject);
    find_wait_for_turn(analysis, path);
    attach_samples(analysis, path);
    name_served_requests(analysis->db, path);
    return path;
}
