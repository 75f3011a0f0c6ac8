// The boxes beside the path. Branches are alike if they have the same name and peer, and join the
// path at the same box.
#include "causal/fold.h"

enum { SLIGHT_PERCENT = 1 };

struct family {
    GPtrArray *branches;
    int64_t least_slack; // INT64_MAX if nothing waited for any
    int64_t first_end;
    bool slight; // each of them is a small part of the subject's time
};

static void free_family(void *data)
{
    struct family *family = data;
    g_ptr_array_unref(family->branches);
    g_free(family);
}

static int box_at(const uint8_t *box_of_step, int64_t step)
{
    return step < 0 ? -1 : box_of_step[step];
}

static int by_rising_slack(const void *left, const void *right)
{
    const struct family *a = *(struct family **)left, *b = *(struct family **)right;
    return COMPARE(a->slight, b->slight) ?: COMPARE(a->least_slack, b->least_slack) ?: COMPARE(a->first_end, b->first_end);
}

static GPtrArray *find_families(struct catalog *names, GArray *branches, int64_t slight_ns,
                                const uint8_t *box_of_step)
{
    GPtrArray *families = g_ptr_array_new_with_free_func(free_family);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < branches->len; i++) {
        struct branch *branch = &g_array_index(branches, struct branch, i);
        g_autofree char *stem = name_stem(catalog_actor(names, branch->actor)->name);
        char *key = g_strdup_printf("%d\n%s\n%s", box_at(box_of_step, branch->join_step), stem,
                                    catalog_resource(names, branch->peer)->peer ?: "");
        struct family *family = g_hash_table_lookup(by_key, key);
        if (!family) {
            family = g_new(struct family, 1);
            *family = (struct family){g_ptr_array_new(), INT64_MAX, branch->end, true};
            g_ptr_array_add(families, family);
        }
        g_hash_table_replace(by_key, key, family);
        g_ptr_array_add(family->branches, branch);
        family->slight &= branch->end - branch->start < slight_ns;
        if (branch->slack >= 0)
            family->least_slack = MIN(family->least_slack, branch->slack);
    }
    g_ptr_array_sort(families, by_rising_slack);
    return families;
}

static void add_branch(const struct fold *fold, struct box *box, struct catalog *names,
                       struct branch *branch, const uint8_t *box_of_step)
{
    int fork = box_at(box_of_step, branch->fork_step),
        join = box_at(box_of_step, branch->join_step);
    if (!box->count) {
        box->branches = g_ptr_array_new();
        box->link = branch->link;
    }
    box_count(box, names, branch->actor, branch->start, branch->end);
    g_ptr_array_add(box->branches, branch);
    for (size_t i = 0; i < branch->step_count; i++)
        tally_add_step(&box->tally, branch_step(fold, branch, i));
    box->inferred_link |= branch->inferred;
    if (branch->slack >= 0 && (box->slack < 0 || branch->slack < box->slack))
        box->slack = branch->slack;
    if (fork >= 0 && (box->fork_box < 0 || fork < box->fork_box))
        box->fork_box = fork;
    box->join_box = MAX(box->join_box, join);
}

void fold_sides(struct analysis *analysis, struct fold *fold, const uint8_t *box_of_step)
{
    int64_t duration = fold->path->subject.to - fold->path->subject.from;
    fold->branch_steps = spool_new(sizeof(struct step));
    fold->branches = branches_find(analysis, fold->path, fold->branch_steps);
    g_autoptr(GPtrArray) families = find_families(analysis->names, fold->branches,
                                                  duration / 100 * SLIGHT_PERCENT, box_of_step);
    size_t room = MAX_BOXES - fold->boxes->len;
    size_t shown = families->len;
    while (fold->branches->len > OPEN_FAN_OUT && shown &&
           ((struct family *)families->pdata[shown - 1])->slight)
        shown--;
    room -= shown < families->len || shown > room; // the rest share one box
    shown = MIN(shown, room);
    size_t spare = room - shown;
    struct box *box = NULL;
    for (size_t i = 0; i < families->len; i++) {
        const GPtrArray *branches = ((struct family *)families->pdata[i])->branches;
        bool open = i < shown && branches->len <= OPEN_FAN_OUT && branches->len - 1 <= spare;
        spare -= open ? branches->len - 1 : 0;
        if (!open && i <= shown)
            box = fold_add_box(fold, i < shown ? BOX_GROUP : BOX_OTHER);
        for (size_t j = 0; j < branches->len; j++) {
            if (open)
                box = fold_add_box(fold, BOX_BRANCH);
            add_branch(fold, box, analysis->names, branches->pdata[j], box_of_step);
        }
    }
    for (size_t i = fold->critical_count; i < fold->boxes->len; i++) {
        box = fold->boxes->pdata[i];
        if (box->join_box >= 0 && box->fork_box >= box->join_box)
            box->fork_box = -1;
    }
}
