#include "collector/runtimes/erlang/tracer/terms.h"

enum { SUBTAG_MASK = 0x3f, SUBTAG_REFERENCE = 0x10, ALIAS_WORDS = 3, MOST_PARTS = 16 };

struct atoms atoms;

void atoms_init(struct env *env)
{
#define X(name, text) atoms.name = enif_make_atom(env, text);
    ATOMS(X)
#undef X
}

term tuple_element(term tuple, size_t place)
{
    return place <= tuple_size(tuple) ? words_of(tuple)[place] : 0;
}

term list_element(term list, size_t place)
{
    for (; place > 1 && is_cons(list); place--)
        list = words_of(list)[1];
    return is_cons(list) ? *words_of(list) : 0;
}

term alias_owner(term reference)
{
    bool is_alias =
        is_boxed(reference) && *words_of(reference) == (ALIAS_WORDS << 6 | SUBTAG_REFERENCE);
    return is_alias ? words_of(reference)[ALIAS_WORDS] : 0;
}

static uint64_t mix(uint64_t digest, uint64_t word)
{
    digest = (digest ^ word) * 0x9e3779b97f4a7c15U;
    return digest ^ digest >> 29;
}

// The other kind stands for a table or the like, and differs between copies.
static bool is_plain_reference(const term *words)
{
    return (words[0] & SUBTAG_MASK) == SUBTAG_REFERENCE && (uint32_t)words[1] == UINT32_MAX;
}

// Binaries and the like are left out, since a copy may be laid out differently.
// NOLINTNEXTLINE(misc-no-recursion): at most MOST_PARTS deep
static void look(struct glance *glance, term part, int *parts_left)
{
    if (--*parts_left < 0)
        return;
    const term *words = words_of(part);
    if (is_cons(part)) {
        look(glance, words[0], parts_left);
        look(glance, words[1], parts_left);
    } else if (!is_boxed(part)) {
        glance->digest = mix(glance->digest, part);
        if (is_pid(part) && !glance->reference)
            glance->pid = part;
    } else if (is_plain_reference(words)) {
        uint64_t reference = mix(mix(0, words[1]), words[2]) | 1;
        glance->digest = mix(glance->digest, reference);
        glance->reference = glance->reference ?: reference;
    } else {
        glance->digest = mix(glance->digest, tuple_size(part));
        for (size_t i = 1; i <= tuple_size(part) && *parts_left > 0; i++)
            look(glance, words[i], parts_left);
    }
}

struct glance glance_at(term message)
{
    struct glance glance = {.digest = 1};
    int parts_left = MOST_PARTS;
    look(&glance, message, &parts_left);
    return glance;
}
