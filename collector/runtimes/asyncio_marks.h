// What the extension in asyncio_native/ writes. A task's key is its address.
#pragma once

#include "collector/runtimes/mark.h"

// MARK_HELLO has key: the thread's tid. value: the code type. how: the minor version. Text: the
// standard library's folder.
enum mark_kind {
    MARK_SPAWN = FIRST_OWN_MARK, // text: its name
    MARK_ADOPT,                  // the same, for a task whose start was not seen
    MARK_NAME,                   // text
    MARK_RUN,                    //
    MARK_SUSPEND,                // how: a wait_kind. number: its stack. value: the lock or the like
    MARK_WAKE,    // how: a wake_kind. Its time is that of the first cause, which may be well past
    MARK_END,     //
    MARK_JOIN,    // the loop was being run until this task ended
    MARK_COLLECT, // when it next runs, it takes the result of the task `value`
    MARK_HOLD,    // what the thread is running takes the lock `value`, or with `how` 0 releases it
    MARK_UNOBSERVED, // from asyncio_hooks.py, which could not load the extension
};

enum wait_kind {
    FOR_FUTURE,
    FOR_TURN,
    FOR_SLEEP,
    FOR_CHILD,
    FOR_DRAINING,   // of a socket or pipe
    FOR_CONNECTION, // text: the address
    FOR_LOCK,
    FOR_SEMAPHORE,
    FOR_ITEM,
    FOR_ROOM,
    FOR_EVENT,
    FOR_CONDITION,
    WAIT_KIND_COUNT
};

enum wake_kind {
    BY_THREAD,        // value: that thread's key
    BY_TIMER,         // value: when it was due
    BY_IO,            // value: a time before the loop's callback began
    BY_CANCELLING = 4 // added to any of them
};
