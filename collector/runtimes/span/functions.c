#include "collector/runtimes/span/functions.h"

#include <string.h>

#include "collector/names.h"
#include "collector/runtimes/go/table.h"

enum { MOST_NEAR_NAMES = 5, LONGEST_COMPARED = 64 };

static bool is_word_character(char character)
{
    return g_ascii_isalnum(character) || character == '_' || character & 0x80;
}

static const char *after_brackets(const char *text)
{
    int depth = 0;
    do
        depth += !!strchr("<([", *text) - (strchr(">)]", *text) && text[-1] != '-');
    while (*++text && depth > 0);
    return text;
}

// Without parameters and template arguments. Brackets that begin a part hold a type, which stays:
// Rust's `<Cart as Priced>::total` is `Cart::total`, and Go's `shop.(*Cart).Total`
// `shop.Cart.Total`.
static char *plain_name(const char *name)
{
    GString *plain = g_string_new(NULL);
    for (const char *next = name; *next;) {
        bool begins_part = next == name || !is_word_character(next[-1]);
        if (g_str_has_suffix(plain->str, "operator") && !is_word_character(*next)) {
            size_t length = g_str_has_prefix(next, "()") ? 2 : strcspn(next, "(");
            g_string_append_len(plain, next, (gssize)length);
            break;
        }
        if (g_str_has_prefix(next, "(anonymous namespace)::"))
            next += strlen("(anonymous namespace)::");
        else if (g_str_has_prefix(next, " as "))
            next += strcspn(next, "<>");
        else if (*next == '(' && !begins_part && !strstr(after_brackets(next), "::"))
            break;
        else if (strchr("<([", *next) && (!begins_part || *next == '['))
            next = after_brackets(next);
        else if (strchr("<>()*& \t\n", *next))
            next++;
        else
            g_string_append_c(plain, *next++);
    }
    return g_string_free(plain, false);
}

// With a dot for every separator, and before the first part too.
static char *comparable(const char *plain)
{
    g_auto(GStrv) parts = g_strsplit_set(plain, ":./", 0);
    GString *text = g_string_new(NULL);
    for (char **part = parts; *part; part++)
        if (**part)
            g_string_append_printf(text, ".%s", *part);
    return g_string_free(text, false);
}

// Calls `visit` with each function whose symbol has `word` in it, since demangling is slow.
static void each_function(struct module *module, const char *word,
                          void (*visit)(struct function *function, void *data), void *data)
{
    struct go_table *table = go_table_of(module);
    struct go_function go;
    for (size_t i = 0; table && i < go_function_count(table); i++) {
        if (!go_function_numbered(table, i, &go) || go.is_wrapper || !strstr(go.name, word))
            continue;
        g_autofree char *name = plain_name(go.name);
        visit(&(struct function){go.start, go.end - go.start, name, true}, data);
    }
    const GArray *symbols = module_symbols(module);
    for (size_t i = 0; i < symbols->len; i++) {
        const struct symbol *symbol = &g_array_index(symbols, struct symbol, i);
        // A cold part is entered by a jump from the middle of its function.
        if (!symbol->is_function || !strstr(symbol->name, word) || strstr(symbol->name, ".cold") ||
            (table && go_function_at(table, symbol->address, &go)))
            continue;
        g_autofree char *readable = readable_name(symbol->name);
        g_autofree char *name = plain_name(readable);
        visit(&(struct function){symbol->address, symbol->size, name, false}, data);
    }
}

struct search {
    char *wanted;
    GArray *found;
    bool is_exact;
};

static void clear_function(void *function)
{
    g_free(((struct function *)function)->name);
}

static void keep_if_named(struct function *function, void *data)
{
    struct search *search = data;
    g_autofree char *name = comparable(function->name);
    bool is_exact = strcmp(name, search->wanted) == 0;
    if (!is_exact && (search->is_exact || !g_str_has_suffix(name, search->wanted)))
        return;
    if (is_exact && !search->is_exact)
        g_array_set_size(search->found, 0);
    search->is_exact = is_exact;
    GArray *found = search->found;
    // Aliases are neighbours.
    if (found->len &&
        g_array_index(found, struct function, found->len - 1).start == function->start)
        return;
    function->name = g_strdup(function->name);
    g_array_append_val(found, *function);
}

static char *wanted_name(const char *typed)
{
    g_autofree char *readable = readable_name(typed);
    g_autofree char *plain = plain_name(readable);
    return comparable(plain);
}

// The last part, if that is spelt the same in a mangled name.
static const char *word_of(const char *wanted)
{
    const char *last = strrchr(wanted, '.') ? strrchr(wanted, '.') + 1 : wanted;
    for (const char *next = last; *next; next++)
        if (!g_ascii_isalnum(*next) && *next != '_')
            return "";
    return last;
}

GArray *functions_named(struct module *module, const char *typed)
{
    g_autofree char *wanted = wanted_name(typed);
    struct search search = {wanted, g_array_new(false, false, sizeof(struct function)), false};
    g_array_set_clear_func(search.found, clear_function);
    if (*wanted)
        each_function(module, word_of(wanted), keep_if_named, &search);
    return search.found;
}

static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_COMPARED + 1], length = strnlen(b, LONGEST_COMPARED);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t changed = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

struct nearness {
    const char *word;
    GHashTable *distances; // name -> 1 + how far it is
};

static void keep_if_near(struct function *function, void *data)
{
    struct nearness *nearness = data;
    g_autofree char *name = comparable(function->name);
    const char *last = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    size_t distance = edit_distance(last, nearness->word);
    if (distance <= (strlen(nearness->word) + 2) / 4 || strcasestr(name, nearness->word))
        g_hash_table_insert(nearness->distances, g_strdup(function->name),
                            GSIZE_TO_POINTER(distance + 1));
}

static int by_distance(const void *left, const void *right, void *distances)
{
    int a = GPOINTER_TO_INT(g_hash_table_lookup(distances, left));
    return a - GPOINTER_TO_INT(g_hash_table_lookup(distances, right)) ?: strcmp(left, right);
}

char *nearest_names(GPtrArray *modules, const char *typed)
{
    g_autofree char *wanted = wanted_name(typed);
    g_autoptr(GHashTable) distances = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct nearness nearness = {*wanted ? strrchr(wanted, '.') + 1 : wanted, distances};
    for (size_t i = 0; *wanted && i < modules->len; i++)
        each_function(modules->pdata[i], "", keep_if_near, &nearness);
    g_autoptr(GList) names =
        g_list_sort_with_data(g_hash_table_get_keys(distances), by_distance, distances);
    GString *text = g_string_new(NULL);
    GList *name = names;
    for (int i = 0; name && i < MOST_NEAR_NAMES; i++, name = name->next)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (char *)name->data);
    return g_string_free(text, !names);
}
