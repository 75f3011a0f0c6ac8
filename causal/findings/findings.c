// Runs each kind of finding over the main path and over others, and ranks what they find.
#include <string.h>

#include "causal/findings/other_paths.h"

enum {
    MAX_STEPS_OF_OTHER = 8000,
    MAX_SPANS_SEARCHED = 100000,
    MAX_STEPS_OF_OTHERS = 200000,
    MAX_FINDINGS_BESIDE = 5
};

enum {
    ON_WORK = STANDING_MAIN | STANDING_REQUEST | STANDING_TASK,
    ON_ALL = ON_WORK | STANDING_THREAD | STANDING_OTHER_THREAD,
};

// Causes come before their symptoms, since steps that one kind explains are closed to the rest.
static const struct kind {
    void (*find)(struct inquiry *);
    unsigned standings; // whose paths it looks at
} kinds[] = {
    {find_deadlock, STANDING_MAIN},
    {find_cpu_throttled, ON_ALL},
    {find_delayed_ack, ON_ALL},
    {find_thundering_herd, STANDING_MAIN},
    {find_gil, ON_ALL},
    {find_pool_queue, ON_WORK},
    {find_pool_slots, ON_WORK | STANDING_THREAD},
    {find_blocked_loop, ON_WORK},
    {find_request_turn, ON_WORK},
    {find_rival, ON_WORK},
    {find_lock_delays, ON_ALL},
    // A stage of a pipeline that waits for the next is only idle.
    {find_back_pressure, STANDING_MAIN | STANDING_REQUEST | STANDING_THREAD},
    {find_mailbox_backlog, ON_WORK},
    {find_straggler, STANDING_MAIN},
    {find_pool_workers, STANDING_MAIN},
    {find_serial_calls, STANDING_MAIN | STANDING_REQUEST},
    {find_cpu_starved, STANDING_MAIN | STANDING_REQUEST},
};

// A busy machine stretches a subject, and must not hide what is wrong with it.
static int64_t time_in_own_hands(struct catalog *names, const struct path *path)
{
    int64_t ns = path->subject.to - path->subject.from;
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        if (step->state == STATE_READY && !step->via && step->behind[0] &&
            catalog_actor(names, step->behind[0])->role != ROLE_TRACED)
            ns -= step_ns(step);
    }
    return ns;
}

static GPtrArray *inquire(struct inquiry inquiry, const struct path *path, enum standing standing)
{
    g_autofree bool *explained = g_new0(bool, path->steps->len);
    inquiry.path = path;
    inquiry.standing = standing;
    inquiry.is_default &= standing == STANDING_MAIN;
    inquiry.explained = explained;
    inquiry.own_ns = time_in_own_hands(inquiry.names, path);
    inquiry.findings = g_ptr_array_new_with_free_func(finding_free);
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
    // One read-write lock is several futexes.
    const char *resource = catalog_resource(names, a->resource)->name;
    if (resource && g_strcmp0(resource, catalog_resource(names, b->resource)->name) == 0)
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

// Returns where the walk gave up, which is the subject's start if it did not.
static int64_t inquire_of_other(GPtrArray *found, const struct inquiry *shared,
                                struct other_subject other, size_t *steps)
{
    struct analysis *analysis = shared->analysis;
    g_autoptr(path_t) path = path_walk(analysis->db, analysis->spans, other.subject,
                                       &(struct walk_limit){.max_steps = MAX_STEPS_OF_OTHER});
    if (!path->steps->len)
        return other.subject.from;
    path->subject.start = path->subject.from = path_step(path, 0)->start;
    *steps += path->steps->len;
    g_ptr_array_extend_and_steal(found, inquire(*shared, path, other.standing));
    return path->subject.from;
}

// Narrows a long-lived task to its longest wait for a worker before `until`.
static bool narrow_to_stall(struct db *db, struct subject *subject, int64_t until)
{
    sqlite3_stmt *row = db_query(
        db,
        "SELECT max(ready_ns), start_ns + wait_ns FROM (SELECT * FROM _spans WHERE actor_id = ?"
        " AND start_ns >= ? AND start_ns < ? LIMIT ?) WHERE flags & ? AND ready_ns >= ?",
        DB_INT(subject->actor), DB_INT(subject->from), DB_INT(until), DB_INT(MAX_SPANS_SEARCHED),
        DB_INT(SPAN_QUEUED), DB_INT(NOISE_NS));
    int64_t ns = db_next(db, row) ? sqlite3_column_int64(row, 0) : 0;
    int64_t woke = ns ? sqlite3_column_int64(row, 1) : 0;
    sqlite3_reset(row);
    if (!ns || woke < subject->from || woke >= until)
        return false;
    subject->start = subject->from = woke;
    subject->end = subject->to = woke + MIN(ns, subject->to - woke);
    return true;
}

static GPtrArray *inquire_of_others(const struct inquiry *shared, struct subject within)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(finding_free);
    g_autoptr(GArray) others = other_subjects(shared->analysis, within);
    for (size_t i = 0, steps = 0; i < others->len && steps < MAX_STEPS_OF_OTHERS; i++) {
        struct other_subject other = g_array_index(others, struct other_subject, i);
        int64_t reached = inquire_of_other(found, shared, other, &steps);
        if (other.standing == STANDING_TASK && reached > other.subject.from &&
            narrow_to_stall(shared->analysis->db, &other.subject, reached))
            inquire_of_other(found, shared, other, &steps);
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
static void add_findings_beside(GPtrArray *findings, const struct inquiry *shared,
                                struct subject within)
{
    g_autoptr(GPtrArray) found = inquire_of_others(shared, within);
    g_autoptr(GPtrArray) distinct = g_ptr_array_new();
    g_ptr_array_sort(found, by_rank);
    for (size_t i = 0; i < found->len; i++) {
        struct finding *finding = found->pdata[i];
        if (same_trouble(shared->names, findings, finding))
            continue;
        struct finding *first = same_trouble(shared->names, distinct, finding);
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

GPtrArray *findings_of(struct analysis *analysis, const struct path *path, const GArray *batches)
{
    struct subject whole = path->subject;
    whole.from = whole.start;
    whole.to = whole.end;
    g_autoptr(GHashTable) pool_sizes = id_map_new(NULL);
    struct inquiry shared = {.analysis = analysis,
                             .names = analysis->names,
                             .is_default = subject_is_default(analysis, whole),
                             .batches = batches,
                             .pool_sizes = pool_sizes};
    GPtrArray *findings = inquire(shared, path, STANDING_MAIN);
    if (shared.is_default)
        add_findings_beside(findings, &shared, path->subject);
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
        cJSON_AddItemToObject(object, "stack", json_stack(names, finding->stack));
        json_int(object, "start_ns", finding->start);
        json_int(object, "end_ns", finding->end);
    }
    return array;
}
