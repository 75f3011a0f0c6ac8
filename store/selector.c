#include "store/selector.h"

#include <string.h>

enum { MOST_NEAR = 3, LONGEST_COMPARED = 96 };

static const struct {
    const char *prefix, *noun;
} kinds[] = {
    [SELECT_ACTOR] = {"actor:", "actor"},
    [SELECT_FUNCTION] = {"func:", "function"},
    [SELECT_LOCK] = {"lock:", "lock"},
    [SELECT_DELAY] = {"delay:", "injected delay"},
};

static const struct {
    const char *prefix;
    enum selector_kind kind;
} synonyms[] = {{"thread:", SELECT_ACTOR}, {"task:", SELECT_ACTOR}, {"function:", SELECT_FUNCTION}};

bool selector_parse(const char *text, struct selector *selector, GError **error)
{
    g_autofree char *whole = g_strstrip(g_strdup(text));
    const char *name = whole;
    selector->kind = SELECT_LOCK;
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_ascii_strncasecmp(whole, kinds[i].prefix, strlen(kinds[i].prefix)) == 0) {
            selector->kind = i;
            name += strlen(kinds[i].prefix);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++) {
        if (g_ascii_strncasecmp(whole, synonyms[i].prefix, strlen(synonyms[i].prefix)) == 0 &&
            whole[strlen(synonyms[i].prefix)] != ':') { // not a lock in `task::`
            selector->kind = synonyms[i].kind;
            name += strlen(synonyms[i].prefix);
        }
    }
    if (!*name && selector->kind != SELECT_DELAY)
        return fail_usage(error, "'%s' names nothing: write actor:NAME, func:NAME or lock:NAME",
                          text);
    selector->name = g_strchug(g_utf8_make_valid(name, -1));
    return true;
}

char *selector_text(struct selector selector)
{
    return g_strconcat(kinds[selector.kind].prefix, selector.name, NULL);
}

const char *selector_noun(enum selector_kind kind)
{
    return kinds[kind].noun;
}

char **split_amounts(const char *list)
{
    g_autofree char *valid = g_utf8_make_valid(list, -1);
    // GLib splits an empty text into nothing, which would pass for an empty list.
    return g_regex_split_simple("@[^@]*?\\K,(?=\\s*[-+0-9.][0-9.,]*[^,@<>()]*@)",
                                *valid ? valid : " ", 0, 0);
}

// Without its parameters, template arguments and Rust's closure suffixes.
static char *bare_function(const char *function)
{
    GString *bare = g_string_new(NULL);
    int depth = 0;
    for (const char *next = function; *next; next++) {
        depth += *next == '<' || *next == '(' || *next == '{';
        if (!depth)
            g_string_append_c(bare, *next);
        depth -= depth && (*next == '>' || *next == ')' || *next == '}');
    }
    if (g_str_has_suffix(bare->str, " const"))
        g_string_truncate(bare, bare->len - strlen(" const"));
    while (bare->len && bare->str[bare->len - 1] == ':')
        g_string_truncate(bare, bare->len - 1);
    return g_string_free(bare, false);
}

bool names_function(const char *wanted, const char *function)
{
    // GLib's patterns abort on broken UTF-8, which a symbol can be.
    bool is_text = g_utf8_validate(wanted, -1, NULL) && g_utf8_validate(function, -1, NULL);
    if (is_text ? g_pattern_match_simple(wanted, function) : strcmp(wanted, function) == 0)
        return true;
    if (!strstr(function, wanted) && !strchr(function, '<') && !strchr(function, '('))
        return false;
    g_autofree char *bare = bare_function(function);
    size_t start = strlen(bare) - strlen(wanted);
    if (g_str_has_suffix(bare, wanted) && (!start || strchr(":. /", bare[start - 1])))
        return true;
    // The compiler's own copies, such as `parse.constprop.0` and `parse.cold`.
    return g_str_has_prefix(bare, wanted) &&
           g_regex_match_simple("^(\\.(constprop|isra|part|cold|lto_priv|llvm)|\\.\\d+)+$",
                                bare + strlen(wanted), 0, 0);
}

struct near_names {
    char *wanted;
    char *names[MOST_NEAR]; // nearest first
    size_t distances[MOST_NEAR];
    GString *hint;
};

struct near_names *near_names_new(const char *wanted)
{
    struct near_names *near = g_new0(struct near_names, 1);
    near->wanted = g_ascii_strdown(wanted, (gssize)strnlen(wanted, LONGEST_COMPARED));
    near->hint = g_string_new(NULL);
    return near;
}

// The edits that turn `wanted` into some part of `name`, and then the length of the rest.
static size_t distance(const char *wanted, const char *name)
{
    size_t length = strnlen(name, LONGEST_COMPARED), row[LONGEST_COMPARED + 1] = {0};
    for (size_t i = 0; wanted[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (wanted[i] != g_ascii_tolower(name[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    size_t least = SIZE_MAX;
    for (size_t j = 0; j <= length; j++)
        least = MIN(least, row[j]);
    return least * (LONGEST_COMPARED + 1) + length;
}

void near_names_offer(struct near_names *near, const char *name)
{
    size_t far = distance(near->wanted, name), place = 0;
    for (; place < MOST_NEAR && near->names[place] && near->distances[place] <= far; place++)
        if (strcmp(near->names[place], name) == 0)
            return;
    if (place == MOST_NEAR)
        return;
    g_free(near->names[MOST_NEAR - 1]);
    for (size_t i = MOST_NEAR - 1; i > place; i--) {
        near->names[i] = near->names[i - 1];
        near->distances[i] = near->distances[i - 1];
    }
    near->names[place] = g_strdup(name);
    near->distances[place] = far;
}

const char *near_names_hint(struct near_names *near)
{
    g_string_truncate(near->hint, 0);
    for (size_t i = 0; i < MOST_NEAR && near->names[i]; i++) {
        bool is_last = i + 1 == MOST_NEAR || !near->names[i + 1];
        g_string_append_printf(near->hint, "%s%s%s",
                               !i        ? "; did you mean "
                               : is_last ? " or "
                                         : ", ",
                               near->names[i], is_last ? "?" : "");
    }
    return near->hint->str;
}

void near_names_free(struct near_names *near)
{
    if (!near)
        return;
    for (size_t i = 0; i < MOST_NEAR; i++)
        g_free(near->names[i]);
    g_string_free(near->hint, true);
    g_free(near->wanted);
    g_free(near);
}
