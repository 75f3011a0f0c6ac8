// Combines locks into classes. A lock with a name of its own is in the class of that name. The
// others are in one class if the same code takes them.
#include <string.h>

#include "causal/locks/census.h"
#include "store/id_map.h"

static bool matches(GRegex **compiled, const char *pattern, const char *text)
{
    if (g_once_init_enter(compiled))
        g_once_init_leave(compiled, g_regex_new(pattern, 0, 0, NULL));
    return g_regex_match(*compiled, text, 0, NULL);
}

static bool is_kernel_locking(const char *function)
{
    static GRegex *compiled;
    return matches(&compiled,
                   "^_*(raw_|(native_|pv_|resilient_)?queued_|rwsem_|down(_|$)|osq_|"
                   "percpu_(down|rwsem)|rwbase_|(rt_|ww_)?mutex_|rt_(spin|read|write)_|pfx_)",
                   function);
}

// It takes a lock for its caller: it has "lock" or the like as a word, and never lets one go.
static bool is_wrapper(const struct lock_census *census, const char *function)
{
    static GRegex *compiled;
    return matches(&compiled,
                   "(^|[^A-Za-z])((rd|wr|rw|try|spin)?lock|mutex|acquire)([^a-z]|$)|"
                   "(Lock(er)?|Mutex|Acquire)([^a-z]|$)",
                   function) &&
           !g_hash_table_contains(census->releasers, function);
}

static bool wraps_condition_wait(const char *function)
{
    static GRegex *compiled;
    return matches(&compiled, "(?i)cond(ition)?_?(var(iable)?)?[_:]*(timed)?_?wait", function);
}

static bool is_in_kernel(const struct named_frame *frame)
{
    return g_strcmp0(frame->module, "[kernel]") == 0;
}

// Stripped, the inner parts of a library's locking function have no names to know them by.
static bool is_inside_locking(const struct lock_census *census, const GPtrArray *frames, size_t i)
{
    for (size_t outer = i; outer < frames->len; outer++) {
        const struct named_frame *frame = frames->pdata[outer];
        if (frame->named)
            return outer > i && frame->library && is_wrapper(census, frame->function);
    }
    return false;
}

static const struct named_frame *taker_of(const struct lock_census *census, uint32_t stack)
{
    g_autoptr(GPtrArray) frames = catalog_frames(census->analysis->names, stack);
    size_t first = 0;
    // On top, these are a sleep for the lock. Further down, the scheduler itself is the caller.
    while (first < frames->len && is_in_kernel(frames->pdata[first]) &&
           g_str_has_prefix(((struct named_frame *)frames->pdata[first])->function, "schedule"))
        first++;
    for (size_t i = first; i < frames->len; i++) {
        const struct named_frame *frame = frames->pdata[i];
        if (is_in_kernel(frame) ? frame->named && !is_kernel_locking(frame->function)
                                : !frame->library && !is_wrapper(census, frame->function) &&
                                      !wraps_condition_wait(frame->function) &&
                                      !is_inside_locking(census, frames, i))
            return frame;
    }
    return NULL;
}

const char *lock_site(struct lock_census *census, uint32_t stack)
{
    char *label = id_map_get(census->sites, stack);
    if (label || !stack)
        return label;
    const struct named_frame *frame =
        taker_of(census, stack) ?: catalog_site(census->analysis->names, stack);
    label = frame ? frame_label(frame) : NULL;
    id_map_put(census->sites, stack, label);
    return label;
}

static void find_releasers(struct lock_census *census)
{
    g_autoptr(GHashTable) seen = id_map_new(NULL);
    for (size_t i = 0; i < census->waits->len; i++) {
        uint32_t stack = g_array_index(census->waits, struct lock_wait, i).holder_stack;
        if (!g_hash_table_add(seen, GSIZE_TO_POINTER(stack)))
            continue;
        g_autoptr(GPtrArray) frames = catalog_frames(census->analysis->names, stack);
        for (size_t depth = 0; depth < frames->len; depth++)
            g_hash_table_add(census->releasers,
                             ((struct named_frame *)frames->pdata[depth])->function);
    }
}

// Where a lock's name stops saying anything but which instance it is; NULL if it never does.
static const char *instance_part(const struct lock_instance *instance)
{
    if (instance->given_class)
        return NULL;
    if (!instance->resource)
        return instance->name;
    return strstr(instance->name, "+0x") ?: strstr(instance->name, "0x") ?: strstr(instance->name, " #");
}

// A set of the disjoint-set forest.
struct kin {
    struct kin *parent; // NULL at a root
    const struct lock_instance *instance;
    const char *site; // the first by name, which unlike the busiest is the same in every run
    size_t size;
    bool was_awaited;
    struct lock_class *class;
};

static struct kin *root_of(struct kin *kin)
{
    while (kin->parent)
        kin = kin->parent;
    return kin;
}

static const char *first_by_name(const char *a, const char *b)
{
    return !a || (b && strcmp(b, a) < 0) ? b : a;
}

static void unite(struct kin *a, struct kin *b)
{
    a = root_of(a);
    b = root_of(b);
    if (a == b)
        return;
    struct kin *larger = a->size >= b->size ? a : b, *smaller = larger == a ? b : a;
    smaller->parent = larger;
    larger->size += smaller->size;
    larger->site = first_by_name(a->site, b->site);
}

struct classing {
    struct lock_census *census;
    GHashTable *kin;     // resource -> struct kin
    GHashTable *by_site; // what a lock is and where it is taken -> the first such struct kin
    GHashTable *seen;    // set of (resource, stack)
    GHashTable *by_name; // type and name -> struct lock_class
};

// The first lock like this one that is taken at `site`; itself, if there was none.
static struct kin *first_taken_at(struct classing *classing, struct kin *kin, const char *site)
{
    const struct lock_instance *instance = kin->instance;
    g_autofree char *key =
        g_strdup_printf("%s\n%.*s\n%s", instance->type,
                        (int)(instance_part(instance) - instance->name), instance->name, site);
    struct kin *first = g_hash_table_lookup(classing->by_site, key);
    if (!first)
        g_hash_table_insert(classing->by_site, g_steal_pointer(&key), kin);
    return first ?: kin;
}

static void note_wait(struct classing *classing, const struct lock_wait *wait)
{
    uint32_t resource = wait->instance->resource;
    struct kin *kin = id_map_get(classing->kin, resource);
    if (!kin || !g_hash_table_add(classing->seen, GSIZE_TO_POINTER(id_pair(resource, wait->stack))))
        return;
    const char *site = lock_site(classing->census, wait->stack);
    if (!site)
        return;
    kin->was_awaited = true;
    root_of(kin)->site = first_by_name(root_of(kin)->site, site);
    unite(first_taken_at(classing, kin, site), kin);
}

// A lock that was only counted joins others first taken in the same place. That place is a single
// frame, which may be a wrapper's, so it never joins two classes.
static void note_counts(struct classing *classing, bool awaited)
{
    struct lock_census *census = classing->census;
    for (size_t i = 0; i < census->instances->len; i++) {
        const struct lock_instance *instance = census->instances->pdata[i];
        struct kin *kin = id_map_get(classing->kin, instance->resource);
        const char *site = lock_site(census, instance->counted_stack);
        if (!kin || !site || kin->was_awaited != awaited ||
            (awaited && !taker_of(census, instance->counted_stack)))
            continue;
        struct kin *first = first_taken_at(classing, kin, site);
        if (!awaited) {
            kin->site = root_of(first)->site ?: site;
            unite(first, kin);
        }
    }
}

static char *class_name(const struct kin *kin, bool with_site)
{
    const struct lock_instance *instance = kin->instance;
    const char *rest = instance_part(instance);
    g_autofree char *stem = g_strstrip(g_strndup(instance->name, rest - instance->name));
    if (*rest == '+' && kin->size == 1)
        return g_strdup(instance->name);
    if (*rest == '+' && !with_site)
        return g_strconcat(stem, "[]", NULL);
    if (!kin->site)
        return g_strdup(instance->name);
    const char *type = g_str_equal(instance->type, "async") ? "async lock" : instance->type;
    return g_strdup_printf("%s%s in %s", *stem ? stem : type, *rest == '+' ? "[]" : "", kin->site);
}

// With `must_be_new`, NULL if there is such a class already.
static struct lock_class *class_named(struct classing *classing, char *name, const char *type,
                                      bool must_be_new)
{
    g_autofree char *own_name = name;
    g_autofree char *key = g_strconcat(type, "\n", name, NULL);
    struct lock_class *class = g_hash_table_lookup(classing->by_name, key);
    if (class)
        return must_be_new ? NULL : class;
    class = g_new(struct lock_class, 1);
    *class = (struct lock_class){g_steal_pointer(&own_name), type};
    g_ptr_array_add(classing->census->classes, class);
    g_hash_table_insert(classing->by_name, g_steal_pointer(&key), class);
    return class;
}

static struct lock_class *class_of(struct classing *classing, const struct lock_instance *instance)
{
    struct kin *kin = id_map_get(classing->kin, instance->resource);
    if (!kin)
        return class_named(classing, g_strdup(instance->given_class ?: instance->name),
                           instance->type, false);
    kin = root_of(kin);
    if (!kin->class)
        kin->class = class_named(classing, class_name(kin, false), instance->type, true)
                         ?: class_named(classing, class_name(kin, true), instance->type, false);
    return kin->class;
}

void assign_lock_classes(struct lock_census *census)
{
    g_autoptr(GHashTable) kin = id_map_new(g_free);
    g_autoptr(GHashTable) seen = id_map_new(NULL);
    g_autoptr(GHashTable) by_site = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct classing classing = {census, kin, by_site, seen, by_name};
    struct lock_instance **instances = (struct lock_instance **)census->instances->pdata;
    find_releasers(census);
    for (size_t i = 0; i < census->instances->len; i++)
        if (instance_part(instances[i]))
            id_map_put(
                kin, instances[i]->resource,
                g_memdup2(&(struct kin){.instance = instances[i], .size = 1}, sizeof(struct kin)));
    for (size_t i = 0; i < census->waits->len; i++)
        note_wait(&classing, &g_array_index(census->waits, struct lock_wait, i));
    note_counts(&classing, true);
    note_counts(&classing, false);
    for (size_t i = 0; i < census->instances->len; i++)
        instances[i]->class = class_of(&classing, instances[i]);
}
