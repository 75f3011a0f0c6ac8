// The marks that the tracer inside the emulator writes. In each, `number` is a process's serial
// number unless it says otherwise. Threads are numbered too, each by its MARK_HELLO.
#pragma once

#include "collector/runtimes/mark.h"

enum {
    ERLANG_SPAWN = FIRST_OWN_MARK, // text: its name
    ERLANG_FOUND,                  // it is older than the tracer. how: it is waiting. Text too
    ERLANG_RENAME,                 // how: enum name_rank. Text too
    ERLANG_RUN,                    // how: enum waking. value: when its timer was due
    ERLANG_TAKE, // a message. how: enum message_role. key: see `origin_key`. value: when it was
                 // sent
    ERLANG_PORT, // a port, on the thread `key`, worked from `ts` until `value` on what woke it
    ERLANG_STOP, // how: it waits, rather than stays ready. key: its stack
    ERLANG_END,  // how: it halts the emulator
    ERLANG_WITHDRAWN, // how: for a restart, rather than for the program's own tracer
};

enum name_rank { BY_SPAWN, BY_INITIAL_CALL, BY_REGISTRATION };

enum waking {
    WAS_READY, // or another mark tells what woke it
    WOKEN_BY_UNKNOWN,
    WOKEN_BY_TIMER,
    WOKEN_BY_POLLER,
};

enum message_role {
    IS_PLAIN,
    IS_CALL,
    IS_REPLY,
    IS_OBITUARY, // from a monitor or a link
    MESSAGE_ROLES,
    ENDED_WAIT = 0x80, // added to any of them
};

static inline uint64_t origin_key(uint32_t process, uint32_t thread)
{
    return (uint64_t)process << 32 | thread;
}
