// The critical path as folded stacks, weighted by nanoseconds that sum to the subject's duration.
#include <inttypes.h>
#include <string.h>

#include "causal/exports.h"
#include "store/id_map.h"

// Steps that give the same line. It has no padding, and is compared as bytes.
struct kind {
    uint32_t via, actor, stack;
    uint8_t state, cause, in_transit, unused;
};

struct sum {
    struct kind kind;
    int64_t ns;
    GArray *samples; // uint32_t stacks, while running
};

static guint kind_hash(gconstpointer key)
{
    const struct kind *kind = key;
    return id_hash(GSIZE_TO_POINTER(id_pair(kind->via ^ kind->cause << 24, kind->actor) +
                                    id_pair(kind->stack << 12, kind->state << 24)));
}

static gboolean kind_equal(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(struct kind)) == 0;
}

static void sum_free(void *data)
{
    g_clear_pointer(&((struct sum *)data)->samples, g_array_unref);
    g_free(data);
}

static struct sum *sum_of(GHashTable *sums, struct kind kind)
{
    struct sum *sum = g_hash_table_lookup(sums, &kind);
    if (!sum) {
        sum = g_new0(struct sum, 1);
        sum->kind = kind;
        g_hash_table_add(sums, sum);
    }
    return sum;
}

static struct kind kind_of(const struct step *step)
{
    return (struct kind){.via = step->via,
                         .actor = step->actor,
                         .stack = step->state == STATE_RUNNING ? 0 : step->stack,
                         .state = step->state,
                         .cause = step->cause,
                         .in_transit = (step->flags & STEP_TRANSIT) != 0};
}

// Most running steps are too short to hold a sample, so their time is pooled and then shared out.
static GHashTable *sum_steps(const struct path *path)
{
    GHashTable *pools = g_hash_table_new_full(kind_hash, kind_equal, sum_free, NULL);
    for (size_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        sum_of(pools, kind_of(step))->ns += step->end - step->start;
    }
    for (size_t i = 0; i < path->samples->len; i++) {
        const struct path_sample *sample = &g_array_index(path->samples, struct path_sample, i);
        struct sum *pool = sum_of(pools, kind_of(path_step(path, sample->step)));
        if (!pool->samples)
            pool->samples = g_array_new(false, false, sizeof(uint32_t));
        g_array_append_vals(pool->samples, &sample->stack, 1);
    }
    return pools;
}

// The format has no escapes.
static void append_frame(GString *line, const char *name)
{
    for (const char *next = *name ? name : "?"; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        g_string_append_unichar(line, character == ';'               ? ','
                                      : g_unichar_iscntrl(character) ? '?'
                                                                     : character);
    }
    g_string_append_c(line, ';');
}

static void append_place(GString *line, struct catalog *names, uint32_t actor, uint32_t stack)
{
    g_autoptr(GPtrArray) frames = catalog_frames(names, stack);
    append_frame(line, catalog_actor(names, actor)->name);
    for (size_t i = frames->len; i--;)
        append_frame(line, ((const struct named_frame *)frames->pdata[i])->function);
}

// The waits that a step explains stand under it, as its callers would.
static char *line_of(struct catalog *names, const struct path *path, struct kind kind)
{
    g_autoptr(GPtrArray) vias = g_ptr_array_new();
    for (const struct via *via = path_via(path, kind.via); via; via = path_via(path, via->outer))
        g_ptr_array_add(vias, (void *)via);
    GString *line = g_string_new(NULL);
    for (size_t i = vias->len; i--;) {
        const struct via *via = vias->pdata[i];
        append_place(line, names, via->actor, via->stack);
        g_string_append_printf(line, "[%s wait];", cause_word(via->cause));
    }
    append_place(line, names, kind.actor, kind.stack);
    if (kind.state == STATE_WAITING)
        g_string_append_printf(line, "[%s %s]", cause_word(kind.cause),
                               kind.in_transit ? "in transit" : "wait");
    else if (kind.state == STATE_READY)
        g_string_append_printf(line, "[ready for %s]", cause_word(kind.cause));
    else
        g_string_append_printf(line, "[%s]", state_word(kind.state));
    return g_string_free(line, false);
}

static void add_line(GHashTable *lines, char *line, int64_t ns)
{
    size_t known = GPOINTER_TO_SIZE(g_hash_table_lookup(lines, line));
    g_hash_table_insert(lines, line, GSIZE_TO_POINTER(known + ns));
}

static void add_lines(GHashTable *lines, struct catalog *names, const struct path *path,
                      const struct sum *sum)
{
    if (!sum->samples) {
        add_line(lines, line_of(names, path, sum->kind), sum->ns);
        return;
    }
    int64_t count = sum->samples->len;
    for (int64_t i = 0; i < count; i++) {
        struct kind kind = sum->kind;
        kind.stack = g_array_index(sum->samples, uint32_t, i);
        add_line(lines, line_of(names, path, kind), sum->ns / count + (i < sum->ns % count));
    }
}

void write_folded(FILE *out, struct analysis *analysis, const struct path *path)
{
    g_autoptr(GHashTable) sums = sum_steps(path);
    g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GList) all = g_hash_table_get_keys(sums);
    for (const GList *link = all; link; link = link->next)
        add_lines(lines, analysis->names, path, link->data);
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(lines), (GCompareFunc)strcmp);
    for (const GList *link = sorted; link; link = link->next)
        fprintf(out, "%s %zu\n", (const char *)link->data,
                GPOINTER_TO_SIZE(g_hash_table_lookup(lines, link->data)));
}
