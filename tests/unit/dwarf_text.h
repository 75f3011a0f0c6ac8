// Debug information from text, so that a test changes its structure rather than its encoding.
//
// A line is an entry, indented by one space for each level below the unit, whose code starts at
// LOADED_AT. It has a tag and attributes: ` member name=x type=7`. `id=7` is what `type`, `discr`,
// `origin` and `sibling` refer to. Words that are not understood are skipped.
#pragma once

#include "tests/unit/elf_files.h"

struct module *module_described(const char *text);

// A Tokio task whose poll function is at LOADED_AT. Its future, `app::serve`, starts at byte 16.
// In state 3 that waits at line 7 for `app::query`, which in state 3 waits at line 9.
#define SUSPENDED_TASK(tag_type, tag)          \
    "function name=poll<T> pc=0 length=64\n"   \
    " parameter type=1\n"                      \
    " block pc=0 length=32\n"                  \
    "  variable type=2\n"                      \
    "  inlined origin=9 pc=0 length=8\n"       \
    "struct id=2\n"                            \
    " member type=3\n"                         \
    "struct id=3\n"                            \
    " parameter type=4\n"                      \
    "struct id=4 name=Cell<T>\n"               \
    " member type=1 at=16\n"                   \
    "base id=5 " tag_type "\n"                 \
    "namespace name=app\n"                     \
    " namespace name=serve\n"                  \
    "  struct id=1 name={async_fn_env#0}\n"    \
    "   variants discr=6\n"                    \
    "    member id=6 type=5 " tag "\n"         \
    "    variant value=3\n"                    \
    "     member type=7 line=7\n"              \
    "    variant\n"                            \
    "     member type=5\n"                     \
    "   struct id=7 name=Suspend0\n"           \
    "    member name=__awaitee type=8 at=32\n" \
    " namespace name=query\n"                  \
    "  function id=9 name=query\n"             \
    "  struct id=8 name={async_fn_env#0}\n"    \
    "   variants discr=10\n"                   \
    "    member id=10 type=5\n"                \
    "    variant value=3\n"                    \
    "     member type=11 line=9\n"             \
    "   struct id=11 name=Suspend0\n"
