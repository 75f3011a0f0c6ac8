// The path's boxes. Long stays keep a box each. Between them, alike stays are summed in the order
// they first appear, which turns a repeated chain into one pass with a count.
#include "causal/fold.h"

#include <string.h>

#include "store/id_map.h"
#include "store/progress.h"

enum { MAX_PATH_BOXES = 26, MAX_ANCHORS = 10, UNFOLDED_PARTS = 12 };
enum { NOTABLE_PERCENT = 3, LARGE_PART = 5, SLIVER_FACTOR = 20 };

// Consecutive steps of one actor, under one via.
struct stay {
    uint32_t first, end;
    uint32_t via;
    uint32_t likeness;
    uint32_t group;
    int64_t ns;
};

struct group {
    int64_t ns, count;
    int64_t notable_ns, notable_count;
    uint32_t stretch;
    bool anchor, demoted;
};

char *name_stem(const char *name)
{
    size_t length = strlen(name);
    while (length && g_ascii_isdigit(name[length - 1]))
        length--;
    return g_strndup(name, length);
}

static bool is_notable(const struct path *path, int64_t ns)
{
    return ns >= (path->subject.to - path->subject.from) / 100 * NOTABLE_PERCENT;
}

static bool is_same_activity(const struct step *a, const struct step *b)
{
    return a->state == b->state && a->cause == b->cause &&
           (a->state != STATE_WAITING || a->stack == b->stack);
}

// A stay also ends where the actor turns from one notable thing to another.
static struct spool *find_stays(const struct path *path, bool one_per_step)
{
    struct spool *stays = spool_new(sizeof(struct stay));
    const struct step *notable = NULL;
    for (uint32_t i = 0; i < path->steps->len; i++) {
        const struct step *step = path_step(path, i);
        int64_t ns = step->end - step->start;
        bool counts = step->state != STATE_READY && is_notable(path, ns);
        if (!i || one_per_step || step->actor != step[-1].actor || step->via != step[-1].via ||
            (counts && notable && !is_same_activity(notable, step))) {
            spool_append(stays, &(struct stay){.first = i, .via = step->via});
            notable = NULL;
        }
        notable = counts ? step : notable;
        struct stay *stay = spool_at(stays, stays->len - 1);
        stay->end = i + 1;
        stay->ns += ns;
    }
    return stays;
}

static uint32_t actor_of(const struct path *path, const struct stay *stay)
{
    return path_step(path, stay->first)->actor;
}

// A sliver joins the same actor's stay beside it: the moment before a server reads, for instance.
static void absorb_slivers(const struct path *path, struct spool *stays)
{
    size_t kept = 0;
    for (size_t i = 0; i < stays->len; i++) {
        struct stay stay = spool_index(stays, struct stay, i);
        for (; kept && actor_of(path, spool_at(stays, kept - 1)) == actor_of(path, &stay); kept--) {
            const struct stay *before = spool_at(stays, kept - 1);
            int64_t smaller = MIN(before->ns, stay.ns);
            if (is_notable(path, smaller) || smaller > MAX(before->ns, stay.ns) / SLIVER_FACTOR)
                break;
            stay.via = before->ns > stay.ns ? before->via : stay.via;
            stay.first = before->first;
            stay.ns += before->ns;
        }
        spool_index(stays, struct stay, kept++) = stay;
    }
    stays->len = kept;
}

static bool has_one_actor(const struct path *path)
{
    for (size_t i = 1; i < path->steps->len; i++)
        if (path_step(path, i)->actor != path_step(path, 0)->actor)
            return false;
    return true;
}

// Maps each actor on the path to the first that it is alike to: many of one name are alike.
static GHashTable *alike_actors(struct catalog *names, const struct path *path, struct spool *stays)
{
    GHashTable *alike = id_map_new(NULL);
    g_autoptr(GHashTable) by_stem =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref);
    for (size_t i = 0; i < stays->len; i++) {
        uint32_t actor = actor_of(path, spool_at(stays, i));
        if (id_map_get(alike, actor))
            continue;
        char *stem = name_stem(catalog_actor(names, actor)->name);
        GArray *family = g_hash_table_lookup(by_stem, stem);
        family = family ? g_array_ref(family) : g_array_new(false, false, sizeof(actor));
        g_hash_table_replace(by_stem, stem, g_array_append_val(family, actor));
        id_map_put_number(alike, actor, actor);
        size_t first = family->len == OPEN_FAN_OUT + 1 ? 0 : family->len - 1;
        for (size_t j = first; family->len > OPEN_FAN_OUT && j < family->len; j++)
            id_map_put_number(alike, g_array_index(family, uint32_t, j),
                              g_array_index(family, uint32_t, 0));
    }
    return alike;
}

// Numbers the kinds of stay, and returns a struct group with the sum of each.
static GArray *classify(struct catalog *names, const struct path *path, struct spool *stays)
{
    g_autoptr(GHashTable) alike = alike_actors(names, path, stays);
    g_autoptr(GHashTable) numbers = id_map_new(NULL);
    GArray *kinds = g_array_new(false, true, sizeof(struct group));
    for (size_t i = 0; i < stays->len; i++) {
        struct stay *stay = spool_at(stays, i);
        const struct step *step = path_step(path, stay->first);
        const struct via *via = path_via(path, stay->via);
        uint64_t key =
            id_pair(id_map_number(alike, step->actor), via ? via->cause << 1 | via->for_reply : 0);
        if (!id_map_get(numbers, key))
            id_map_put_number(numbers, key, g_array_set_size(kinds, kinds->len + 1)->len);
        stay->likeness = id_map_number(numbers, key) - 1;
        struct group *kind = &g_array_index(kinds, struct group, stay->likeness);
        kind->count++;
        kind->ns += stay->ns;
        kind->notable_count += is_notable(path, stay->ns);
        kind->notable_ns += is_notable(path, stay->ns) ? stay->ns : 0;
    }
    return kinds;
}

static int by_falling_stay(const void *left, const void *right)
{
    const struct stay *a = *(struct stay **)left, *b = *(struct stay **)right;
    return COMPARE(b->ns, a->ns);
}

// Among many alike, a stay must be one of a few that make up most of their time, or itself a
// large part of it.
static bool stands_out(const struct stay *stay, const struct group *kind)
{
    return kind->count <= OPEN_FAN_OUT || stay->ns >= kind->ns / LARGE_PART ||
           (kind->notable_count <= OPEN_FAN_OUT &&
            kind->notable_ns >= kind->ns - kind->ns / LARGE_PART);
}

// The long stays, but not those that are merely some of many alike.
static GPtrArray *choose_anchors(const struct path *path, struct spool *stays, const GArray *kinds)
{
    GPtrArray *anchors = g_ptr_array_new();
    for (size_t i = 0; i < stays->len; i++) {
        struct stay *stay = spool_at(stays, i);
        const struct group *kind = &g_array_index(kinds, struct group, stay->likeness);
        if (is_notable(path, stay->ns) && stands_out(stay, kind))
            g_ptr_array_add(anchors, stay);
    }
    g_ptr_array_sort(anchors, by_falling_stay);
    g_ptr_array_set_size(anchors, (int)MIN(anchors->len, MAX_ANCHORS));
    return anchors;
}

static GArray *group_alike(const struct path *path, struct spool *stays, const GArray *kinds)
{
    g_autoptr(GPtrArray) anchors = choose_anchors(path, stays, kinds);
    g_autoptr(GHashTable) open = id_map_new(NULL); // likeness -> 1 + its group in this stretch
    GArray *groups = g_array_new(false, true, sizeof(struct group));
    uint32_t stretch = 0;
    for (size_t i = 0; i < stays->len; i++) {
        struct stay *stay = spool_at(stays, i);
        bool anchor = is_notable(path, stay->ns) && g_ptr_array_find(anchors, stay, NULL);
        if (anchor || !id_map_get(open, stay->likeness)) {
            g_array_append_val(groups, ((struct group){.stretch = stretch, .anchor = anchor}));
            id_map_put_number(open, stay->likeness, groups->len);
        }
        stay->group = id_map_number(open, stay->likeness) - 1;
        g_array_index(groups, struct group, stay->group).count++;
        g_array_index(groups, struct group, stay->group).ns += stay->ns;
        if (anchor) {
            g_hash_table_remove_all(open);
            stretch++;
        }
    }
    return groups;
}

static int by_rising_group(const void *left, const void *right)
{
    return COMPARE((*(struct group **)left)->ns, (*(struct group **)right)->ns);
}

// Moves the smallest groups into their stretch's "other" until the boxes fit.
static void demote_smallest(GArray *groups)
{
    g_autoptr(GPtrArray) rising = g_ptr_array_new();
    for (size_t i = 0; i < groups->len; i++)
        if (!g_array_index(groups, struct group, i).anchor)
            g_ptr_array_add(rising, &g_array_index(groups, struct group, i));
    g_ptr_array_sort(rising, by_rising_group);
    struct group *first_demoted[MAX_ANCHORS + 1] = {0};
    size_t boxes = groups->len;
    for (size_t i = 0; i < rising->len && boxes > MAX_PATH_BOXES; i++) {
        struct group *group = rising->pdata[i], **first = &first_demoted[group->stretch];
        if (*first) {
            (*first)->demoted = group->demoted = true;
            boxes--;
        } else {
            *first = group;
        }
    }
}

struct box *fold_add_box(struct fold *fold, enum box_kind kind)
{
    struct box *box = g_new(struct box, 1);
    *box = (struct box){.kind = kind, .fork_box = -1, .join_box = -1, .slack = -1};
    tally_init(&box->tally);
    box->actors = id_map_new(NULL);
    g_ptr_array_add(fold->boxes, box);
    return box;
}

static void keep_if_long(struct box *box, struct member member)
{
    int64_t place = MIN(box->count, LONGEST_KEPT);
    for (; place; place--) {
        struct member above = box->members[place - 1];
        if (above.end - above.start >= member.end - member.start)
            break;
        if (place < LONGEST_KEPT)
            box->members[place] = above;
    }
    if (place < LONGEST_KEPT)
        box->members[place] = member;
}

void box_count(struct box *box, struct catalog *names, uint32_t actor, int64_t start, int64_t end)
{
    keep_if_long(box, (struct member){actor, start, end});
    id_map_put_number(box->actors, actor, true);
    if (!box->count++) {
        box->actor = actor;
        box->name = g_strdup(catalog_actor(names, actor)->name);
        box->start = start;
        box->shortest = end - start;
    } else if (actor != box->actor) {
        const char *name = catalog_actor(names, actor)->name;
        box->actor = 0;
        if (strcmp(name, box->name) != 0 && !g_str_has_suffix(box->name, "*")) {
            g_autofree char *stem = name_stem(name);
            g_free(box->name);
            box->name = g_strconcat(stem, "*", NULL);
        }
    }
    box->start = MIN(box->start, start);
    box->end = MAX(box->end, end);
    box->shortest = MIN(box->shortest, end - start);
    box->longest = MAX(box->longest, end - start);
}

static void add_stay(struct fold *fold, struct catalog *names, const struct stay *stay,
                     uint8_t place, uint8_t *box_of_step)
{
    struct box *box = fold->boxes->pdata[place];
    const struct step *first = path_step(fold->path, stay->first);
    if (!box->count) {
        box->link = stay->first ? first[-1].link : LINK_SEQUENCE;
        box->inferred_link = stay->first && first[-1].flags & STEP_INFERRED;
    }
    if (stay->ns > box->longest)
        box->via = stay->via;
    box_count(box, names, first->actor, first->start, first->start + stay->ns);
    box->critical = true;
    box->steps += stay->end - stay->first;
    for (uint32_t i = stay->first; i < stay->end; i++) {
        tally_add_step(&box->tally, path_step(fold->path, i));
        box_of_step[i] = place;
    }
}

static void box_by_groups(struct fold *fold, struct catalog *names, struct spool *stays,
                          const GArray *kinds, uint8_t *box_of_step)
{
    g_autoptr(GArray) groups = group_alike(fold->path, stays, kinds);
    g_autoptr(GHashTable) places = id_map_new(NULL);
    demote_smallest(groups);
    for (size_t i = 0; i < stays->len; i++) {
        const struct stay *stay = spool_at(stays, i);
        const struct group *group = &g_array_index(groups, struct group, stay->group);
        uint64_t key = id_pair(group->stretch, group->demoted ? UINT32_MAX : stay->group);
        if (!id_map_get(places, key)) {
            fold_add_box(fold, group->demoted     ? BOX_OTHER
                               : group->count > 1 ? BOX_REPEAT
                                                  : BOX_STEP);
            id_map_put_number(places, key, fold->boxes->len);
        }
        add_stay(fold, names, stay, id_map_number(places, key) - 1, box_of_step);
    }
}

static void box_in_order(struct fold *fold, struct catalog *names, struct spool *stays,
                         uint8_t *box_of_step)
{
    size_t per_box = stays->len <= MAX_PATH_BOXES ? 1 : (stays->len - 1) / UNFOLDED_PARTS + 1;
    for (size_t i = 0; i < stays->len; i++) {
        if (i % per_box == 0)
            fold_add_box(fold, per_box > 1 && i + 1 < stays->len ? BOX_PART : BOX_STEP);
        add_stay(fold, names, spool_at(stays, i), i / per_box, box_of_step);
    }
}

static bool has_repeats(const GArray *kinds)
{
    for (size_t i = 0; i < kinds->len; i++)
        if (g_array_index(kinds, struct group, i).count > OPEN_FAN_OUT)
            return true;
    return false;
}

static void free_box(void *data)
{
    struct box *box = data;
    tally_clear(&box->tally);
    g_hash_table_unref(box->actors);
    g_clear_pointer(&box->branches, g_ptr_array_unref);
    g_free(box->name);
    g_free(box);
}

struct fold *fold_path(struct analysis *analysis, const struct path *path, bool unfold)
{
    PHASE("folding the path");
    struct fold *fold = g_new0(struct fold, 1);
    fold->path = path;
    fold->boxes = g_ptr_array_new_with_free_func(free_box);
    g_autofree uint8_t *box_of_step = g_malloc(path->steps->len);
    g_autoptr(spool_t) stays = find_stays(path, unfold && has_one_actor(path));
    if (!unfold)
        absorb_slivers(path, stays);
    g_autoptr(GArray) kinds = classify(analysis->names, path, stays);
    if (unfold || (stays->len <= MAX_PATH_BOXES && !has_repeats(kinds)))
        box_in_order(fold, analysis->names, stays, box_of_step);
    else
        box_by_groups(fold, analysis->names, stays, kinds, box_of_step);
    fold->critical_count = fold->boxes->len;
    for (size_t i = 0; i < path->samples->len; i++) {
        struct path_sample sample = g_array_index(path->samples, struct path_sample, i);
        struct box *box = fold->boxes->pdata[box_of_step[sample.step]];
        tally_add_sample(&box->tally, analysis->names, sample.stack);
    }
    fold_sides(analysis, fold, box_of_step);

    for (size_t i = 0; i < fold->boxes->len; i++) {
        struct box *box = fold->boxes->pdata[i];
        if (box->kind == BOX_OTHER || box->kind == BOX_PART) {
            g_free(box->name);
            box->name = box->kind == BOX_OTHER
                            ? g_strdup("other")
                            : g_strdup_printf("part %zu of %zu", i + 1, fold->critical_count);
            box->via = 0;
        }
    }
    return fold;
}

void fold_free(struct fold *fold)
{
    if (!fold)
        return;
    g_ptr_array_unref(fold->boxes);
    g_array_unref(fold->branches);
    spool_free(fold->branch_steps);
    g_free(fold);
}
