// The folded graph, as the viewer takes it and as DOT.
#include <inttypes.h>
#include <string.h>

#include "causal/documents.h"
#include "causal/sentences.h"
#include "causal/units.h"

enum { MAX_ACTIVITIES = 6, MAX_FUNCTIONS = 6, MAX_MEMBERS = 1000 };

struct graph_edge {
    size_t from, to;
    enum link link;
    bool critical, inferred;
};

static GArray *edges_of(const struct fold *fold)
{
    GArray *edges = g_array_new(false, false, sizeof(struct graph_edge));
    for (size_t i = 1; i < fold->boxes->len; i++) {
        const struct box *box = fold->boxes->pdata[i];
        struct graph_edge edge = {i - 1, i, box->link, true, box->inferred_link};
        if (box->critical)
            g_array_append_val(edges, edge);
        if (box->fork_box >= 0) {
            const struct branch *branch = box->branches->pdata[0];
            edge = (struct graph_edge){box->fork_box, i, branch->fork_link, false, false};
            g_array_append_val(edges, edge);
        }
        edge = (struct graph_edge){i, box->join_box, box->link, false, box->inferred_link};
        if (box->join_box >= 0)
            g_array_append_val(edges, edge);
    }
    return edges;
}

// The query parameters of /api/graph that show this subject.
static cJSON *view_json(struct subject subject, bool unfold)
{
    cJSON *view = cJSON_CreateObject();
    json_int(view, subject.request ? "request" : "actor", subject.request ?: subject.actor);
    json_int(view, "walk_from", subject.start);
    json_int(view, "walk_to", subject.end);
    json_int(view, "from", subject.from);
    json_int(view, "to", subject.to);
    json_int(view, "unfold", unfold);
    return view;
}

static cJSON *branch_view(const struct branch *branch)
{
    if (branch->start >= branch->end)
        return cJSON_CreateNull();
    return view_json(
        (struct subject){branch->actor, branch->start, branch->end, branch->start, branch->end, 0},
        false);
}

static cJSON *slice_view(const struct fold *fold, int64_t from, int64_t to)
{
    struct subject slice = fold->path->subject;
    slice.from = from;
    slice.to = to;
    return view_json(slice, true);
}

static cJSON *unfolded_view(const struct fold *fold, const struct box *box)
{
    if (box->kind == BOX_BRANCH)
        return branch_view(box->branches->pdata[0]);
    return box->critical && box->steps > 1 ? slice_view(fold, box->start, box->end)
                                           : cJSON_CreateNull();
}

static cJSON *member_json(struct catalog *names, struct member member)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToObject(object, "actor", json_actor(names, member.actor));
    json_int(object, "start_ns", member.start);
    json_int(object, "end_ns", member.end);
    return object;
}

static void add_member(cJSON *array, struct catalog *names, struct member member, int64_t slack,
                       cJSON *view)
{
    cJSON *object = member_json(names, member);
    json_int(object, "dur_ns", member.end - member.start);
    json_maybe_int(object, "slack_ns", slack >= 0, slack);
    cJSON_AddItemToObject(object, "unfold", view);
    cJSON_AddItemToArray(array, object);
}

static int by_falling_length(const void *left, const void *right)
{
    const struct branch *a = *(struct branch **)left, *b = *(struct branch **)right;
    return COMPARE(b->end - b->start, a->end - a->start);
}

static void add_members(cJSON *array, struct catalog *names, const struct fold *fold,
                        const struct box *box)
{
    if (box->count < 2)
        return;
    if (box->critical) {
        for (int i = 0; i < MIN(box->count, LONGEST_KEPT); i++) {
            struct member stay = box->members[i];
            add_member(array, names, stay, -1, slice_view(fold, stay.start, stay.end));
        }
        return;
    }
    g_autoptr(GPtrArray) branches = g_ptr_array_copy(box->branches, NULL, NULL);
    g_ptr_array_sort(branches, by_falling_length);
    for (size_t i = 0; i < MIN(branches->len, MAX_MEMBERS); i++) {
        const struct branch *branch = branches->pdata[i];
        add_member(array, names, (struct member){branch->actor, branch->start, branch->end},
                   branch->slack, branch_view(branch));
    }
}

static void add_contents(cJSON *object, struct catalog *names, const struct box *box)
{
    g_autoptr(GPtrArray) activities = tally_activities(&box->tally);
    cJSON *array = cJSON_AddArrayToObject(object, "activities");
    for (size_t i = 0; i < MIN(activities->len, MAX_ACTIVITIES); i++) {
        const struct activity *activity = activities->pdata[i];
        cJSON *entry = json_append_object(array);
        json_int(entry, "dur_ns", activity->ns);
        json_int(entry, "count", activity->count);
        cJSON_AddItemToObject(entry, "actor", json_actor(names, activity->longest.actor));
        json_add_step_details(entry, names, &activity->longest);
    }
    g_autoptr(GPtrArray) functions = tally_functions(&box->tally);
    json_int(object, "samples", box->tally.samples);
    array = cJSON_AddArrayToObject(object, "functions");
    for (size_t i = 0; i < MIN(functions->len, MAX_FUNCTIONS); i++) {
        const struct function_share *share = functions->pdata[i];
        cJSON *entry = json_append_object(array);
        json_text(entry, "name", share->name);
        json_int(entry, "samples", share->samples);
        cJSON_AddItemToObject(entry, "stack", json_stack(names, share->stack));
    }
}

static int64_t box_duration(const struct box *box)
{
    return box->critical ? box->tally.ns : box->longest;
}

// Whom a box of the path is working for, such as the client whose call a server is answering.
static const char *waiter_name(struct catalog *names, const struct fold *fold,
                               const struct box *box)
{
    const struct via *via = path_via(fold->path, box->via);
    if (!via)
        return NULL;
    return via->actor ? catalog_actor(names, via->actor)->name : "a request";
}

static void add_box(cJSON *object, struct catalog *names, const struct fold *fold, size_t id)
{
    static const char *const kinds[] = {"step", "repeat", "other", "part", "branch", "group"};
    const struct box *box = fold->boxes->pdata[id];
    json_int(object, "id", (int64_t)id);
    json_text(object, "kind", kinds[box->kind]);
    json_text(object, "name", box->name);
    cJSON_AddItemToObject(object, "actor", json_actor(names, box->actor));
    const char *command = box->actor ? catalog_actor(names, box->actor)->command : NULL;
    json_text(object, "command", command);
    json_take_text(object, "gist", command ? command_gist(command) : NULL);
    json_text(object, "waiter", waiter_name(names, fold, box));
    json_take_text(object, "text", box_sentence(names, fold->path, box));
    cJSON_AddBoolToObject(object, "critical", box->critical);
    json_text(object, "evidence",
              box->tally.inferred_ns > box->tally.ns / 2 ? "inferred" : "observed");
    json_int(object, "count", box->count);
    json_int(object, "actors", g_hash_table_size(box->actors));
    json_int(object, "start_ns", box->start);
    json_int(object, "end_ns", box->end);
    json_int(object, "dur_ns", box_duration(box));
    json_int(object, "shortest_ns", box->shortest);
    json_int(object, "longest_ns", box->longest);
    for (int state = 0; state < STATE_COUNT; state++) {
        g_autofree char *key = g_strconcat(state_word(state), "_ns", NULL);
        json_int(object, key, box->tally.time_in[state]);
    }
    json_maybe_int(object, "slack_ns", box->slack >= 0, box->slack);
    const struct branch *first = box->critical ? NULL : box->branches->pdata[0];
    cJSON_AddBoolToObject(object, "slack_is_least",
                          first && (box->count > 1 || first->slack_is_least));
    json_add_vias(object, names, fold->path, box->via);
    add_contents(object, names, box);
    cJSON_AddItemToObject(object, "longest", member_json(names, box->members[0]));
    add_members(cJSON_AddArrayToObject(object, "members"), names, fold, box);
    cJSON_AddItemToObject(object, "unfold", unfolded_view(fold, box));
}

cJSON *graph_json(struct analysis *analysis, const struct fold *fold)
{
    cJSON *graph = json_document("graph");
    cJSON_AddItemToObject(graph, "report", report_json(analysis, fold));
    cJSON *array = cJSON_AddArrayToObject(graph, "boxes");
    for (size_t i = 0; i < fold->boxes->len; i++)
        add_box(json_append_object(array), analysis->names, fold, i);
    array = cJSON_AddArrayToObject(graph, "edges");
    g_autoptr(GArray) edges = edges_of(fold);
    for (size_t i = 0; i < edges->len; i++) {
        const struct graph_edge *edge = &g_array_index(edges, struct graph_edge, i);
        cJSON *object = json_append_object(array);
        json_int(object, "from", (int64_t)edge->from);
        json_int(object, "to", (int64_t)edge->to);
        json_text(object, "kind", link_word(edge->link));
        cJSON_AddBoolToObject(object, "critical", edge->critical);
        json_text(object, "evidence", edge->inferred ? "inferred" : "observed");
    }
    return graph;
}

// Graphviz gives a meaning to backslashes and to HTML entities in quoted text.
static void write_dot_text(FILE *out, const char *text)
{
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (*text == '"' || *text == '\\')
            fprintf(out, "\\%c", *text);
        else if (*text == '&')
            fputs("&amp;", out);
        else if (!g_unichar_isprint(character))
            fprintf(out, character > 0xff ? "\\\\u%04x" : "\\\\x%02x", character);
        else
            fwrite(text, 1, g_utf8_next_char(text) - text, out);
    }
}

static void write_dot_box(FILE *out, struct catalog *names, const struct fold *fold, size_t id)
{
    const struct box *box = fold->boxes->pdata[id];
    g_autofree char *sentence = box_sentence(names, fold->path, box);
    g_autoptr(GPtrArray) activities = tally_activities(&box->tally);
    const char *waiter = waiter_name(names, fold, box);
    fprintf(out, "  n%zu [label=\"", id);
    write_dot_text(out, box->name);
    if (box->count > 1)
        fprintf(out, " ×%" PRId64, box->count);
    fprintf(out, "\\n%s", DURATION(box_duration(box)));
    if (activities->len) {
        const struct step *step = &((struct activity *)activities->pdata[0])->longest;
        fprintf(out, " %s", step->cause ? cause_word(step->cause) : state_word(step->state));
    }
    if (waiter) {
        fputs("\\nfor ", out);
        write_dot_text(out, waiter);
    }
    if (box->slack >= 0)
        fprintf(out, "\\nslack %s", DURATION(box->slack));
    fputs("\", tooltip=\"", out);
    write_dot_text(out, sentence);
    fprintf(out, "\"%s];\n", box->critical ? ", color=\"#d55e00\", penwidth=2" : "");
}

void write_dot(FILE *out, struct analysis *analysis, const struct path *path)
{
    g_autoptr(fold_t) fold = fold_path(analysis, path, false);
    g_autoptr(GArray) edges = edges_of(fold);
    g_autofree char *label = subject_label(analysis, path->subject);
    fputs("digraph whywait {\n  rankdir=LR;\n  labelloc=t;\n  label=\"", out);
    write_dot_text(out, label);
    fputs("\";\n  node [shape=box, style=rounded, color=gray50];\n  edge [color=gray50];\n", out);
    for (size_t i = 0; i < fold->boxes->len; i++)
        write_dot_box(out, analysis->names, fold, i);
    for (size_t i = 0; i < edges->len; i++) {
        const struct graph_edge *edge = &g_array_index(edges, struct graph_edge, i);
        fprintf(out, "  n%zu -> n%zu [label=\"%s\"%s%s];\n", edge->from, edge->to,
                edge->link == LINK_SEQUENCE ? "" : link_word(edge->link),
                edge->critical ? ", color=\"#d55e00\", penwidth=2, weight=10" : "",
                edge->inferred ? ", style=dashed" : "");
    }
    fputs("}\n", out);
}
