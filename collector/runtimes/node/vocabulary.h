// What module/marks.cjs writes. A task's key is its number within its thread.
#pragma once

#include "collector/runtimes/marks.h"

enum node_mark {
    NODE_NAME = FIRST_OWN_MARK, // defines the name `number`. Text
    NODE_SPAWN,                 // number: its name. value: its parent. Its time may be well past
    NODE_RENAME,                // number: its name
    NODE_RUN,                   // how: a node_wake
    NODE_SUSPEND,               // how: a node_wait. number: its stack
    NODE_END,                   //
    NODE_JOIN,                  // how: the thread was doing nothing else
    NODE_FAILED,                // the module has stopped
};

enum node_wait {
    FOR_FUTURE,
    FOR_TURN,
    FOR_CHILD,
    FOR_TIMER,
    FOR_NEXT_CALL, // of a handle or an interval, which may be closed without any mark
    NODE_WAIT_COUNT
};

enum node_wake {
    BY_NOTHING,        // it had only its turn to wait for
    BY_TASK,           // value: when whatever the thread was running made it ready
    BY_CHILD,          // the same, and that has since ended
    BY_TIMER,          // value: when it was due
    BY_STREAM,         // a socket's or a pipe's callback
    BY_SOCKET_REQUEST, // a connect, a write or the like is complete
    BY_JOB,            // of the thread pool. number: a name for it
    BY_MESSAGE,        // on a MessagePort
    BY_LOOP,           // any other callback
};
