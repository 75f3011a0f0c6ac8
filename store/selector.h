// How a person names an actor, a function or a lock, and what to say when that names nothing.
#pragma once

#include "store/db.h"

enum selector_kind { SELECT_ACTOR, SELECT_FUNCTION, SELECT_LOCK, SELECT_DELAY };

struct selector {
    enum selector_kind kind;
    char *name;
};

// Takes `actor:NAME`, `func:NAME`, `lock:NAME`, a bare name, which is a lock's, or `delay:`.
bool selector_parse(const char *text, struct selector *selector, GError **error);
// `actor:NAME`, for g_free().
char *selector_text(struct selector selector);
// `actor`, `function`, `lock` or `injected delay`.
const char *selector_noun(enum selector_kind kind);

// Splits `AMOUNT@SELECTOR,AMOUNT@SELECTOR`. A comma that no amount follows is part of a name.
char **split_amounts(const char *list);

// Whether `wanted` is the function's name, with or without its scope and parameters, or a pattern
// with `*` for it.
bool names_function(const char *wanted, const char *function);

// Collects the few names that are most like one that was not found.
struct near_names;
struct near_names *near_names_new(const char *wanted);
void near_names_offer(struct near_names *near, const char *name);
// "; did you mean a, b or c?", or "" if none was offered. It lives as long as `near`.
const char *near_names_hint(struct near_names *near);
void near_names_free(struct near_names *near);

typedef struct near_names near_names_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(near_names_t, near_names_free)
