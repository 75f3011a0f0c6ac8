#include "store/vocabulary.h"

#define WORD(name, word, meaning) word,

const char *cause_word(enum cause cause)
{
    static const char *const words[] = {CAUSES(WORD)};
    return cause < CAUSE_COUNT ? words[cause] : "unknown";
}

const char *context_word(enum context context)
{
    static const char *const words[] = {CONTEXTS(WORD)};
    return context < CONTEXT_COUNT ? words[context] : "none";
}

const char *state_word(enum state state)
{
    static const char *const words[] = {"running", "ready", "waiting", "unknown"};
    return state < STATE_COUNT ? words[state] : "unknown";
}
