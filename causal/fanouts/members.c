#include "causal/fanouts/members.h"

#include "causal/fold.h"
#include "store/id_map.h"

struct survey {
    struct analysis *analysis;
    const struct subject *subject;
    struct crew *crew;
    GHashTable *members; // set of actors
    GHashTable *sites;   // stack -> site
};

// The same for stacks that differ only by a loop that the compiler unrolled.
static uint64_t site_of(struct catalog *names, GHashTable *known, uint32_t stack)
{
    uint64_t site = id_map_number(known, stack);
    if (site)
        return site;
    g_autoptr(GPtrArray) frames = catalog_frames(names, stack);
    site = frames->len ? 0 : stack;
    for (size_t i = 0; i < frames->len; i++) {
        const struct named_frame *frame = frames->pdata[i];
        if (!frame->library)
            site = (site + id_pair(frame->line, g_str_hash(frame->function))) * 0x9e3779b97f4a7c15U;
    }
    site = site << 8 | 1 << 7; // the low bits are left for a cause
    id_map_put_number(known, stack, site);
    return site;
}

static enum gate gate_of(const struct survey *survey, const struct span *span)
{
    if (span->cause == CAUSE_TIMER && !span->resource && !(span->flags & SPAN_IDLE))
        return GATE_NONE;
    uint32_t waker = branch_under(survey->analysis->names, survey->crew->parent, span->waker.actor);
    bool by_sibling = waker != span->actor && id_map_get(survey->members, waker);
    if (span->flags & (SPAN_IDLE | SPAN_REQUEST | SPAN_UNENDED))
        return GATE_SUPPLY;
    if (span->cause == CAUSE_LOCK || span->flags & SPAN_FOR_ROOM)
        return by_sibling ? GATE_SIBLING : GATE_SUPPLY;
    if (waker == span->actor || span->waker.request.actor)
        return GATE_NONE;
    switch (span->cause) {
    case CAUSE_CONDITION:
    case CAUSE_FUTEX:
    case CAUSE_PIPE:
    case CAUSE_EVENT:
    case CAUSE_TIMER:
        return by_sibling ? GATE_SIBLING : GATE_SUPPLY;
    case CAUSE_FUTURE:
        return by_sibling                                  ? GATE_SIBLING
               : span->waker.actor == survey->crew->parent ? GATE_SUPPLY
                                                           : GATE_NONE;
    default:
        return GATE_NONE;
    }
}

static void add_pause(struct survey *survey, struct pause pause)
{
    pause.member = survey->crew->members->len;
    pause.from = MAX(pause.from, survey->subject->from);
    pause.to = MIN(pause.to, survey->subject->to);
    if (pause.from < pause.to)
        g_array_append_val(survey->crew->pauses, pause);
}

// A member that hands its work to a job of its own is not busy until that job has a thread.
static int64_t start_of_own_job(const struct survey *survey, const struct span *wait)
{
    const struct actor *job = catalog_actor(survey->analysis->names, wait->waker.actor);
    struct span first;
    bool queued = job->is_task && job->parent == wait->actor &&
                  span_before(survey->analysis->spans, job->id, job->start + 1, &first) &&
                  first.flags & SPAN_QUEUED;
    return queued ? CLAMP(first.ran, wait->start, wait->woke) : wait->start;
}

static void add_span(struct survey *survey, struct sibling *member, const struct span *span)
{
    bool unstarted = span->flags & SPAN_SPAWNED && span->flags & SPAN_QUEUED;
    member->running += span->end - span->ran;
    member->ready += unstarted ? 0 : span->ran - span->woke;
    if (unstarted)
        add_pause(survey,
                  (struct pause){.from = span->start, .to = span->ran, .gate = GATE_THREAD});
    if (span->woke == span->start || span->flags & SPAN_UNKNOWN || span->cause == CAUSE_SPAWN)
        return;
    int64_t start = start_of_own_job(survey, span);
    add_pause(survey, (struct pause){.from = span->start, .to = start, .gate = GATE_THREAD});
    uint64_t site = site_of(survey->analysis->names, survey->sites, span->stack) | span->cause;
    add_pause(survey, (struct pause){.from = start,
                                     .to = span->woke,
                                     .asked = span->due ? span->due - span->start : 0,
                                     .site = site,
                                     .waker = span->waker.actor,
                                     .resource = span->resource,
                                     .stack = span->stack,
                                     .call = span->call,
                                     .gate = gate_of(survey, span),
                                     .cause = span->cause});
}

// The moments that lead up to a first gate, or follow a last one, are no work.
static void trim_gates(const struct crew *crew, struct sibling *member)
{
    for (uint32_t i = member->first; i < member->last && crew_pause(crew, i)->gate; i++) {
        const struct pause *gate = crew_pause(crew, i);
        if (gate->from - member->begin < gate->to - gate->from)
            member->begin = gate->to;
    }
    for (uint32_t i = member->last; i > member->first && crew_pause(crew, i - 1)->gate; i--) {
        const struct pause *gate = crew_pause(crew, i - 1);
        if (member->end - gate->to < (gate->to - gate->from) / 4 && gate->from > member->begin)
            member->end = gate->from;
    }
}

static bool add_member(struct survey *survey, const struct child *child, int64_t *budget)
{
    struct sibling member = {.life = *child,
                             .begin = MAX(child->born, survey->subject->from),
                             .end = MIN(child->ended, survey->subject->to),
                             .first = survey->crew->pauses->len};
    g_autoptr(GArray) spans =
        spans_within(survey->analysis, child->actor, member.begin, member.end, budget);
    if (!spans)
        return false;
    for (size_t i = 0; i < spans->len; i++)
        add_span(survey, &member, &g_array_index(spans, struct span, i));
    member.last = survey->crew->pauses->len;
    trim_gates(survey->crew, &member);
    g_array_append_val(survey->crew->members, member);
    return true;
}

static void find_call_site(struct crew *crew)
{
    g_autoptr(GHashTable) time_at = id_map_new(NULL);
    for (size_t i = 0; i < crew->pauses->len; i++) {
        const struct pause *pause = crew_pause(crew, i);
        if (!pause->gate)
            id_map_add(time_at, pause->site, pause->to - pause->from);
    }
    g_autoptr(GHashTable) callers = id_map_new(NULL);
    g_autoptr(GHashTable) last_caller = id_map_new(NULL);
    uint64_t most = 0;
    for (size_t i = 0; i < crew->pauses->len; i++) {
        const struct pause *pause = crew_pause(crew, i);
        if (pause->gate || id_map_number(last_caller, pause->site) == pause->member + 1)
            continue;
        id_map_put_number(last_caller, pause->site, pause->member + 1);
        id_map_add(callers, pause->site, 1);
        uint64_t count = id_map_number(callers, pause->site);
        if (count * 2 > crew->members->len && id_map_number(time_at, pause->site) > most) {
            most = id_map_number(time_at, pause->site);
            crew->call_site = pause->site;
        }
    }
    for (size_t i = 0; i < crew->pauses->len; i++)
        crew->calls += is_main_call(crew, crew_pause(crew, i));
}

// One member that feeds the others, and never waits where they do, is not taking turns with them.
static void find_feeders(struct crew *crew)
{
    g_autoptr(GHashTable) waiters = id_map_new(NULL); // set of (site, actor)
    g_autoptr(GHashTable) woken = id_map_new(NULL);   // (site, waker) -> how often
    for (size_t i = 0; i < crew->pauses->len; i++) {
        const struct pause *pause = crew_pause(crew, i);
        if (pause->gate != GATE_SIBLING)
            continue;
        id_map_put_number(waiters,
                          id_pair(pause->site >> 32, crew_member(crew, pause->member)->life.actor),
                          true);
        id_map_add(woken, id_pair(pause->site >> 32, pause->waker), 1);
    }
    for (size_t i = 0; i < crew->pauses->len; i++) {
        struct pause *pause = crew_pause(crew, i);
        uint64_t waker = id_pair(pause->site >> 32, pause->waker);
        if (pause->gate == GATE_SIBLING && pause->cause != CAUSE_LOCK &&
            id_map_number(woken, waker) > 1 && !id_map_get(waiters, waker))
            pause->gate = GATE_SUPPLY;
    }
}

static void free_crew(void *data)
{
    struct crew *crew = data;
    g_array_unref(crew->members);
    g_array_unref(crew->pauses);
    g_free(crew);
}

static void add_crew(GPtrArray *crews, struct survey survey, uint32_t parent,
                     struct child *const *children, size_t count, int64_t *budget)
{
    struct crew crew = {.parent = parent,
                        .members = g_array_new(false, false, sizeof(struct sibling)),
                        .pauses = g_array_new(false, false, sizeof(struct pause))};
    g_autoptr(GHashTable) members = id_map_new(NULL);
    survey.crew = g_memdup2(&crew, sizeof(crew));
    survey.members = members;
    for (size_t i = 0; i < count; i++)
        id_map_put_number(members, children[i]->actor, true);
    for (size_t i = 0; i < count; i++) {
        if (!add_member(&survey, children[i], budget)) {
            free_crew(survey.crew);
            return;
        }
    }
    find_feeders(survey.crew);
    find_call_site(survey.crew);
    g_ptr_array_add(crews, survey.crew);
}

static uint64_t stem_of(struct catalog *names, const struct child *child)
{
    g_autofree char *stem = name_stem(catalog_actor(names, child->actor)->name);
    return id_pair(1, g_str_hash(stem));
}

// Where most have one name, a ticker or a server that merely runs beside them is not one of them.
static void drop_strangers(struct catalog *names, GPtrArray *children)
{
    g_autoptr(GHashTable) count_of = id_map_new(NULL);
    for (size_t i = 0; i < children->len; i++)
        id_map_add(count_of, stem_of(names, children->pdata[i]), 1);
    uint64_t common = id_map_largest(count_of);
    if (id_map_number(count_of, common) < MAX(3, children->len / 2))
        return;
    int64_t first_birth = INT64_MAX;
    size_t kept = 0;
    for (size_t i = 0; i < children->len; i++) {
        const struct child *child = children->pdata[i];
        bool is_common = stem_of(names, child) == common;
        first_birth = is_common ? MIN(first_birth, child->born) : first_birth;
        if (is_common ||
            (child->born > first_birth && child->on_path > (child->ended - child->born) / 2))
            children->pdata[kept++] = children->pdata[i];
    }
    g_ptr_array_set_size(children, (int)kept);
}

// Threads and processes are alike if they were spawned in one place. A task's name says more.
static GPtrArray *sort_into_kinds(struct survey *survey, const struct family *family)
{
    GPtrArray *kinds = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_site = id_map_new(NULL);
    struct analysis *analysis = survey->analysis;
    for (size_t i = 0; i < family->children->len; i++) {
        struct child *child = &g_array_index(family->children, struct child, i);
        struct span first;
        uint64_t site = 0;
        if (!catalog_actor(analysis->names, child->actor)->is_task &&
            span_before(analysis->spans, child->actor, child->born + 1, &first))
            site = site_of(analysis->names, survey->sites, first.waker.stack);
        if (!id_map_get(by_site, site)) {
            g_ptr_array_add(kinds, g_ptr_array_new());
            id_map_put(by_site, site, kinds->pdata[kinds->len - 1]);
        }
        g_ptr_array_add(id_map_get(by_site, site), child);
    }
    return kinds;
}

// A thread that has woken its joiner can be kept from its last switch for a long while.
static bool is_joined(struct analysis *analysis, uint32_t parent, const struct child *child,
                      int64_t by)
{
    enum { MOST_SPANS = 8 };
    struct span span = {.start = by};
    for (int i = 0; i < MOST_SPANS && span.start > child->born &&
                    span_before(analysis->spans, parent, span.start, &span);
         i++)
        if (span.cause == CAUSE_JOIN && span.waker.actor == child->actor)
            return true;
    return false;
}

// How many children come before the first that was born after all the earlier ones had ended.
static size_t count_overlapping(struct analysis *analysis, uint32_t parent,
                                struct child *const *children, size_t count)
{
    const struct child *last = children[0];
    int64_t others_end = 0;
    for (size_t i = 1; i < count; i++) {
        const struct child *next = children[i];
        if (next->born >= others_end &&
            (next->born >= last->ended || is_joined(analysis, parent, last, next->born)))
            return i;
        others_end = MAX(others_end, MIN(next->ended, last->ended));
        last = next->ended > last->ended ? next : last;
    }
    return count;
}

GPtrArray *crews_of(struct analysis *analysis, const struct subject *subject,
                    const struct family *family, int64_t least_ns, int64_t *budget)
{
    GPtrArray *crews = g_ptr_array_new_with_free_func(free_crew);
    if (family->children->len > *budget / 2)
        return crews;
    g_autoptr(GHashTable) sites = id_map_new(NULL);
    struct survey survey = {.analysis = analysis, .subject = subject, .sites = sites};
    g_autoptr(GPtrArray) kinds = sort_into_kinds(&survey, family);
    for (size_t i = 0; i < kinds->len; i++) {
        GPtrArray *kind = kinds->pdata[i];
        drop_strangers(analysis->names, kind);
        struct child *const *children = (struct child *const *)kind->pdata;
        for (size_t first = 0, end = 0; first < kind->len; first = end) {
            end += count_overlapping(analysis, family->parent, children + first, kind->len - first);
            int64_t on_path = 0;
            for (size_t j = first; j < end; j++)
                on_path += children[j]->on_path;
            if (end - first > 1 && on_path >= least_ns)
                add_crew(crews, survey, family->parent, children + first, end - first, budget);
        }
    }
    return crews;
}
