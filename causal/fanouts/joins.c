#include "causal/fanouts/joins.h"

#include <inttypes.h>

#include "causal/sentences.h"
#include "causal/units.h"
#include "store/id_map.h"

enum { MAX_BRANCHES = 16, MAX_JOINS = 4, MAX_ROWS = 200000, MAX_CALLERS = 256, LEAST_PERCENT = 5 };

// One branch of one round.
struct leg {
    const char *name;
    bool is_peer; // rather than an actor, whose name may end in a serial number
    int64_t start, end;
};

struct round {
    uint32_t joiner;
    size_t count;
    struct leg legs[MAX_BRANCHES];
};

struct join {
    uint32_t joiner;
    int64_t rounds, ns;
    size_t count;
    struct arm {
        char *name;
        int64_t ns, slack, least_slack, last;
    } arms[MAX_BRANCHES];
};

struct search {
    struct analysis *analysis;
    const struct subject *subject;
    GHashTable *joins; // the joiner's and the branches' names -> struct join
    int64_t budget;
};

static void free_join(void *data)
{
    struct join *join = data;
    for (size_t i = 0; i < join->count; i++)
        g_free(join->arms[i].name);
    g_free(join);
}

static struct join *join_like(struct search *search, const struct round *round)
{
    g_autofree char *joiner =
        name_stem(catalog_actor(search->analysis->names, round->joiner)->name);
    g_autoptr(GString) key = g_string_new(joiner);
    for (size_t i = 0; i < round->count; i++) {
        g_autofree char *stem = name_stem(round->legs[i].name);
        g_string_append_printf(key, "\n%s", round->legs[i].is_peer ? round->legs[i].name : stem);
    }
    struct join *join = g_hash_table_lookup(search->joins, key->str);
    if (join)
        return join;
    join = g_new0(struct join, 1);
    join->joiner = round->joiner;
    for (; join->count < round->count; join->count++)
        join->arms[join->count] =
            (struct arm){g_strdup(round->legs[join->count].name), .least_slack = INT64_MAX};
    g_hash_table_insert(search->joins, g_strdup(key->str), join);
    return join;
}

static void add_round(struct search *search, const struct round *round)
{
    if (round->count < 2)
        return;
    struct join *join = join_like(search, round);
    size_t last = 0;
    int64_t start = INT64_MAX;
    for (size_t i = 0; i < round->count; i++) {
        last = round->legs[i].end > round->legs[last].end ? i : last;
        start = MIN(start, round->legs[i].start);
    }
    join->rounds++;
    add_time(&join->ns, round->legs[last].end - start);
    join->arms[last].last++;
    for (size_t i = 0; i < round->count; i++) {
        struct arm *arm = &join->arms[i];
        int64_t slack = round->legs[last].end - round->legs[i].end;
        add_time(&arm->ns, round->legs[i].end - round->legs[i].start);
        add_time(&arm->slack, slack);
        arm->least_slack = MIN(arm->least_slack, slack);
        if (!g_str_equal(arm->name, round->legs[i].name)) {
            g_free(arm->name);
            g_autofree char *stem = name_stem(round->legs[i].name);
            arm->name = g_strconcat(stem, "*", NULL);
        }
    }
}

// The place among `children` of the one whose last act ended this wait, or `count`.
static size_t finisher(const struct span *wait, const struct child *children, size_t count)
{
    size_t i = 0;
    while (i < count && children[i].actor != wait->waker.actor)
        i++;
    bool ends = i < count && (wait->cause == CAUSE_JOIN ||
                              children[i].ended - wait->woke < (wait->woke - children[i].born) / 4);
    return ends ? i : count;
}

// The parent has joined those of the children that had ended when it stopped waiting for them.
static void add_burst(struct search *search, uint32_t parent, const struct child *children,
                      size_t count, const struct span *waits, size_t wait_count)
{
    int64_t ends[MAX_BRANCHES], joined = -1;
    for (size_t i = 0; i < count; i++)
        ends[i] = children[i].ended;
    for (size_t i = 0, place;
         i < wait_count && (place = finisher(&waits[i], children, count)) < count; i++) {
        ends[place] = MIN(ends[place], waits[i].woke);
        joined = waits[i].woke;
    }
    struct round round = {.joiner = parent};
    for (size_t i = 0; i < count; i++)
        if (ends[i] <= joined)
            round.legs[round.count++] =
                (struct leg){catalog_actor(search->analysis->names, children[i].actor)->name, false,
                             children[i].born, ends[i]};
    add_round(search, &round);
}

// A burst is the children that a parent spawns without waiting for anything in between.
static void add_joins_of_children(struct search *search, const struct family *family)
{
    g_autoptr(GArray) spans = spans_within(search->analysis, family->parent, search->subject->from,
                                           search->subject->to, &search->budget);
    if (!spans)
        return;
    struct span *waits = (struct span *)spans->data;
    size_t wait_count = 0, wait = 0, count = family->children->len;
    for (size_t i = 0; i < spans->len; i++)
        if (is_wait_for_result(&waits[i]))
            waits[wait_count++] = waits[i];
    const struct child *children = (struct child *)family->children->data;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (wait < wait_count && waits[wait].start < children[first].born)
            wait++;
        if (wait == wait_count)
            break;
        while (end < count && children[end].born <= waits[wait].start)
            end++;
        size_t last_wait = wait;
        while (last_wait < wait_count &&
               (end == count || waits[last_wait].start < children[end].born))
            last_wait++;
        if (end - first <= MAX_BRANCHES)
            add_burst(search, family->parent, children + first, end - first, waits + wait,
                      last_wait - wait);
    }
}

static int by_asking(const void *left, const void *right)
{
    return COMPARE(((const struct leg *)left)->start, ((const struct leg *)right)->start);
}

static bool has_leg(const struct round *round, int64_t start)
{
    for (size_t i = 0; i < round->count; i++)
        if (round->legs[i].start == start)
            return true;
    return false;
}

// A round is the calls that were all made before any of their replies was read, and all answered
// before the next call was made.
static void add_joins_of_calls(struct search *search, uint32_t actor)
{
    struct db *db = search->analysis->db;
    struct round round = {.joiner = actor};
    int64_t first_asked = INT64_MAX, last_asked = 0;
    bool is_clean = true;
    struct message reply;
    struct scan rows = messages_before(db, actor, search->subject->to);
    for (bool more = true; more;) {
        more = search->budget-- > 0 && message_next(&rows, &reply) &&
               reply.read.ts > search->subject->from;
        int64_t asked = more ? time_of_call(search->analysis, &reply) : 0;
        // Only the last part of a reply counts.
        if (more && (asked < 0 || has_leg(&round, asked)))
            continue;
        if (!more || reply.read.ts < first_asked) {
            qsort(round.legs, round.count, sizeof(*round.legs), by_asking);
            if (is_clean)
                add_round(search, &round);
            round.count = last_asked = 0;
            first_asked = INT64_MAX;
            is_clean = true;
        }
        if (!more)
            break;
        const struct resource *channel = catalog_resource(search->analysis->names, reply.resource);
        is_clean &= round.count < MAX_BRANCHES && reply.read.ts > last_asked && reply.arrived >= 0;
        first_asked = MIN(first_asked, asked);
        last_asked = MAX(last_asked, asked);
        if (is_clean)
            round.legs[round.count++] = (struct leg){channel->peer ?: channel->name ?: "?", true, asked, reply.arrived};
    }
}

static void add_arm(cJSON *branches, const struct join *join, size_t index)
{
    const struct arm *arm = &join->arms[index];
    GString *text = g_string_new(arm->name);
    for (size_t i = 0; i < join->count; i++) {
        if (i != index && g_str_equal(join->arms[i].name, arm->name)) {
            g_string_append_printf(text, " (#%zu)", index + 1);
            break;
        }
    }
    cJSON *branch = json_append_object(branches);
    json_text(branch, "name", text->str);
    json_int(branch, "last", arm->last);
    json_int(branch, "mean_ns", arm->ns / join->rounds);
    json_int(branch, "mean_slack_ns", arm->slack / join->rounds);
    json_int(branch, "least_slack_ns", arm->least_slack);
    g_string_append_printf(
        text, " was last in %" PRId64 " of %" PRId64 "; it took %s, with %s of slack%s.", arm->last,
        join->rounds, DURATION(arm->ns / join->rounds), DURATION(arm->slack / join->rounds),
        join->rounds > 1 ? ", on average" : "");
    json_take_text(branch, "text", g_string_free(text, false));
}

static void add_join(cJSON *array, struct catalog *names, const struct join *join)
{
    GString *text = g_string_new(NULL);
    append_actor(text, names, join->joiner);
    g_string_append_printf(text, " waited for %zu branches", join->count);
    if (join->rounds > 1)
        g_string_append_printf(text, " %" PRId64 " times", join->rounds);
    g_string_append_printf(text, ", which took %s%s.", DURATION(join->ns),
                           join->rounds > 1 ? " in all" : "");
    cJSON *object = json_append_object(array);
    json_take_text(object, "text", g_string_free(text, false));
    cJSON_AddItemToObject(object, "actor", json_actor(names, join->joiner));
    json_int(object, "rounds", join->rounds);
    json_int(object, "dur_ns", join->ns);
    cJSON *branches = cJSON_AddArrayToObject(object, "branches");
    for (size_t i = 0; i < join->count; i++)
        add_arm(branches, join, i);
}

static int by_falling_time(const void *left, const void *right)
{
    const struct join *a = left, *b = right;
    return COMPARE(b->ns, a->ns);
}

cJSON *joins_json(struct analysis *analysis, const struct path *path, const GPtrArray *families)
{
    g_autoptr(GHashTable) joins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_join);
    struct search search = {analysis, &path->subject, joins, MAX_ROWS};
    for (size_t i = 0; i < families->len; i++)
        add_joins_of_children(&search, families->pdata[i]);
    g_autoptr(GHashTable) callers = id_map_new(NULL);
    search.budget = MAX_ROWS;
    for (size_t i = 0; i < path->steps->len && g_hash_table_size(callers) < MAX_CALLERS; i++) {
        const struct step *step = path_step(path, i);
        if (step->cause == CAUSE_SOCKET && !step->via &&
            g_hash_table_add(callers, GSIZE_TO_POINTER(step->actor)))
            add_joins_of_calls(&search, step->actor);
    }
    cJSON *array = cJSON_CreateArray();
    g_autoptr(GList) ranked = g_list_sort(g_hash_table_get_values(joins), by_falling_time);
    int64_t least = (path->subject.to - path->subject.from) / 100 * LEAST_PERCENT;
    for (GList *link = ranked; link && cJSON_GetArraySize(array) < MAX_JOINS; link = link->next)
        if (((struct join *)link->data)->ns >= least)
            add_join(array, analysis->names, link->data);
    return array;
}
