// Runs each kind of finding over the main path and over others, and ranks what they find.
#include <string.h>

#include "causal/findings/other_paths.h"

enum { MAX_STEPS_OF_OTHER = 20000, MAX_STEPS_OF_OTHERS = 200000, MAX_FINDINGS_BESIDE = 5 };

enum {
    ON_WORK = STANDING_MAIN | STANDING_REQUEST | STANDING_TASK,
    ON_ALL = ON_WORK | STANDING_THREAD | STANDING_OTHER_THREAD,
};

// Causes come before their symptoms, since steps that one kind explains are closed to the rest.
static const struct kind {
    void (*find)(struct inquiry *);
    unsigned standings; // whose paths it looks at
} kinds[] = {
    {find_gil, ON_ALL},
    {find_pool_queue, ON_WORK},
    {find_blocked_loop, ON_WORK},
    {find_lock_delays, ON_ALL},
    // A stage of a pipeline that waits for the next is only idle.
    {find_back_pressure, STANDING_MAIN | STANDING_REQUEST | STANDING_THREAD},
    {find_mailbox_backlog, ON_WORK},
    {find_cpu_starved, STANDING_MAIN | STANDING_REQUEST},
};

static GPtrArray *inquire(struct analysis *analysis, const struct path *path,
                          enum standing standing, bool is_default)
{
    g_autofree bool *explained = g_new0(bool, path->steps->len);
    struct inquiry inquiry = {.analysis = analysis,
                              .names = analysis->names,
                              .path = path,
                              .standing = standing,
                              .is_default = is_default,
                              .explained = explained,
                              .findings = g_ptr_array_new_with_free_func(finding_free)};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds) && path->steps->len; i++)
        if (kinds[i].standings & standing)
            kinds[i].find(&inquiry);
    return inquiry.findings;
}

static int by_rank(const void *left, const void *right)
{
    const struct finding *a = *(struct finding **)left, *b = *(struct finding **)right;
    return COMPARE(b->overrides, a->overrides) ?: COMPARE(a->beside, b->beside) ?: COMPARE(b->cost, a->cost) ?: strcmp(a->text, b->text);
}

static bool is_same_trouble(struct catalog *names, const struct finding *a, const struct finding *b)
{
    if (a->resource && a->resource == b->resource)
        return true;
    // One pool's jobs, or one CPU's rivals, go by many names.
    return g_str_equal(a->kind, b->kind) &&
           (g_str_has_prefix(a->kind, "cpu-") || g_str_equal(a->kind, "pool-exhausted") ||
            (likeness_of(names, a->culprit) == likeness_of(names, b->culprit) &&
             !g_str_has_prefix(a->kind, "lock-")));
}

static struct finding *same_trouble(struct catalog *names, const GPtrArray *findings,
                                    const struct finding *finding)
{
    for (size_t i = 0; i < findings->len; i++)
        if (is_same_trouble(names, findings->pdata[i], finding))
            return findings->pdata[i];
    return NULL;
}

static GPtrArray *inquire_of_others(struct analysis *analysis, struct subject within)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(finding_free);
    g_autoptr(GArray) others = other_subjects(analysis, within);
    for (size_t i = 0, steps = 0; i < others->len && steps < MAX_STEPS_OF_OTHERS; i++) {
        const struct other_subject *other = &g_array_index(others, struct other_subject, i);
        g_autoptr(path_t) path = path_walk(analysis->db, analysis->spans, other->subject,
                                           &(struct walk_limit){.max_steps = MAX_STEPS_OF_OTHER});
        if (!path->steps->len)
            continue;
        path->subject.start = path->subject.from = path_step(path, 0)->start;
        steps += path->steps->len;
        g_ptr_array_extend_and_steal(found, inquire(analysis, path, other->standing, false));
    }
    return found;
}

static void append_others(struct finding *finding)
{
    GString *text = g_string_new(finding->text);
    g_string_append(text, " The same held up at least ");
    append_count(text, finding->subjects - 1, "other");
    g_string_append_c(text, '.');
    g_free(finding->text);
    finding->text = g_string_free(text, false);
}

// Each trouble is told once, by the path that it cost most.
static void add_findings_beside(GPtrArray *findings, struct analysis *analysis,
                                struct subject within)
{
    g_autoptr(GPtrArray) found = inquire_of_others(analysis, within);
    g_autoptr(GPtrArray) distinct = g_ptr_array_new();
    g_ptr_array_sort(found, by_rank);
    for (size_t i = 0; i < found->len; i++) {
        struct finding *finding = found->pdata[i];
        if (same_trouble(analysis->names, findings, finding))
            continue;
        struct finding *first = same_trouble(analysis->names, distinct, finding);
        if (first)
            first->subjects++;
        else
            g_ptr_array_add(distinct, finding);
    }
    for (size_t i = 0, added = 0; i < distinct->len && added < MAX_FINDINGS_BESIDE; i++) {
        struct finding *finding = distinct->pdata[i];
        if (finding->cost < 2 * NOISE_NS)
            continue;
        if (finding->subjects > 1)
            append_others(finding);
        g_ptr_array_add(findings, g_memdup2(finding, sizeof(*finding)));
        *finding = (struct finding){0};
        added++;
    }
}

GPtrArray *findings_of(struct analysis *analysis, const struct path *path)
{
    struct subject whole = path->subject;
    whole.from = whole.start;
    whole.to = whole.end;
    bool is_default = subject_is_default(analysis, whole);
    GPtrArray *findings = inquire(analysis, path, STANDING_MAIN, is_default);
    if (is_default)
        add_findings_beside(findings, analysis, path->subject);
    g_ptr_array_sort(findings, by_rank);
    return findings;
}

static void add_evidence(cJSON *object, char **words)
{
    cJSON *evidence = cJSON_AddObjectToObject(object, "evidence");
    json_text(evidence, "command", words[0]);
    cJSON *arguments = cJSON_AddArrayToObject(evidence, "arguments");
    while (*++words)
        cJSON_AddItemToArray(arguments, cJSON_CreateString(*words));
}

cJSON *findings_json(struct analysis *analysis, const GPtrArray *findings)
{
    struct catalog *names = analysis->names;
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < findings->len; i++) {
        const struct finding *finding = findings->pdata[i];
        const struct named_frame *site = catalog_site(names, finding->stack);
        cJSON *object = json_append_object(array);
        json_text(object, "kind", finding->kind);
        json_int(object, "cost_ns", finding->cost);
        json_text(object, "text", finding->text);
        json_text(object, "remedy", finding->remedy);
        add_evidence(object, finding->evidence);
        cJSON_AddItemToObject(object, "subject", json_subject(analysis, finding->subject));
        cJSON_AddBoolToObject(object, "beside", finding->beside);
        cJSON_AddItemToObject(object, "culprit", json_actor(names, finding->culprit));
        cJSON_AddItemToObject(object, "delayed", json_actor(names, finding->delayed));
        json_text(object, "resource", catalog_resource(names, finding->resource)->name);
        json_take_text(object, "site", site ? frame_label(site) : NULL);
        json_int(object, "start_ns", finding->start);
        json_int(object, "end_ns", finding->end);
    }
    return array;
}
