#include "causal/diff/profile.h"

#include "causal/fold.h"
#include "causal/requests.h"
#include "causal/units.h"
#include "store/id_map.h"

enum { MOST_GROUPS = 20 };

// A family's running time is shared out among functions by its samples.
struct running {
    double ns, samples;
};

struct survey {
    struct analysis *analysis;
    struct profile *profile;
    GHashTable *family_of; // actor -> struct family
    GHashTable *sites;     // (family, state, cause, stack) -> struct site
};

static void free_family(void *family)
{
    g_free(((struct family *)family)->stem);
    g_free(((struct family *)family)->name);
    g_free(family);
}

static void free_site(void *site)
{
    g_free(((struct site *)site)->function);
    g_free(((struct site *)site)->place);
    g_free(site);
}

static struct family *family_of(struct survey *survey, uint32_t actor)
{
    struct family *family = id_map_get(survey->family_of, actor);
    if (family)
        return family;
    const char *name = catalog_actor(survey->analysis->names, actor)->name;
    g_autofree char *stem = name_stem(name);
    family = g_hash_table_lookup(survey->profile->families, stem);
    if (!family) {
        family = g_new(struct family, 1);
        *family = (struct family){.stem = g_steal_pointer(&stem), .name = g_strdup(name)};
        g_hash_table_insert(survey->profile->families, family->stem, family);
    } else if (!g_str_equal(family->name, name)) {
        g_free(family->name);
        family->name = g_strconcat(stem, "*", NULL);
    }
    id_map_put(survey->family_of, actor, family);
    return family;
}

static struct site *site_of(struct survey *survey, struct family *family, enum state state,
                            enum cause cause, uint32_t stack)
{
    uint64_t quick_key =
        (uintptr_t)family * 0x9e3779b97f4a7c15U + id_pair(stack, state << 8 | cause);
    struct site *site = id_map_get(survey->sites, quick_key);
    if (site)
        return site;
    const struct named_frame *frame = catalog_named_site(survey->analysis->names, stack);
    char *key =
        g_strdup_printf("%s\n%d %d\n%s", family->stem, state, cause, frame ? frame->function : "");
    site = g_hash_table_lookup(survey->profile->sites, key);
    if (!site) {
        site = g_new(struct site, 1);
        *site = (struct site){family, state, cause,
                              .function = g_strdup(frame ? frame->function : NULL),
                              .place = frame ? frame_label(frame) : NULL};
        g_hash_table_insert(survey->profile->sites, g_steal_pointer(&key), site);
    }
    g_free(key);
    id_map_put(survey->sites, quick_key, site);
    return site;
}

static struct running *running_of(GHashTable *by_family, struct family *family)
{
    if (!g_hash_table_contains(by_family, family))
        g_hash_table_insert(by_family, family, g_new0(struct running, 1));
    return g_hash_table_lookup(by_family, family);
}

static bool is_behind_outsider(struct catalog *names, const struct step *step)
{
    return step->cause == CAUSE_CPU && step->behind[0] &&
           catalog_actor(names, step->behind[0])->role != ROLE_TRACED;
}

static void survey_path(struct survey *survey, const struct path *path)
{
    g_autoptr(GHashTable) runs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    const struct path_sample *samples = (struct path_sample *)path->samples->data;
    for (size_t i = 0; i < path->samples->len; i++)
        running_of(runs, family_of(survey, path_step(path, samples[i].step)->actor))->samples++;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        struct family *family = family_of(survey, step->actor);
        int64_t ns = step->end - step->start;
        if (is_behind_outsider(survey->analysis->names, step)) {
            survey->profile->noise += ns;
            continue;
        }
        family->path_ns += ns;
        if (step->state == STATE_RUNNING && running_of(runs, family)->samples)
            running_of(runs, family)->ns += (double)ns;
        else
            site_of(survey, family, step->state, step->cause, step->stack)->path_ns += (double)ns;
    }
    for (size_t i = 0; i < path->samples->len; i++) {
        struct family *family = family_of(survey, path_step(path, samples[i].step)->actor);
        const struct running *run = running_of(runs, family);
        site_of(survey, family, STATE_RUNNING, 0, samples[i].stack)->path_ns +=
            run->ns / run->samples;
    }
}

static void survey_span(struct survey *survey, const struct span *span, struct subject subject)
{
    if (span->partner && !(span->flags & SPAN_TASK))
        return; // it is its task's time
    struct family *family = family_of(survey, span->actor);
    int64_t bounds[] = {span->start, span->woke, span->ran, span->end};
    for (size_t i = 0; i < G_N_ELEMENTS(bounds); i++)
        bounds[i] = CLAMP(bounds[i], subject.from, subject.to);
    struct site *sites[] = {site_of(survey, family, STATE_WAITING, span->cause, span->stack),
                            site_of(survey, family, STATE_READY,
                                    span->flags & SPAN_QUEUED ? CAUSE_QUEUE : CAUSE_CPU, 0)};
    for (size_t i = 0; i < G_N_ELEMENTS(sites); i++) {
        sites[i]->total_ns += (double)(bounds[i + 1] - bounds[i]);
        sites[i]->times += bounds[i + 1] > bounds[i];
    }
    add_time(&family->counts[COUNT_CPU_NS], bounds[3] - bounds[2]);
    family->counts[COUNT_HAND_OFFS] += bounds[1] > bounds[0] && !(span->flags & SPAN_UNKNOWN);
    family->counts[COUNT_POLLS] += span->flags & SPAN_QUEUED && bounds[3] > bounds[2];
}

static void survey_spans(struct survey *survey, struct subject subject)
{
    struct db *db = survey->analysis->db;
    sqlite3_stmt *lives =
        db_query(db, "SELECT actor_id FROM _lives WHERE end_ns > ? AND start_ns < ?",
                 DB_INT(subject.from), DB_INT(subject.to));
    while (db_next(db, lives)) {
        struct span_scan rows =
            spans_between(db, sqlite3_column_int64(lives, 0), subject.from, subject.to);
        for (struct span span; span_next(&rows, &span);)
            survey_span(survey, &span, subject);
    }
}

static void survey_samples(struct survey *survey, struct subject subject)
{
    struct db *db = survey->analysis->db;
    g_autoptr(GHashTable) runs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    sqlite3_stmt *row = db_query(db,
                                 "SELECT actor_id, stack_id, count(*) FROM _samples"
                                 " WHERE ts_ns BETWEEN ? AND ? GROUP BY 1, 2",
                                 DB_INT(subject.from), DB_INT(subject.to));
    while (db_next(db, row)) {
        struct family *family = family_of(survey, sqlite3_column_int64(row, 0));
        double count = sqlite3_column_double(row, 2);
        site_of(survey, family, STATE_RUNNING, 0, sqlite3_column_int64(row, 1))->times += count;
        running_of(runs, family)->samples += count;
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, survey->profile->sites);
    for (struct site *site; g_hash_table_iter_next(&iterator, NULL, (void **)&site);) {
        double samples = running_of(runs, site->family)->samples;
        if (site->state == STATE_RUNNING)
            site->total_ns =
                (double)site->family->counts[COUNT_CPU_NS] * (samples ? site->times / samples : 1);
    }
}

static void survey_counts(struct survey *survey)
{
    struct db *db = survey->analysis->db;
    struct profile *profile = survey->profile;
    sqlite3_stmt *row = db_query(db, "SELECT actor_id, total(first), total(second), total(third),"
                                     " total(page_faults) FROM _counts GROUP BY 1");
    while (db_next(db, row))
        for (int kind = COUNT_INSTRUCTIONS; kind <= COUNT_PAGE_FAULTS; kind++)
            family_of(survey, sqlite3_column_int64(row, 0))->counts[kind] +=
                CLAMP(sqlite3_column_int64(row, kind), 0, INT64_C(1) << 48);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, profile->families);
    for (struct family *family; g_hash_table_iter_next(&iterator, NULL, (void **)&family);)
        for (int kind = 0; kind < COUNT_KINDS; kind++)
            add_time(&profile->counts[kind], family->counts[kind]);
    profile->counters_absent_because = counters_absent_because(db);
    for (int kind = COUNT_INSTRUCTIONS;
         profile->counters_absent_because && kind <= COUNT_CACHE_MISSES; kind++)
        profile->counts[kind] = -1;
}

// Ports and pids differ between runs.
static void survey_requests(struct survey *survey)
{
    g_autoptr(GPtrArray) groups = request_groups(survey->analysis, MOST_GROUPS);
    g_autoptr(GRegex) numbers = g_regex_new("[0-9]+", 0, 0, NULL);
    while (groups->len) {
        struct request_group *group = g_ptr_array_steal_index(groups, groups->len - 1);
        char *key = g_regex_replace_literal(numbers, group->name, -1, 0, "", 0, NULL);
        g_hash_table_replace(survey->profile->groups, key, group);
    }
}

struct profile *profile_new(struct analysis *analysis, struct subject subject)
{
    struct profile *profile = g_new(struct profile, 1);
    *profile = (struct profile){
        .label = subject_label(analysis, subject),
        .duration = subject.to - subject.from,
        .families = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_family),
        .sites = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_site),
        .groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                        (GDestroyNotify)request_group_free)};
    g_autoptr(GHashTable) families = id_map_new(NULL), sites = id_map_new(NULL);
    struct survey survey = {analysis, profile, families, sites};
    g_autoptr(path_t) path = analysis_path(analysis, subject);
    profile->counts[COUNT_ROUND_TRIPS] = round_trips_on(path);
    survey_path(&survey, path);
    survey_spans(&survey, subject);
    survey_samples(&survey, subject);
    survey_counts(&survey);
    survey_requests(&survey);
    return profile;
}

void profile_free(struct profile *profile)
{
    if (!profile)
        return;
    g_hash_table_unref(profile->sites);
    g_hash_table_unref(profile->families);
    g_hash_table_unref(profile->groups);
    g_free(profile->counters_absent_because);
    g_free(profile->label);
    g_free(profile);
}
