#include "causal/tally.h"

#include <string.h>

#include "causal/units.h"
#include "store/id_map.h"

void tally_init(struct tally *tally)
{
    *tally = (struct tally){
        .activities = id_map_new(g_free),
        .rivals = id_map_new(NULL),
        .functions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
    };
}

void tally_clear(struct tally *tally)
{
    g_clear_pointer(&tally->activities, g_hash_table_unref);
    g_clear_pointer(&tally->rivals, g_hash_table_unref);
    g_clear_pointer(&tally->functions, g_hash_table_unref);
}

static uint64_t activity_key(const struct step *step)
{
    uint64_t kind = step->state << 8 | step->cause;
    if (step->state != STATE_WAITING)
        return kind;
    kind = kind << 8 | (step->flags & (STEP_TRANSIT | STEP_FOR_ROOM | STEP_UNENDED));
    // Connections come and go, so a site stands for them; without one, the resource does.
    return id_pair(step->stack ?: step->resource, kind << 1 | !step->stack);
}

void tally_add_step(struct tally *tally, const struct step *step)
{
    int64_t ns = step->end - step->start;
    add_time(&tally->ns, ns);
    add_time(&tally->time_in[step->state], ns);
    add_time(&tally->inferred_ns, step->flags & STEP_INFERRED ? ns : 0);
    // Only their order is stored, so each rival is given half of what the one before it got.
    for (int i = 0; step->state == STATE_READY && i < MAX_BEHIND && step->behind[i]; i++)
        id_map_put_number(tally->rivals, step->behind[i],
                          id_map_number(tally->rivals, step->behind[i]) + (ns >> i));
    struct activity *activity = id_map_get(tally->activities, activity_key(step));
    if (!activity) {
        activity = g_new0(struct activity, 1);
        activity->longest = *step;
        id_map_put(tally->activities, activity_key(step), activity);
    }
    if (activity->count && step->resource != activity->longest.resource)
        activity->several_resources = true;
    if (ns > activity->longest.end - activity->longest.start)
        activity->longest = *step;
    add_time(&activity->ns, ns);
    activity->count += !activity->count || !(step->flags & STEP_OVERDUE);
}

void tally_add_sample(struct tally *tally, struct catalog *names, uint32_t stack)
{
    const struct named_frame *site = catalog_site(names, stack);
    if (!site)
        return;
    // Without symbols every address would be a function of its own.
    site = site->named ? site : catalog_named_site(names, stack) ?: site;
    const char *name = site->named ? site->function : site->module ?: "unknown code";
    struct function_share *share = g_hash_table_lookup(tally->functions, name);
    if (!share) {
        share = g_new(struct function_share, 1);
        *share = (struct function_share){.name = name, .stack = stack};
        g_hash_table_insert(tally->functions, (char *)name, share);
    }
    // A majority vote, so that the stack kept is a typical one.
    if (share->stack != stack && !share->votes)
        share->stack = stack;
    share->votes += share->stack == stack ? 1 : -1;
    share->samples++;
    tally->samples++;
}

void tally_add_path(struct tally *tally, struct catalog *names, const struct path *path)
{
    for (size_t i = 0; i < path->steps->len; i++)
        tally_add_step(tally, path_step(path, i));
    for (size_t i = 0; i < path->samples->len; i++)
        tally_add_sample(tally, names, g_array_index(path->samples, struct path_sample, i).stack);
}

static GPtrArray *sorted_values(GHashTable *table, GCompareFunc compare)
{
    GPtrArray *values = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);)
        g_ptr_array_add(values, value);
    g_ptr_array_sort(values, compare);
    return values;
}

static int by_falling_time(const void *left, const void *right)
{
    const struct activity *a = *(struct activity **)left, *b = *(struct activity **)right;
    return COMPARE(b->ns, a->ns) ?: COMPARE(a->longest.start, b->longest.start);
}

static int by_falling_samples(const void *left, const void *right)
{
    const struct function_share *a = *(struct function_share **)left;
    const struct function_share *b = *(struct function_share **)right;
    return COMPARE(b->samples, a->samples) ?: strcmp(a->name, b->name);
}

GPtrArray *tally_activities(const struct tally *tally)
{
    return sorted_values(tally->activities, by_falling_time);
}

GPtrArray *tally_functions(const struct tally *tally)
{
    return sorted_values(tally->functions, by_falling_samples);
}

static int by_falling_rivalry(const void *left, const void *right, void *rivals)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(id_map_number(rivals, b), id_map_number(rivals, a)) ?: COMPARE(a, b);
}

GArray *tally_rivals(const struct tally *tally)
{
    GArray *rivals = g_array_new(false, false, sizeof(uint32_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, tally->rivals);
    for (void *actor; g_hash_table_iter_next(&iterator, &actor, NULL);)
        g_array_append_val(rivals, (uint32_t){GPOINTER_TO_SIZE(actor)});
    g_array_sort_with_data(rivals, by_falling_rivalry, tally->rivals);
    return rivals;
}
