#include "causal/sentences.h"

#include <string.h>

#include "causal/units.h"

enum { MAX_DEEDS = 3, LONGEST_FUNCTION = 90, LONGEST_COMMAND = 40, FEW_SAMPLES = 3 };

void append_shortened(GString *text, const char *whole, long max_characters)
{
    if (g_utf8_strlen(whole, -1) <= max_characters) {
        g_string_append(text, whole);
        return;
    }
    g_string_append_len(text, whole, g_utf8_offset_to_pointer(whole, max_characters - 1) - whole);
    g_string_append(text, "…");
}

static const char *last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

char *command_gist(const char *command)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        words = g_strsplit(command, " ", 0); // cut short inside quotes
    g_autoptr(GString) files = g_string_new(NULL);
    g_autoptr(GString) operands = g_string_new(NULL);
    for (size_t i = 1; words[0] && words[i]; i++) {
        bool is_script = strpbrk(words[i], " \n");
        const char *word = is_script ? words[i] : last_component(words[i]);
        const char *dot = strrchr(word, '.');
        if (!words[i][0] || words[i][0] == '-')
            continue;
        g_string_append_printf(operands, "%s%s", operands->len ? " " : "", word);
        if (!is_script && dot && dot != word && g_ascii_isalpha(dot[1]) &&
            !g_str_has_prefix(words[i], "/tmp/cc") && !strstr(files->str, word))
            g_string_append_printf(files, "%s%s", files->len ? " " : "", word);
    }
    if (!operands->len)
        return NULL;
    GString *gist = g_string_new(NULL);
    append_shortened(gist, (files->len ? files : operands)->str, LONGEST_COMMAND);
    return g_string_free(gist, false);
}

static void append_name(GString *text, struct catalog *names, uint32_t id)
{
    const struct actor *actor = catalog_actor(names, id);
    g_string_append(text, actor->role == ROLE_RECORDER ? "the recorder" : actor->name);
    // An unnamed thread or a forked child has its parent's name.
    if (actor->role == ROLE_TRACED && actor->tid && !actor->command &&
        (actor->parent ? strcmp(actor->name, catalog_actor(names, actor->parent)->name) == 0
                       : actor->tid != actor->pid))
        g_string_append_printf(text, "/%u", actor->tid);
}

void append_actor(GString *text, struct catalog *names, uint32_t id)
{
    const struct actor *actor = catalog_actor(names, id);
    append_name(text, names, id);
    g_autofree char *gist = actor->command ? command_gist(actor->command) : NULL;
    if (gist)
        g_string_append_printf(text, " [%s]", gist);
}

static void append_frame(GString *text, const struct named_frame *frame)
{
    append_shortened(text, frame->function, LONGEST_FUNCTION);
    if (frame->file && frame->line)
        g_string_append_printf(text, " (%s:%d)", last_component(frame->file), frame->line);
}

// With no source line, a function that everything waits in says little without its callers.
static void append_callers(GString *text, struct catalog *names, uint32_t stack,
                           const struct named_frame *site)
{
    enum { MOST_CALLERS = 2 };
    g_autoptr(GPtrArray) frames = catalog_frames(names, stack);
    guint at = 0, shown = 0;
    g_ptr_array_find(frames, site, &at);
    for (at++; at < frames->len && shown < MOST_CALLERS; at++) {
        const struct named_frame *caller = frames->pdata[at];
        if (!caller->named || caller->library)
            break;
        g_string_append(text, shown++ ? ", from " : " (from ");
        append_shortened(text, caller->function, LONGEST_COMMAND);
    }
    g_string_append(text, shown ? ")" : "");
}

void append_site(GString *text, struct catalog *names, uint32_t stack)
{
    const struct named_frame *site = catalog_site(names, stack);
    // A stripped program still names the functions that it exports.
    const struct named_frame *named =
        site && !site->named ? catalog_named_site(names, stack) : site;
    if (!named)
        return;
    g_string_append(text, named == site ? " in " : " under ");
    append_frame(text, named);
    if (named == site && !site->line)
        append_callers(text, names, stack, site);
}

static void append_running(GString *text, struct catalog *names, const struct tally *tally)
{
    g_autoptr(GPtrArray) functions = tally_functions(tally);
    for (size_t i = 0; i < MIN(functions->len, 2); i++) {
        const struct function_share *share = functions->pdata[i];
        if (i && share->samples < MAX(tally->samples / 5, 2))
            break;
        const struct named_frame *site = catalog_site(names, share->stack);
        const struct named_frame *named =
            site->named ? site : catalog_named_site(names, share->stack);
        g_string_append(text, i                                     ? " and"
                              : share->samples * 2 < tally->samples ? ", most often"
                                                                    : "");
        g_string_append(text, named && named != site ? " under " : i ? " " : " in ");
        if (named)
            append_frame(text, named);
        else
            g_string_append_printf(text, "unnamed code of %s",
                                   strcmp(share->name, "[anonymous]") ? last_component(share->name)
                                                                      : "a JIT");
        if (tally->samples < FEW_SAMPLES || share->samples < tally->samples - tally->samples / 5)
            g_string_append_printf(text, " (%" G_GINT64_FORMAT " of %" G_GINT64_FORMAT " samples)",
                                   share->samples, tally->samples);
    }
}

static void append_rivals(GString *text, struct catalog *names, const uint32_t *rivals,
                          size_t count)
{
    const char *named[MAX_BEHIND + 1] = {0};
    for (size_t i = 0, shown = 0; i < count && rivals[i] && shown < MAX_BEHIND; i++) {
        const struct actor *rival = catalog_actor(names, rivals[i]);
        const char *name = rival->role == ROLE_RECORDER ? "the recorder" : rival->name;
        if (g_strv_contains(named, name))
            continue;
        g_string_append_printf(text, "%s%s", shown ? ", " : " behind ", name);
        named[shown++] = name;
    }
}

void append_behind(GString *text, struct catalog *names, const struct step *step)
{
    append_rivals(text, names, step->behind, MAX_BEHIND);
}

// What a wait is for. The second phrase is followed by the resource's name.
static const char *const wait_phrases[CAUSE_COUNT][2] = {
    [CAUSE_NONE] = {"", "on "},
    [CAUSE_TIMER] = {"on a timer", "for a timeout on "},
    [CAUSE_LOCK] = {"for a lock", "for the lock "},
    [CAUSE_CONDITION] = {"on a condition", "on the condition "},
    [CAUSE_JOIN] = {"for a child to end", "for the end of "},
    [CAUSE_PIPE] = {"for a pipe", "for data from "},
    [CAUSE_SOCKET] = {"for a socket", "for "},
    [CAUSE_DISK] = {"for the disk", "for the disk, on "},
    [CAUSE_SIGNAL] = {"for a signal", "for "},
    [CAUSE_THROTTLED] = {"for its CPU quota", "for "},
    [CAUSE_CPU] = {"for a CPU", "for "},
    [CAUSE_QUEUE] = {"in a queue", "in the queue of "},
    [CAUSE_FUTEX] = {"on a futex", "on the futex "},
    [CAUSE_POLL] = {"for any of several descriptors", "for "},
    [CAUSE_IO_URING] = {"for io_uring", "for io_uring, on "},
    [CAUSE_PAGE_FAULT] = {"for a page of memory", "for a page of "},
    [CAUSE_EVENT] = {"for an event", "for "},
    [CAUSE_DEVICE] = {"for a device", "for "},
    [CAUSE_SPAWN] = {"for a child to start", "for the start of "},
    [CAUSE_KERNEL] = {"in the kernel", "in the kernel, on "},
    [CAUSE_FUTURE] = {"for a result", "for "},
    [CAUSE_GC] = {"for the garbage collector", "for the garbage collector: "},
    [CAUSE_UNKNOWN] = {"for something unknown", "for "},
};

static void append_awaited(GString *text, struct catalog *names, enum cause cause,
                           uint32_t resource, bool for_room)
{
    const char *name = catalog_resource(names, resource)->name;
    const char *peer = catalog_resource(names, resource)->peer;
    if (for_room && cause != CAUSE_TIMER)
        g_string_append_printf(text, "for room in %s", name ?: "a full buffer");
    else if (cause == CAUSE_SOCKET && peer)
        g_string_append_printf(text, "on a socket, for %s", peer);
    else if (cause == CAUSE_TIMER && name && g_str_has_prefix(name, "timerfd"))
        g_string_append(text, "on a timerfd");
    else if (cause == CAUSE_TIMER && name && g_str_has_prefix(name, "SIG"))
        g_string_append_printf(text, "for a timer's %s", name);
    else
        g_string_append_printf(text, "%s%s", wait_phrases[cause][name != NULL], name ?: "");
}

static void append_client(GString *text, struct catalog *names, uint32_t channel)
{
    const struct resource *resource = catalog_resource(names, channel);
    // The peer of a Unix socket has no address of its own.
    if (resource->peer_pid)
        g_string_append_printf(text, "for a client (pid %u) to send", resource->peer_pid);
    else if (resource->peer)
        g_string_append_printf(text, "for a client (%s) to send", resource->peer);
    else
        g_string_append(text, "for a client to send");
}

// Only another actor ends such a wait, so the cause of this time is missing from the path.
static bool has_unseen_waker(struct catalog *names, const struct step *step)
{
    return !step->waker && !(step->flags & STEP_TRANSIT) && step->cause == CAUSE_CONDITION &&
           catalog_actor(names, step->actor)->is_task;
}

static void append_deed(GString *text, struct catalog *names, const struct tally *tally,
                        const struct activity *activity, bool with_time)
{
    const struct step *step = &activity->longest;
    g_autofree char *time =
        with_time ? g_strconcat(" ", DURATION(activity->ns), NULL) : g_strdup("");
    if (step->state == STATE_RUNNING) {
        g_string_append_printf(text, "ran%s", time);
        append_running(text, names, tally);
    } else if (step->cause == CAUSE_THROTTLED) {
        g_string_append_printf(text, "was throttled%s by its CPU quota", time);
    } else if (step->state == STATE_READY) {
        g_string_append_printf(text, "waited%s for a %s", time,
                               step->cause == CAUSE_CPU ? "CPU" : "worker");
        g_autoptr(GArray) rivals = tally_rivals(tally);
        append_rivals(text, names, (uint32_t *)rivals->data, rivals->len);
    } else if (step->state == STATE_UNKNOWN) {
        g_string_append_printf(text, "spent%s in an unknown state",
                               with_time ? time : " this time");
    } else {
        const char *call = catalog_call(names, step->call);
        bool on_timer = step->cause == CAUSE_TIMER && !step->resource;
        bool sleeps = on_timer && (!call || strstr(call, "sleep"));
        g_string_append_printf(text, "%s%s ", sleeps ? "slept" : "waited", time);
        if (step->flags & STEP_TRANSIT)
            g_string_append_printf(text, "for a message in transit on %s",
                                   catalog_resource(names, step->resource)->name ?: "its way");
        else if (step->flags & STEP_FOR_CLIENT && step->cause == CAUSE_SOCKET)
            append_client(text, names, step->resource);
        else if (on_timer && !sleeps)
            g_string_append_printf(text, "for %s to time out", call);
        else
            append_awaited(text, names, step->cause, step->resource, step->flags & STEP_FOR_ROOM);
        if (activity->several_resources)
            g_string_append(text, " and others");
        append_site(text, names, step->stack);
        if (activity->count > 1)
            g_string_append_printf(text, " (%" G_GINT64_FORMAT " times)", activity->count);
        if (step->flags & STEP_UNENDED)
            g_string_append(text, ", with no end seen");
        else if (step->flags & STEP_INTERRUPTED)
            g_string_append(text, ", until a signal came");
        else if (step->waker && catalog_actor(names, step->waker)->role == ROLE_OUTSIDER)
            g_string_append_printf(text, ", until %s woke it from outside the capture",
                                   catalog_actor(names, step->waker)->name);
        else if (has_unseen_waker(names, step))
            g_string_append(text, ", until something that was not seen woke it");
    }
}

void append_deeds(GString *text, struct catalog *names, const struct tally *tally)
{
    g_autoptr(GPtrArray) activities = tally_activities(tally);
    size_t count = MIN(activities->len, 1);
    while (count < MIN(activities->len, MAX_DEEDS) &&
           ((struct activity *)activities->pdata[count])->ns >= tally->ns / 10)
        count++;
    int64_t rest = tally->ns;
    for (size_t i = 0; i < count; i++)
        rest -= ((struct activity *)activities->pdata[i])->ns;
    bool has_rest = rest > tally->ns / 5;
    for (size_t i = 0; i < count; i++) {
        const struct activity *activity = activities->pdata[i];
        g_string_append(text, !i ? "" : i + 1 < count + has_rest ? ", " : ", and ");
        append_deed(text, names, tally, activity, activity->ns < tally->ns - tally->ns / 10);
    }
    if (has_rest)
        g_string_append_printf(text, ", and spent %s on other things", DURATION(rest));
}

static void append_via(GString *text, struct catalog *names, const struct via *via)
{
    if (via->request) {
        g_string_append_printf(text, "it served request %u", via->request);
        return;
    }
    if (!via->actor || via->was_read) {
        g_string_append(text, via->was_read ? "the request waited its turn"
                                            : "the request waited to be read");
        return;
    }
    append_name(text, names, via->actor);
    const char *resource = catalog_resource(names, via->resource)->name;
    if (via->for_reply) {
        const char *peer = catalog_resource(names, via->resource)->peer;
        g_string_append_printf(text, " waited for the reply%s%s", peer ? " from " : "", peer ?: "");
    } else if (via->by_rival) {
        g_string_append(text, " was blocked");
    } else if (via->cause == CAUSE_QUEUE && resource) {
        g_string_append(text, via->unread_reply ? " had a reply waiting to be read"
                                                : "'s request waited to be read");
    } else if (via->cause == CAUSE_QUEUE) {
        g_string_append(text, " was ready and waited for its turn");
    } else {
        g_string_append(text, " waited ");
        append_awaited(text, names, via->cause, via->resource, via->for_room);
    }
    append_site(text, names, via->stack);
}

static void append_side(GString *text, struct catalog *names, const struct box *box)
{
    const struct branch *branch = box->branches->pdata[0];
    const char *peer = box->kind == BOX_OTHER ? NULL : catalog_resource(names, branch->peer)->peer;
    if (peer)
        g_string_append_printf(text, " (%s)", peer);
    const char *verb = box->slack >= 0 || box->kind == BOX_OTHER ? "took" : "lived";
    if (box->count == 1 && branch->own_wait.actor) {
        const struct named_frame *site = catalog_named_site(names, branch->own_wait.stack);
        g_autofree char *label = site ? frame_label(site) : NULL;
        g_string_append_printf(text, " also waited %s for %s%s%s", DURATION(box->longest),
                               branch->own_wait.cause == CAUSE_TIMER ? "a timer" : "a reply",
                               label ? " in " : "", label ?: "");
    } else if (box->count == 1)
        g_string_append_printf(text, " %s %s", verb, DURATION(box->longest));
    else
        g_string_append_printf(text, " %s %s to %s each", verb, DURATION(box->shortest),
                               DURATION(box->longest));
    if (box->slack >= 0) {
        g_string_append_printf(text, ", with %s%s of slack",
                               box->count > 1 || branch->slack_is_least ? "at least " : "",
                               DURATION(box->slack));
    } else if (box->count == 1 && box->tally.ns) {
        g_string_append(text, ", and ");
        // Only the last steps of a long life are kept.
        if (box->tally.ns < box->longest - box->longest / 10)
            g_string_append_printf(text, "in its last %s ", DURATION(box->tally.ns));
        append_deeds(text, names, &box->tally);
    }
}

// Whether a branch is much more, or much less, than the life of the actor that it ends in.
static bool is_chain(struct catalog *names, const struct box *box)
{
    if (box->kind != BOX_BRANCH || box->slack < 0 ||
        ((struct branch *)box->branches->pdata[0])->own_wait.actor)
        return false;
    int64_t born = catalog_actor(names, box->actor)->start, margin = box->longest / 3;
    return born < box->start - margin || born > box->start + margin;
}

// A shell that ends by becoming its last command has done all its own work under that one's name.
static bool precedes_exec(struct catalog *names, const struct box *box)
{
    enum { USUAL_LAUNCH_NS = 5 * MILLISECOND };
    return box->actor && box->tally.ns > USUAL_LAUNCH_NS &&
           !catalog_actor(names, box->actor)->is_task &&
           catalog_last_exec(names, box->actor) > box->end - box->tally.ns / 2;
}

char *box_sentence(struct catalog *names, const struct path *path, const struct box *box)
{
    GString *text = g_string_new(is_chain(names, box) ? "A chain that ends in " : NULL);
    if (box->kind == BOX_OTHER || box->kind == BOX_PART)
        g_string_printf(text,
                        box->critical ? "In %" G_GINT64_FORMAT " %s, the path"
                                      : "%" G_GINT64_FORMAT " %s",
                        box->count, !box->critical ? "other branches" : "short steps");
    else if (box->actor)
        append_actor(text, names, box->actor);
    else
        g_string_append(text, box->name);
    if (box->kind == BOX_REPEAT || box->kind == BOX_GROUP)
        g_string_append_printf(text,
                               box->actor && box->critical ? ", in %" G_GINT64_FORMAT " turns,"
                                                           : " ×%" G_GINT64_FORMAT,
                               box->count);

    if (!box->critical) {
        append_side(text, names, box);
    } else {
        g_string_append_c(text, ' ');
        append_deeds(text, names, &box->tally);
        if (precedes_exec(names, box))
            g_string_append(text, ", mostly before an exec gave it that name");
    }
    const struct via *via = path_via(path, box->via);
    for (int depth = 0; via && depth < 2; depth++, via = path_via(path, via->outer)) {
        g_string_append(text, depth ? ", and " : ", while ");
        append_via(text, names, via);
    }
    bool inferred = box->critical ? box->tally.inferred_ns > box->tally.ns / 2 : box->inferred_link;
    g_string_append(text, inferred ? " (inferred)." : ".");
    return g_string_free(text, false);
}

static bool is_loopback(const char *peer)
{
    return g_str_has_prefix(peer, "127.") || g_str_has_prefix(peer, "[::1]");
}

char *beyond_capture(struct catalog *names, const struct step *step)
{
    if (step->state != STATE_WAITING || step->flags & (STEP_TRANSIT | STEP_INTERRUPTED))
        return NULL;
    const struct actor *waker = step->waker ? catalog_actor(names, step->waker) : NULL;
    const struct resource *resource = catalog_resource(names, step->resource);
    if (waker && waker->role == ROLE_OUTSIDER && waker->pid)
        return g_strdup_printf("%s (pid %u); record with -p %u or -a to include it", waker->name,
                               waker->pid, waker->pid);
    if (waker && waker->role == ROLE_OUTSIDER)
        return g_strdup_printf("%s, in another PID namespace; record from there with -a",
                               waker->name);
    if (step->cause != CAUSE_SOCKET || !resource->peer || resource->peer_traced ||
        step->flags & STEP_UNENDED || (waker && waker->role == ROLE_TRACED))
        return NULL;
    if (resource->peer_pid)
        return g_strdup_printf("%s (pid %u); record with -p %u or -a to include it", resource->peer,
                               resource->peer_pid, resource->peer_pid);
    return g_strdup_printf(is_loopback(resource->peer)
                               ? "%s; record with -a, or its process with -p, to include it"
                               : "%s; if that is this machine, record with -a to include it",
                           resource->peer);
}
