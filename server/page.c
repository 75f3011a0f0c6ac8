#include "server/page.h"

#include <string.h>

#include "causal/documents.h"
#include "server/routes.h"
#include "server/web_files.h"

// The graphs that boxes unfold into come along, nearest first, until one of these is reached.
enum { MOST_GRAPHS = 200, MOST_BYTES = 4 << 20, MOST_SECONDS = 5 };

struct bundle {
    GString *json;
    GQueue views;     // to be added: JSON text of the parameters of /api/graph
    GHashTable *seen; // owns those texts
};

static void want_view(struct bundle *bundle, const cJSON *parent)
{
    const cJSON *view = cJSON_GetObjectItemCaseSensitive(parent, "unfold");
    if (!cJSON_IsObject(view))
        return;
    g_autofree char *text = json_finish(cJSON_Duplicate(view, true));
    if (g_hash_table_contains(bundle->seen, text))
        return;
    g_queue_push_tail(&bundle->views, text);
    g_hash_table_add(bundle->seen, g_steal_pointer(&text));
}

static void add_graph(struct bundle *bundle, const char *view, const char *graph)
{
    enum { MEMBERS_PER_BOX = 3 };
    g_string_append_printf(bundle->json, "{\"view\":%s,\"graph\":%s}", view, graph);
    g_autoptr(cJSON) document = cJSON_Parse(graph);
    const cJSON *boxes = cJSON_GetObjectItemCaseSensitive(document, "boxes"), *box;
    cJSON_ArrayForEach(box, boxes) want_view(bundle, box);
    cJSON_ArrayForEach(box, boxes) for (int i = 0; i < MEMBERS_PER_BOX; i++)
        want_view(bundle, cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(box, "members"), i));
}

// A view's values are whole numbers, which a request gives as text.
static const char *view_parameter(void *view, const char *name)
{
    cJSON *value = cJSON_GetObjectItemCaseSensitive(view, name);
    if (cJSON_IsNumber(value)) {
        g_autofree char *digits = g_strdup_printf("%.0f", value->valuedouble);
        value = cJSON_CreateString(digits);
        cJSON_ReplaceItemInObjectCaseSensitive(view, name, value);
    }
    return cJSON_GetStringValue(value);
}

static void add_unfolded_graphs(struct bundle *bundle, struct analysis *analysis)
{
    int64_t deadline = g_get_monotonic_time() + MOST_SECONDS * G_TIME_SPAN_SECOND;
    for (int count = 1; count < MOST_GRAPHS && bundle->views.length &&
                        bundle->json->len < MOST_BYTES && g_get_monotonic_time() < deadline;
         count++) {
        const char *text = g_queue_pop_head(&bundle->views);
        g_autoptr(cJSON) view = cJSON_Parse(text);
        g_autoptr(GError) error = NULL;
        struct api_request request = {.parameter = view_parameter, .connection = view};
        g_autofree char *graph = route_graph(analysis, &request, &error);
        if (graph) {
            g_string_append_c(bundle->json, ',');
            add_graph(bundle, text, graph);
        }
    }
}

static GString *documents_json(struct analysis *analysis, struct subject subject, bool unfold)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct bundle bundle = {g_string_new(NULL), G_QUEUE_INIT, seen};
    g_autofree char *capture = route_capture(analysis, &(struct api_request){0}, NULL);
    g_autofree char *graph = graph_document(analysis, subject, unfold);
    g_string_printf(bundle.json, "{\"capture\":%s,\"graphs\":[", capture);
    add_graph(&bundle, "{}", graph);
    add_unfolded_graphs(&bundle, analysis);
    g_queue_clear(&bundle.views);
    return g_string_append(bundle.json, "]}");
}

// No text from the trace can then end the element that holds it.
static void append_without_markup(GString *page, const char *json)
{
    for (; *json; json++) {
        if (*json == '<')
            g_string_append(page, "\\u003c");
        else
            g_string_append_c(page, *json);
    }
}

static char *policy_hash(const char *text)
{
    uint8_t digest[32];
    gsize size = sizeof(digest);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

static char *standalone_page(struct analysis *analysis, struct subject subject, bool unfold)
{
    g_autoptr(GString) documents = documents_json(analysis, subject, unfold);
    g_autofree char *script_hash = policy_hash(embedded_app_js);
    g_autofree char *style_hash = policy_hash(embedded_app_css);
    g_autofree char *head = g_strdup_printf(
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:;"
        " script-src 'sha256-%s'; style-src 'sha256-%s'\" />\n<style>%s</style>",
        script_hash, style_hash, embedded_app_css);
    g_autoptr(GString) tail = g_string_new("<script type=\"application/json\" id=\"documents\">");
    append_without_markup(tail, documents->str);
    g_string_append_printf(tail, "</script>\n<script>%s</script>\n</body>", embedded_app_js);

    // From the end backward, so that nothing is looked for in what was put in.
    GString *page = g_string_new(embedded_index_html);
    g_string_replace(page, "</body>", tail->str, 1);
    g_string_replace(page, "<script defer src=\"app.js\"></script>", "", 1);
    g_string_replace(page, "<link rel=\"stylesheet\" href=\"app.css\" />", head, 1);
    return g_string_free(page, false);
}

void write_page(FILE *out, struct analysis *analysis, const struct path *path)
{
    g_autofree char *page = standalone_page(analysis, path->subject, false);
    fputs(page, out);
}

char *route_page(struct analysis *analysis, const struct api_request *request, GError **error)
{
    struct subject subject;
    if (!request_subject(analysis, request, &subject, error))
        return NULL;
    return standalone_page(analysis, subject, g_strcmp0(request_text(request, "unfold"), "1") == 0);
}
