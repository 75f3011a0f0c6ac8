// One mark, as a module inside a process writes it.
#pragma once

#include <stdint.h>

enum {
    MARK_HELLO, // a thread's first
    MARK_TEXT,  // a piece of the next mark's text. how: it is the first
    MARK_FRAME, // defines the stack `number`. key: its caller. value: line. how: library.
                // Text: the function, a newline and the file
    FIRST_OWN_MARK
};

struct mark {
    uint8_t kind, how;
    uint32_t number;
    uint64_t ts, key, value;
};

enum { MARK_TEXT_OFFSET = 2 };
