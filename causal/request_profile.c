#include "causal/request_profile.h"

#include <inttypes.h>
#include <string.h>

#include "causal/sentences.h"
#include "causal/tally.h"
#include "causal/units.h"
#include "store/id_map.h"

// A request costs its steps, and a sample for each millisecond.
enum { WORK_PER_REQUEST = 1000, FEWEST_TO_CONTRAST = 4, MOST_DIFFERENCES = 2 };

struct open_part {
    struct tally tally; // of steps shortened to their share of the mean
    struct step first;
    struct via via;
    double mean;
    bool mixed, several_names;
};

static void open_part_free(void *data)
{
    struct open_part *part = data;
    tally_clear(&part->tally);
    g_free(part);
}

static void part_free(void *data)
{
    struct profile_part *part = data;
    g_free(part->text);
    g_free(part);
}

// An even sample in an order in which every prefix is an even sample too.
static GPtrArray *walk_sample(struct analysis *analysis, const struct request_group *group,
                              int64_t first, int64_t last, unsigned most)
{
    g_autoptr(GArray) requests = requests_ranked(analysis, group, first, last, most);
    GPtrArray *paths = g_ptr_array_new_with_free_func((GDestroyNotify)path_free);
    int64_t work = (int64_t)most * WORK_PER_REQUEST;
    for (size_t stride = (size_t)1 << g_bit_storage(requests->len); stride; stride /= 2) {
        for (size_t place = stride; place <= requests->len && work > 0; place += 2 * stride) {
            const struct request *request = &g_array_index(requests, struct request, place - 1);
            struct path *path = analysis_path(analysis, subject_of_request(analysis, request));
            work -= path->steps->len + request->duration / MILLISECOND;
            g_ptr_array_add(paths, path);
        }
    }
    return paths;
}

// The first thing that held the request up, on the way to this step.
static struct via outermost_contention(const struct path *path, const struct step *step)
{
    struct via outermost = {0};
    for (const struct via *via = path_via(path, step->via); via; via = path_via(path, via->outer))
        // A task's own time under its wait for a worker is only a timer that fired late.
        outermost =
            via->for_reply || (via->actor == step->actor && !via->resource) ? outermost : *via;
    return outermost;
}

// Workers that differ by a number alone are alike.
static char *kind_of_actor(struct catalog *names, uint32_t actor)
{
    const char *name = catalog_actor(names, actor)->name;
    size_t length = strlen(name);
    while (length && g_ascii_isdigit(name[length - 1]))
        length--;
    return length && name[length] ? g_strdup_printf("%.*s*", (int)length, name) : g_strdup(name);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * 0x9e3779b97f4a7c15U + 1;
}

// Connections come and go, so a callee's address stands for them, and nothing for clients.
static uint64_t key_of_resource(struct catalog *names, const struct step *step)
{
    const char *peer = catalog_resource(names, step->resource)->peer;
    if (step->flags & (STEP_FOR_CLIENT | STEP_TRANSIT) || step->cause == CAUSE_JOIN)
        return 0;
    return peer ? g_str_hash(peer) : step->stack ? 0 : step->resource;
}

static uint64_t key_of(struct catalog *names, const struct step *step, const struct via *via)
{
    g_autofree char *who = kind_of_actor(names, step->actor);
    uint64_t key = mix(g_str_hash(who), via->cause << 2 | via->unread_reply << 1 | !via->resource);
    if (via->cause)
        return mix(key, via->cause == CAUSE_LOCK
                            ? g_str_hash(catalog_resource(names, via->resource)->name ?: "")
                            : 0);
    key = mix(key, step->state << 8 | step->cause);
    if (step->state != STATE_WAITING)
        return key;
    key = mix(key, step->flags & (STEP_TRANSIT | STEP_FOR_ROOM | STEP_FOR_CLIENT));
    uint64_t resource = key_of_resource(names, step);
    return mix(key, resource ?: step->stack);
}

static struct open_part *part_for(GHashTable *parts, struct catalog *names, const struct path *path,
                                  const struct step *step)
{
    struct via via = outermost_contention(path, step);
    uint64_t key = key_of(names, step, &via);
    struct open_part *part = id_map_get(parts, key);
    if (!part) {
        part = g_new(struct open_part, 1);
        *part = (struct open_part){.first = *step, .via = via};
        tally_init(&part->tally);
        id_map_put(parts, key, part);
    }
    return part;
}

static void add_path(GHashTable *parts, struct catalog *names, const struct path *path,
                     double weight)
{
    for (size_t i = 0; i < path->steps->len; i++) {
        struct step step = *path_step(path, i);
        struct open_part *part = part_for(parts, names, path, &step);
        double share = (double)(step.end - step.start) * weight;
        part->mean += share;
        part->mixed |= step.state != part->first.state || step.cause != part->first.cause;
        part->several_names |= strcmp(catalog_actor(names, step.actor)->name,
                                      catalog_actor(names, part->first.actor)->name) != 0;
        step.end = step.start + (int64_t)share + 1;
        if (step.flags & STEP_FOR_CLIENT) {
            step.resource = 0;
        } else if (!part->via.cause && step.cause == CAUSE_SOCKET) {
            step.resource = part->first.resource;
            step.stack = part->first.stack;
        }
        tally_add_step(&part->tally, &step);
    }
    for (size_t i = 0; i < path->samples->len; i++) {
        const struct path_sample *sample = &g_array_index(path->samples, struct path_sample, i);
        tally_add_sample(&part_for(parts, names, path, path_step(path, sample->step))->tally, names,
                         sample->stack);
    }
}

static void append_hindrance(GString *text, struct catalog *names, const struct via *via)
{
    const char *resource = catalog_resource(names, via->resource)->name;
    if (via->unread_reply)
        g_string_append(text, "with a reply unread");
    else if (via->cause == CAUSE_QUEUE)
        g_string_append(text, via->resource ? "queued" : "waiting for a worker");
    else if (via->cause == CAUSE_LOCK)
        g_string_append_printf(text, "waiting for %s%s", resource ? "the lock " : "a lock",
                               resource ?: "");
    else
        g_string_append(text, via->for_room ? "waiting for room" : "blocked");
    g_string_append(text, " while ");
}

static char *text_of(struct catalog *names, struct open_part *part)
{
    GString *text = g_string_new(NULL);
    if (part->via.cause)
        append_hindrance(text, names, &part->via);
    g_autofree char *who = kind_of_actor(names, part->first.actor);
    g_string_append_printf(
        text, "%s ", part->several_names ? who : catalog_actor(names, part->first.actor)->name);
    // How often a thing happened in a sample says nothing.
    g_autoptr(GPtrArray) activities = tally_activities(&part->tally);
    for (size_t i = 0; i < activities->len; i++)
        ((struct activity *)activities->pdata[i])->count = 1;
    append_deeds(text, names, &part->tally);
    g_string_append(text, part->tally.inferred_ns > part->tally.ns / 2 ? " (inferred)" : "");
    return g_string_free(text, false);
}

static int by_falling_mean(const void *left, const void *right)
{
    const struct profile_part *a = *(struct profile_part **)left;
    const struct profile_part *b = *(struct profile_part **)right;
    return COMPARE(b->mean, a->mean) ?: COMPARE(a->key, b->key);
}

// The paths of a band of ranks.
struct band {
    GPtrArray *paths;
    int64_t count;
};

static struct profile profile_of(struct catalog *names, const struct band *bands, size_t count)
{
    struct profile profile = {.parts = g_ptr_array_new_with_free_func(part_free)};
    g_autoptr(GHashTable) parts = id_map_new(open_part_free);
    for (size_t i = 0; i < count; i++) {
        profile.count += bands[i].count;
        profile.walked += bands[i].paths->len;
    }
    for (const struct band *band = bands; band < bands + count; band++)
        for (size_t i = 0; i < band->paths->len; i++)
            add_path(parts, names, band->paths->pdata[i],
                     (double)band->count / (double)profile.count / band->paths->len);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, parts);
    for (void *key, *value; g_hash_table_iter_next(&iterator, &key, &value);) {
        struct open_part *open = value;
        struct profile_part *part = g_new(struct profile_part, 1);
        *part = (struct profile_part){.key = GPOINTER_TO_SIZE(key),
                                      .mean = (int64_t)open->mean,
                                      .text = text_of(names, open),
                                      .state = open->mixed ? NULL : state_word(open->first.state),
                                      .cause = open->mixed ? CAUSE_NONE : open->first.cause,
                                      .via = open->via.cause};
        profile.mean += part->mean;
        profile.unknown += open->tally.time_in[STATE_UNKNOWN];
        g_ptr_array_add(profile.parts, part);
    }
    g_ptr_array_sort(profile.parts, by_falling_mean);
    return profile;
}

struct group_profiles *group_profiles_new(struct analysis *analysis,
                                          const struct request_group *group, unsigned most)
{
    enum { FAST, TYPICAL, SLOWER, SLOW, BANDS };
    int64_t count = group->count, last = MAX(count - 1, 0);
    int64_t slow = MIN(rank_of_percentile(99, count) + 1, last);
    const int64_t bounds[BANDS + 1] = {0, count / 4, MIN(count - count / 4, slow), slow, count};
    struct band bands[BANDS];
    for (size_t i = 0; i < BANDS; i++)
        bands[i] = (struct band){walk_sample(analysis, group, bounds[i], bounds[i + 1] - 1,
                                             i == FAST || i == SLOWER ? most / 2 : most),
                                 bounds[i + 1] - bounds[i]};
    struct group_profiles *profiles = g_new(struct group_profiles, 1);
    *profiles = (struct group_profiles){profile_of(analysis->names, bands, BANDS),
                                        profile_of(analysis->names, bands + TYPICAL, 1),
                                        profile_of(analysis->names, bands + SLOW, 1)};
    for (size_t i = 0; i < BANDS; i++)
        g_ptr_array_unref(bands[i].paths);
    return profiles;
}

void group_profiles_free(struct group_profiles *profiles)
{
    if (!profiles)
        return;
    g_ptr_array_unref(profiles->all.parts);
    g_ptr_array_unref(profiles->typical.parts);
    g_ptr_array_unref(profiles->slow.parts);
    g_free(profiles);
}

// The slow parts, each with only what it has more than in a typical request; largest first.
static GPtrArray *differences(const struct group_profiles *profiles)
{
    g_autoptr(GHashTable) typical = id_map_new(NULL);
    for (size_t i = 0; i < profiles->typical.parts->len; i++) {
        const struct profile_part *part = profiles->typical.parts->pdata[i];
        id_map_put_number(typical, part->key, part->mean);
    }
    GPtrArray *extra = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < profiles->slow.parts->len; i++) {
        struct profile_part *part = g_memdup2(profiles->slow.parts->pdata[i], sizeof(*part));
        part->mean -= (int64_t)id_map_number(typical, part->key);
        g_ptr_array_add(extra, part);
    }
    g_ptr_array_sort(extra, by_falling_mean);
    return extra;
}

char *contrast_sentence(const struct group_profiles *profiles)
{
    const struct profile *slow = &profiles->slow;
    int64_t gap = slow->mean - profiles->typical.mean;
    if (profiles->all.count < FEWEST_TO_CONTRAST || !slow->walked || !profiles->typical.walked)
        return NULL;
    GString *text = g_string_new(NULL);
    if (slow->count == 1)
        g_string_printf(text, "The slowest takes %s", DURATION(slow->mean));
    else
        g_string_printf(text, "The %" PRId64 " above p99 take %s on average", slow->count,
                        DURATION(slow->mean));
    g_string_append_printf(text, ", and a typical one %s.", DURATION(profiles->typical.mean));
    g_autoptr(GPtrArray) extra = differences(profiles);
    for (size_t i = 0; gap > profiles->typical.mean / 10 && i < MIN(extra->len, MOST_DIFFERENCES);
         i++) {
        const struct profile_part *part = extra->pdata[i];
        if (i && part->mean < gap / 5)
            break;
        const char *spend = i ? "And" : slow->count == 1 ? "It spends" : "They spend";
        g_string_append_printf(text, " %s %s more %s%s.", spend, DURATION(part->mean),
                               part->via ? "" : "while ", part->text);
    }
    return g_string_free(text, false);
}
