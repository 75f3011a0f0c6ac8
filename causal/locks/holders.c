#include "causal/locks/holders.h"

#include "causal/sentences.h"
#include "causal/units.h"
#include "store/id_map.h"

enum { MOST_HOLDERS = 4, MOST_TENURES_EXAMINED = 100, MOST_STEPS = 2000 };

struct holder {
    const char *site; // NULL if no release was seen
    int64_t waited;
    GPtrArray *tenures;
    GHashTable *waited_for; // actor -> its part of `waited`
    uint32_t actor;         // with the largest part
};

static void free_holder(void *data)
{
    struct holder *holder = data;
    g_ptr_array_unref(holder->tenures);
    g_hash_table_unref(holder->waited_for);
    g_free(holder);
}

static void add_tenure(struct holder *holder, struct tenure *tenure)
{
    uint64_t part = id_map_number(holder->waited_for, tenure->holder) + tenure->waited;
    id_map_put_number(holder->waited_for, tenure->holder, part);
    if (part >= id_map_number(holder->waited_for, holder->actor))
        holder->actor = tenure->holder;
    holder->waited = add_capped(holder->waited, tenure->waited);
    g_ptr_array_add(holder->tenures, tenure);
}

static int by_falling_wait(const void *left, const void *right)
{
    return COMPARE((*(struct holder **)right)->waited, (*(struct holder **)left)->waited);
}

static int by_falling_length(const void *left, const void *right)
{
    const struct tenure *a = *(struct tenure **)left, *b = *(struct tenure **)right;
    return COMPARE(b->end - b->start, a->end - a->start);
}

static GPtrArray *holders_of(struct lock_census *census, GArray *tenures)
{
    GPtrArray *holders = g_ptr_array_new_with_free_func(free_holder);
    g_autoptr(GHashTable) by_site = id_map_new(NULL);
    for (size_t i = 0; i < tenures->len; i++) {
        struct tenure *tenure = &g_array_index(tenures, struct tenure, i);
        const char *site = lock_site(census, tenure->stack);
        uint64_t key = id_pair(g_quark_from_string(site), site ? 0 : tenure->holder);
        struct holder *holder = id_map_get(by_site, key);
        if (!holder) {
            holder = g_new(struct holder, 1);
            *holder = (struct holder){
                .site = site, .tenures = g_ptr_array_new(), .waited_for = id_map_new(NULL)};
            id_map_put(by_site, key, holder);
            g_ptr_array_add(holders, holder);
        }
        add_tenure(holder, tenure);
    }
    g_ptr_array_sort(holders, by_falling_wait);
    return holders;
}

static void tally_tenure(struct analysis *analysis, const struct tenure *tenure,
                         struct tally *tally)
{
    const struct actor *actor = catalog_actor(analysis->names, tenure->holder);
    int64_t start = MAX(tenure->start, actor->start), end = MIN(tenure->end, actor->end);
    if (actor->role != ROLE_TRACED || start >= end)
        return;
    struct subject subject = {
        .actor = actor->id, .start = start, .end = end, .from = start, .to = end};
    g_autoptr(path_t) path =
        path_walk(analysis->db, analysis->spans, subject,
                  &(struct walk_limit){.max_steps = MOST_STEPS, .stays_put = true});
    tally_add_path(tally, analysis->names, path);
    sqlite3_stmt *row = db_query(
        analysis->db,
        "SELECT stack_id FROM _samples WHERE ts_ns BETWEEN ? AND ? AND actor_id = ? LIMIT ?",
        DB_INT(start), DB_INT(end), DB_INT(actor->id), DB_INT(MOST_STEPS));
    while (db_next(analysis->db, row))
        tally_add_sample(tally, analysis->names, sqlite3_column_int64(row, 0));
}

// Whether the longest few, which come first, make up most of the time.
static bool has_long_tail(const GPtrArray *tenures)
{
    double longest = 0, all = 0;
    for (size_t i = 0; i < tenures->len; i++) {
        const struct tenure *tenure = tenures->pdata[i];
        all += (double)(tenure->end - tenure->start);
        longest = i < MOST_TENURES_EXAMINED ? all : longest;
    }
    return longest >= all / 2;
}

static char *holder_sentence(struct analysis *analysis, const struct holder *holder)
{
    if (!holder->actor && !holder->site)
        return g_strdup("The holder is unknown.");
    size_t holds = holder->tenures->len, examined = MIN(holds, MOST_TENURES_EXAMINED);
    g_auto(tally_t) tally;
    tally_init(&tally);
    bool longest = has_long_tail(holder->tenures);
    for (size_t i = 0; i < examined; i++) {
        size_t index = longest ? i : (2 * i + 1) * holds / (2 * examined);
        tally_tenure(analysis, holder->tenures->pdata[index], &tally);
    }
    GString *text = g_string_new(NULL);
    append_actor(text, analysis->names, holder->actor);
    unsigned others = g_hash_table_size(holder->waited_for) - 1;
    if (others)
        g_string_append_printf(text, " and %u other%s", others, others == 1 ? "" : "s");
    g_string_append(text, " held it");
    if (holds > 1)
        g_string_append_printf(text, " %zu times", holds);
    if (holder->site)
        g_string_append_printf(text, " up to %s", holder->site);
    if (tally.ns) {
        if (examined < holds)
            g_string_append_printf(text, ", and in %s %zu ",
                                   longest ? "the longest" : "an even sample of", examined);
        else
            g_string_append(text, ", and meanwhile ");
        append_deeds(text, analysis->names, &tally);
    } else if (catalog_actor(analysis->names, holder->actor)->role != ROLE_TRACED) {
        g_string_append(text, ", outside the capture");
    }
    g_string_append_c(text, '.');
    return g_string_free(text, false);
}

cJSON *holders_json(struct lock_census *census, const struct lock_row *row)
{
    struct catalog *names = census->analysis->names;
    g_autoptr(GArray) tenures = tenures_of(census, row->waits);
    g_autoptr(GPtrArray) holders = holders_of(census, tenures);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < MIN(holders->len, MOST_HOLDERS); i++) {
        struct holder *holder = holders->pdata[i];
        g_ptr_array_sort(holder->tenures, by_falling_length);
        const struct tenure *longest = holder->tenures->pdata[0];
        cJSON *object = json_append_object(array);
        json_text(object, "site", holder->site);
        cJSON_AddItemToObject(object, "stack", json_stack(names, longest->stack));
        cJSON_AddItemToObject(object, "actor", json_actor(names, holder->actor));
        json_maybe_int(object, "actors", holder->actor, g_hash_table_size(holder->waited_for));
        json_int(object, "holds", holder->tenures->len);
        json_int(object, "wait_ns", holder->waited);
        json_take_text(object, "text", holder_sentence(census->analysis, holder));
    }
    return array;
}
