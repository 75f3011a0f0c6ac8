#include "tests/unit/script.h"

#include <string.h>

#include "store/id_map.h"
#include "store/trace.h"
#include "tests/unit/fixture.h"

// Events written with the same time keep their order.
enum { NS_BETWEEN_SIMULTANEOUS = 8 };

struct script {
    struct writer *writer;
    GHashTable *actors, *resources; // name -> id
    GHashTable *used_times;         // time -> how many events have it
    const char *line;
};

char **split_words(const char *line)
{
    g_autofree char *code = g_strndup(line, strcspn(line, "#"));
    char **words = g_strsplit(code, " ", -1), **kept = words;
    for (char **word = words; *word; word++) {
        if (**word)
            *kept++ = *word;
        else
            g_free(*word);
    }
    *kept = NULL;
    return words;
}

int64_t parse_time(const char *word)
{
    char *end;
    double ms = g_ascii_strtod(word, &end);
    require(end != word && !*end, "'%s' is not a time", word);
    return (int64_t)(ms * 1000 + 0.5) * 1000; // NOLINT(bugprone-incorrect-roundings): not negative
}

static uint32_t parse_number(const char *word)
{
    guint64 number = 0;
    require(g_ascii_string_to_unsigned(word, 10, 0, UINT32_MAX, &number, NULL),
            "'%s' is not a number", word);
    return number;
}

static uint32_t declare(struct script *script, struct actor_description actor)
{
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(script->actors, actor.name));
    if (id)
        return id;
    actor.pid = actor.role == ROLE_TRACED ? 100 : 200;
    actor.tid = actor.runtime ? 0 : actor.pid + g_hash_table_size(script->actors);
    id = writer_actor(script->writer, &actor);
    g_hash_table_insert(script->actors, g_strdup(actor.name), GUINT_TO_POINTER(id));
    return id;
}

static uint32_t actor_named(struct script *script, const char *name)
{
    return declare(script, (struct actor_description){.name = name});
}

static uint32_t resource_named(struct script *script, const char *name)
{
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(script->resources, name));
    if (!id) {
        id = writer_resource(script->writer, name);
        g_hash_table_insert(script->resources, g_strdup(name), GUINT_TO_POINTER(id));
    }
    return id;
}

static enum cause cause_named(const char *word)
{
    for (int cause = 1; cause < CAUSE_COUNT; cause++)
        if (g_str_equal(word, cause_word(cause)))
            return cause;
    return CAUSE_NONE;
}

static enum context courier_named(const char *word)
{
    for (int context = CONTEXT_TIMER; context < CONTEXT_COUNT; context++)
        if (g_str_equal(word, context_word(context)))
            return context;
    return CONTEXT_THREAD;
}

static uint32_t flag_named(const char *word)
{
    static const struct {
        const char *word;
        enum event_flag flag;
    } flags[] = {
        {"for-room", EVENT_FOR_ROOM},
        {"any", EVENT_ANY},
        {"again", EVENT_AGAIN},
        {"snapshot", EVENT_SNAPSHOT},
        {"by-send", EVENT_BY_SEND},
        {"on-behalf", EVENT_ON_BEHALF},
        {"empty", EVENT_EMPTY},
        {"opening", EVENT_OPENING},
        {"closing", EVENT_CLOSING},
        {"unknown-length", EVENT_UNKNOWN_LENGTH},
        {"awaited", EVENT_AWAITED},
        {"task", EVENT_TASK},
        {"joinable", EVENT_JOINABLE},
        {"broadcast", EVENT_BROADCAST},
        {"throttled", EVENT_THROTTLED},
        {"idle", EVENT_IDLE},
        {"interrupted", EVENT_INTERRUPTED},
        {"likely", EVENT_LIKELY},
        {"retry", EVENT_RETRY},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        if (g_str_equal(word, flags[i].word))
            return flags[i].flag;
    return 0;
}

static void read_options(struct script *script, char **words, struct event *event)
{
    for (; *words; words++) {
        const char *word = *words, *value = strchr(word, '=');
        if (flag_named(word)) {
            event->flags |= flag_named(word);
        } else if (cause_named(word)) {
            event->cause = cause_named(word);
        } else if (g_str_has_prefix(word, "on=")) {
            event->resource = resource_named(script, value + 1);
        } else if (g_str_has_prefix(word, "other=")) {
            event->other = actor_named(script, value + 1);
        } else if (g_str_has_prefix(word, "cpu=")) {
            event->cpu = parse_number(value + 1);
        } else if (g_str_has_prefix(word, "stack=")) {
            event->stack = parse_number(value + 1);
        } else if (g_str_has_prefix(word, "due=") || g_str_has_prefix(word, "since=")) {
            event->value = parse_time(value + 1);
        } else {
            require(g_str_has_prefix(word, "at="), "'%s' in: %s", word, script->line);
            event->value = parse_number(value + 1);
            event->flags |= EVENT_POSITIONED;
        }
    }
}

// `name>` runs from a socket's client to its server, and `name<` back. Anything else is a pipe.
static void read_channel(struct script *script, const char *name, struct event *event)
{
    g_autofree char *reverse = g_strdup(name);
    char *direction = strpbrk(reverse, "<>");
    event->resource = resource_named(script, name);
    event->cause = direction ? CAUSE_SOCKET : CAUSE_PIPE;
    if (!direction)
        return;
    event->flags |= (*direction == '>') == (event->kind == EVENT_CONSUME) ? EVENT_SERVER : 0;
    *direction = *direction == '>' ? '<' : '>';
    event->reverse = resource_named(script, reverse);
}

enum form { ALONE, WITH_OTHER, UPON_OTHER, WITH_BYTES, WITH_LOCK, WITH_TIME, WITH_TIMER };

static const struct verb {
    const char *word;
    enum event_kind kind;
    enum form form;
    enum cause cause;
} verbs[] = {
    {"awaits", EVENT_HELD_BY, WITH_OTHER, 0},
    {"contended", EVENT_CONTENDED, WITH_LOCK, 0},
    {"spawn", EVENT_SPAWN, UPON_OTHER, 0},
    {"run", EVENT_RUN, ALONE, 0},
    {"poll", EVENT_RUN, UPON_OTHER, 0},
    {"wait", EVENT_SUSPEND, ALONE, 0},
    {"yield", EVENT_SUSPEND, ALONE, CAUSE_CPU},
    {"wake", EVENT_WAKE, UPON_OTHER, 0},
    {"due", EVENT_DUE, WITH_TIME, 0},
    {"send", EVENT_SEND, WITH_BYTES, 0},
    {"sent", EVENT_SENT, WITH_BYTES, 0},
    {"arrive", EVENT_ARRIVE, WITH_BYTES, 0},
    {"read", EVENT_CONSUME, WITH_BYTES, 0},
    {"join", EVENT_CONSUME, WITH_OTHER, 0},
    {"polled", EVENT_POLLED, ALONE, 0},
    {"acquire", EVENT_ACQUIRE, WITH_LOCK, 0},
    {"release", EVENT_RELEASE, WITH_LOCK, 0},
    {"exit", EVENT_EXIT, ALONE, 0},
    {"frees", EVENT_HELD, WITH_BYTES, 0},
    {"held-since", EVENT_TURN, WITH_TIME, 0},
    {"lost-until", EVENT_GAP, WITH_TIME, 0},
    {"set-timer", EVENT_SEND, WITH_TIMER, CAUSE_TIMER},
    {"take-timer", EVENT_CONSUME, WITH_TIMER, CAUSE_TIMER},
};

static const struct verb *verb_named(const struct script *script, const char *word)
{
    for (size_t i = 0; word && i < G_N_ELEMENTS(verbs); i++)
        if (g_str_equal(word, verbs[i].word))
            return &verbs[i];
    fail_test(__FILE__, __LINE__, "no verb in: %s", script->line);
}

static void write_event(struct script *script, int64_t ts, char **words)
{
    const struct verb *verb = verb_named(script, words[0] ? words[1] : NULL);
    unsigned operands = verb->form == ALONE ? 0 : verb->form == WITH_BYTES ? 2 : 1;
    require(g_strv_length(words) >= 2 + operands, "too few words in: %s", script->line);
    uint64_t earlier = id_map_number(script->used_times, ts);
    id_map_put_number(script->used_times, ts, earlier + 1);
    struct event event = {.ts = ts + (int64_t)earlier * NS_BETWEEN_SIMULTANEOUS,
                          .kind = verb->kind,
                          .cause = verb->cause};
    enum context context = courier_named(words[0]);
    bool has_actor =
        context == CONTEXT_THREAD && verb->kind != EVENT_GAP && verb->kind != EVENT_TURN;
    event.actor = has_actor ? actor_named(script, words[0]) : 0;
    event.context = verb->kind == EVENT_WAKE ? context : CONTEXT_NONE;
    event.bytes = verb->kind == EVENT_GAP;
    read_options(script, words + 2 + operands, &event);
    switch (verb->form) {
    case ALONE:
        break;
    case WITH_OTHER:
        event.other = actor_named(script, words[2]);
        break;
    case UPON_OTHER:
        event.flags |= verb->kind == EVENT_RUN ? EVENT_TASK : 0;
        event.other = event.actor ?: event.other;
        event.actor = declare(script, (struct actor_description){
                                          .name = words[2],
                                          .runtime = event.flags & EVENT_TASK ? "test" : NULL,
                                          .parent = verb->kind == EVENT_SPAWN ? event.other : 0});
        break;
    case WITH_BYTES:
        read_channel(script, words[2], &event);
        event.bytes = parse_number(words[3]);
        break;
    case WITH_LOCK:
        event.resource = resource_named(script, words[2]);
        break;
    case WITH_TIMER:
        event.bytes = parse_number(words[2]);
        break;
    case WITH_TIME:
        event.value = parse_time(words[2]);
        break;
    }
    writer_event(script->writer, &event);
}

static void write_line(struct script *script, const char *line, int64_t offset)
{
    g_auto(GStrv) words = split_words(line);
    script->line = line;
    if (!words[0])
        return;
    require(words[1], "too few words in: %s", line);
    if (g_str_equal(words[0], "outsider")) {
        declare(script, (struct actor_description){.name = words[1], .role = ROLE_OUTSIDER});
    } else if (g_str_equal(words[0], "capture")) {
        require(words[2], "too few words in: %s", line);
        int64_t value = g_str_has_suffix(words[1], "_ns") ? parse_time(words[2])
                                                          : actor_named(script, words[2]);
        trace_set(writer_db(script->writer), words[1], DB_INT(value));
    } else {
        g_autofree char *rest = g_strjoinv(" ", words + 1);
        g_auto(GStrv) events = g_strsplit(rest, ";", -1);
        for (char **text = events; *text; text++) {
            g_auto(GStrv) event = split_words(*text);
            write_event(script, parse_time(words[0]) + offset, event);
        }
    }
}

// Returns how many lines the block has, with its `repeat` and `end`.
static size_t write_repeat(struct script *script, char **lines, size_t count)
{
    g_auto(GStrv) words = split_words(lines[0]);
    size_t end = 1;
    while (end < count && !g_str_equal(lines[end], "end"))
        end++;
    require(g_strv_length(words) == 4 && end < count, "bad block: %s", lines[0]);
    for (uint32_t pass = 0; pass < parse_number(words[1]); pass++) {
        g_autofree char *number = g_strdup_printf("%u", pass + 1);
        for (size_t i = 1; i < end; i++) {
            g_autoptr(GString) line = g_string_new(lines[i]);
            g_string_replace(line, "$", number, 0);
            write_line(script, line->str, pass * parse_time(words[3]));
        }
    }
    return end + 1;
}

void write_script(struct writer *writer, char **lines, size_t count)
{
    g_autoptr(GHashTable) actors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) resources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) used_times = id_map_new(NULL);
    struct script script = {writer, actors, resources, used_times, NULL};
    for (size_t i = 0; i < count;) {
        if (g_str_has_prefix(lines[i], "repeat "))
            i += write_repeat(&script, lines + i, count - i);
        else
            write_line(&script, lines[i++], 0);
    }
}
