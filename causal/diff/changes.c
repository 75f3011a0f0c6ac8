// Says what grew, shrank, appeared and vanished on the path, and what kind of change each is.
#include <math.h>
#include <string.h>

#include "causal/diff/comparison.h"
#include "causal/tally.h"
#include "causal/units.h"

enum { MOST_CHANGES = 50, LISTED_PER_MILLE = 5, FEWEST_TELLING_EVENTS = 10 };

// A field of a site or of a family, in whichever run has it.
struct field {
    const char *key;
    size_t offset;
};

struct change {
    const char *key;
    const void *example;
    struct comparison path;
};

static double site_figure(const struct profile *profile, const void *what)
{
    const struct field *field = what;
    const char *site = g_hash_table_lookup(profile->sites, field->key);
    return site ? *(const double *)(site + field->offset) : 0;
}

static double family_figure(const struct profile *profile, const void *what)
{
    const struct field *field = what;
    const char *family = g_hash_table_lookup(profile->families, field->key);
    if (field->offset == offsetof(struct family, counts[COUNT_INSTRUCTIONS]) &&
        profile->counts[COUNT_INSTRUCTIONS] < 0)
        return NAN;
    return family ? (double)*(const int64_t *)(family + field->offset) : 0;
}

static struct comparison compare_count(const struct runs *runs, const struct family *family,
                                       enum count_kind kind)
{
    size_t offset = offsetof(struct family, counts) + kind * sizeof(int64_t);
    return compare_runs(runs, family_figure, &(struct field){family->stem, offset});
}

static double growth(const struct comparison *comparison)
{
    return log(fmax(comparison->sides[AFTER].value, 1) / fmax(comparison->sides[BEFORE].value, 1));
}

static bool keeps_pace(const struct comparison *count, const struct comparison *time)
{
    return growth(count) / growth(time) > 0.5 && fabs(count->change.value) >= FEWEST_TELLING_EVENTS;
}

static void append_counts(GString *text, const struct comparison *count, const char *noun)
{
    g_string_append_printf(text, "%.0f %s instead of %.0f", count->sides[AFTER].value, noun,
                           count->sides[BEFORE].value);
}

static const char *explain_running(const struct runs *runs, const struct site *site, bool grew,
                                   GString *text)
{
    struct comparison cpu = compare_count(runs, site->family, COUNT_CPU_NS);
    struct comparison instructions = compare_count(runs, site->family, COUNT_INSTRUCTIONS);
    if (!isnan(instructions.change.value)) {
        bool is_work = keeps_pace(&instructions, &cpu);
        g_string_append(text, is_work ? grew ? "more work: " : "less work: "
                              : grew  ? "the same work, slower: "
                                      : "the same work, faster: ");
        append_counts(text, &instructions, "instructions");
        return is_work ? grew ? "more-work" : "less-work" : grew ? "slower" : "faster";
    }
    for (int kind = COUNT_POLLS; kind >= COUNT_PAGE_FAULTS; kind--) {
        struct comparison count = compare_count(runs, site->family, kind);
        if (keeps_pace(&count, &cpu)) {
            g_string_append(text, grew ? "more work: " : "less work: ");
            append_counts(text, &count, count_nouns[kind]);
            return grew ? "more-work" : "less-work";
        }
    }
    g_string_append_printf(text, "%s CPU time; whether the work or the speed changed is unknown",
                           grew ? "more" : "less");
    return grew ? "more-cpu" : "less-cpu";
}

static const char *explain(const struct runs *runs, const struct change *change, GString *text)
{
    const struct site *site = change->example;
    bool grew = change->path.change.value > 0;
    struct comparison total = compare_runs(
        runs, site_figure, &(struct field){change->key, offsetof(struct site, total_ns)});
    if (total.change.value / change->path.change.value < 0.25) {
        g_string_append_printf(text, "the path moved %s it; it takes about as long as before",
                               grew ? "onto" : "off");
        return "path-moved";
    }
    if (site->state == STATE_RUNNING)
        return explain_running(runs, site, grew, text);
    struct comparison times =
        compare_runs(runs, site_figure, &(struct field){change->key, offsetof(struct site, times)});
    g_string_append(text, grew ? "more waiting: " : "less waiting: ");
    if (fabs(times.change.value) >= 0.5 && growth(&times) / growth(&total) >= 0)
        append_counts(text, &times, "waits");
    else
        g_string_append(text, grew ? "longer waits" : "shorter waits");
    return grew ? "more-waiting" : "less-waiting";
}

static int by_falling_size(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    return COMPARE(fabs(b->path.change.value), fabs(a->path.change.value))
               ?: strcmp(a->key, b->key);
}

static GArray *find_changes(const struct runs *runs, bool of_sites, double whole)
{
    GArray *changes = g_array_new(false, false, sizeof(struct change));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (int side = AFTER; side >= BEFORE; side--) {
        for (size_t i = 0; i < runs->sides[side]->len; i++) {
            const struct profile *profile = runs->sides[side]->pdata[i];
            GHashTableIter iterator;
            g_hash_table_iter_init(&iterator, of_sites ? profile->sites : profile->families);
            for (void *key, *example; g_hash_table_iter_next(&iterator, &key, &example);) {
                if (!g_hash_table_add(seen, key))
                    continue;
                struct field field = {key, of_sites ? offsetof(struct site, path_ns)
                                                    : offsetof(struct family, path_ns)};
                struct change change = {
                    key, example,
                    compare_runs(runs, of_sites ? site_figure : family_figure, &field)};
                if (fabs(change.path.change.value) > whole * LISTED_PER_MILLE / 1000)
                    g_array_append_val(changes, change);
            }
        }
    }
    g_array_sort(changes, by_falling_size);
    return g_array_set_size(changes, MIN(changes->len, MOST_CHANGES));
}

static cJSON *append_change(cJSON *array, const struct change *change, const struct family *family,
                            double whole)
{
    const struct comparison *path = &change->path;
    cJSON *entry = json_append_object(array);
    json_text(entry, "actor", family->name);
    json_text(entry, "status",
              !path->sides[BEFORE].value  ? "appeared"
              : !path->sides[AFTER].value ? "vanished"
              : path->change.value > 0    ? "grew"
                                          : "shrank");
    json_add_comparison(entry, path, "_ns");
    cJSON_AddBoolToObject(entry, "significant", is_significant(path, whole));
    return entry;
}

static void append_subject(GString *text, const struct site *site)
{
    g_string_append_printf(text, "%s %s", site->family->name,
                           site->state == STATE_UNKNOWN ? "in a gap" : state_word(site->state));
    if (site->state == STATE_WAITING || site->state == STATE_READY)
        g_string_append_printf(text, " (%s)", cause_word(site->cause));
    if (site->place)
        g_string_append_printf(text, " in %s", site->place);
    g_string_append(text, ": ");
}

cJSON *site_changes_json(const struct runs *runs, double whole)
{
    g_autoptr(GArray) changes = find_changes(runs, true, whole);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = &g_array_index(changes, struct change, i);
        const struct site *site = change->example;
        cJSON *entry = append_change(array, change, site->family, whole);
        GString *text = g_string_new(NULL);
        append_subject(text, site);
        json_text(entry, "state", state_word(site->state));
        json_text(entry, "cause", site->cause ? cause_word(site->cause) : NULL);
        json_text(entry, "function", site->function);
        json_text(entry, "reason", explain(runs, change, text));
        json_take_text(entry, "text", g_string_free(text, false));
    }
    return array;
}

cJSON *actor_changes_json(const struct runs *runs, double whole)
{
    g_autoptr(GArray) changes = find_changes(runs, false, whole);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < changes->len; i++) {
        const struct change *change = &g_array_index(changes, struct change, i);
        json_text(append_change(array, change, change->example, whole), "stem", change->key);
    }
    return array;
}
