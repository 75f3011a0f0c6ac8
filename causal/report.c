// The answer: the chain in sentences whose times sum to the subject's.
#include <inttypes.h>

#include "causal/documents.h"
#include "causal/fanouts/joins.h"
#include "causal/findings/findings.h"
#include "causal/notes.h"
#include "causal/requests_json.h"
#include "causal/sentences.h"
#include "causal/units.h"
#include "causal/work.h"
#include "store/progress.h"
#include "store/trace.h"

enum { SHORT_PERCENT = 1, NAMES_IN_A_LINE = 4 };

static void add_line(cJSON *chain, int64_t start, int64_t ns, char *text)
{
    cJSON *line = json_append_object(chain);
    json_int(line, "start_ns", start);
    json_int(line, "dur_ns", ns);
    json_take_text(line, "text", text);
}

static void add_short_boxes(cJSON *chain, struct box *const *boxes, size_t count)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    int64_t ns = 0;
    for (size_t i = 0; i < count; i++) {
        ns += boxes[i]->tally.ns;
        if (boxes[i]->kind != BOX_OTHER &&
            !g_ptr_array_find_with_equal_func(names, boxes[i]->name, g_str_equal, NULL))
            g_ptr_array_add(names, boxes[i]->name);
    }
    GString *text = g_string_new("Short steps along the way");
    for (size_t i = 0; i < MIN(names->len, NAMES_IN_A_LINE); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : ", in ", (char *)names->pdata[i]);
    g_string_append(text, names->len > NAMES_IN_A_LINE ? " and others." : ".");
    add_line(chain, boxes[0]->start, ns, g_string_free(text, false));
}

static cJSON *chain_json(struct catalog *names, const struct fold *fold, int64_t duration)
{
    cJSON *chain = cJSON_CreateArray();
    g_autoptr(GPtrArray) short_boxes = g_ptr_array_new();
    for (size_t i = 0; i < fold->critical_count; i++) {
        struct box *box = fold->boxes->pdata[i];
        if (box->tally.ns < duration / 100 * SHORT_PERCENT)
            g_ptr_array_add(short_boxes, box);
        else
            add_line(chain, box->start, box->tally.ns, box_sentence(names, fold->path, box));
    }
    if (short_boxes->len)
        add_short_boxes(chain, (struct box *const *)short_boxes->pdata, short_boxes->len);
    return chain;
}

static char *summary_of(struct analysis *analysis, const struct fold *fold,
                        const GPtrArray *findings, int64_t duration)
{
    const struct box *largest = NULL;
    for (size_t i = 0; i < fold->critical_count; i++) {
        const struct box *box = fold->boxes->pdata[i];
        largest = !largest || box->tally.ns > largest->tally.ns ? box : largest;
    }
    if (!largest)
        return g_strdup("Nothing was recorded.");
    // Many small delays can outweigh any one box.
    const struct finding *first = findings->len ? findings->pdata[0] : NULL;
    if (first && !first->beside && (first->overrides || first->cost / 2 > largest->tally.ns))
        return g_strdup(first->text);
    g_autofree char *sentence = box_sentence(analysis->names, fold->path, largest);
    return g_strdup_printf("Of %s, the largest part is %s: %s", DURATION(duration),
                           DURATION(largest->tally.ns), sentence);
}

cJSON *branches_json(struct analysis *analysis, const struct fold *fold)
{
    cJSON *branches = cJSON_CreateArray();
    for (size_t i = fold->critical_count; i < fold->boxes->len; i++) {
        const struct box *box = fold->boxes->pdata[i];
        cJSON *branch = json_append_object(branches);
        json_text(branch, "name", box->name);
        cJSON_AddItemToObject(branch, "actor", json_actor(analysis->names, box->actor));
        json_int(branch, "count", box->count);
        json_int(branch, "dur_ns", box->longest);
        json_maybe_int(branch, "slack_ns", box->slack >= 0, box->slack);
        json_text(branch, "evidence", box->inferred_link ? "inferred" : "observed");
        json_take_text(branch, "text", box_sentence(analysis->names, fold->path, box));
    }
    return branches;
}

// What the reader of a bug report would ask first. NULL if the trace does not say.
static char *circumstances_of(struct db *trace)
{
    g_autofree char *version = trace_text(trace, "whywait_version");
    g_autofree char *kernel = trace_text(trace, "kernel");
    g_autofree char *architecture = trace_text(trace, "architecture");
    g_autoptr(GDateTime) start =
        g_date_time_new_from_unix_utc(trace_int(trace, "start_unix_ns", 0) / SECOND);
    g_autofree char *date = start ? g_date_time_format(start, "%F %T") : NULL;
    int64_t cpus = trace_int(trace, "cpus", 0);
    if (!version || !kernel || !architecture || !date)
        return NULL;
    return g_strdup_printf("Recorded at %s UTC by whywait %s, on Linux %s (%s, %" PRId64 " CPU%s).",
                           date, version, kernel, architecture, cpus, cpus == 1 ? "" : "s");
}

cJSON *report_json(struct analysis *analysis, const struct fold *fold)
{
    PHASE("looking for causes");
    const struct path *path = fold->path;
    int64_t duration = path->subject.to - path->subject.from;
    g_auto(tally_t) whole;
    tally_init(&whole);
    tally_add_path(&whole, analysis->names, path);

    g_autoptr(GPtrArray) families = families_on(analysis, path);
    g_autoptr(GArray) batches = batches_of(analysis, path, families);
    g_autoptr(GPtrArray) findings = findings_of(analysis, path, batches);
    cJSON *report = json_document("report");
    cJSON_AddItemToObject(report, "subject", json_subject(analysis, path->subject));
    json_int(report, "duration_ns", duration);
    json_take_text(report, "summary", summary_of(analysis, fold, findings, duration));
    for (int state = 0; state < STATE_COUNT; state++) {
        g_autofree char *key = g_strconcat(state_word(state), "_ns", NULL);
        json_int(report, key, whole.time_in[state]);
    }
    json_take_text(report, "recorded", circumstances_of(analysis->db));
    cJSON_AddItemToObject(report, "work",
                          subject_is_default(analysis, path->subject) ? work_json(analysis, path)
                                                                      : cJSON_CreateNull());
    json_int(report, "lost_events", trace_int(analysis->db, "lost_events", 0));
    cJSON_AddItemToObject(report, "chain", chain_json(analysis->names, fold, duration));
    cJSON_AddItemToObject(report, "branches", branches_json(analysis, fold));
    cJSON_AddItemToObject(report, "findings", findings_json(analysis, findings));
    cJSON_AddItemToObject(report, "requests", requests_in_report(analysis, path->subject));
    cJSON_AddItemToObject(report, "batches", batches_json(analysis->names, batches));
    cJSON_AddItemToObject(report, "joins", joins_json(analysis, path, families));
    cJSON_AddItemToObject(report, "notes", notes_json(analysis, path->subject, &whole));
    return report;
}
