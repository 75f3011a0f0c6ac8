// A scene is one wait: a thread named after the scene blocks, and one named "waker" releases it.
// The waker reports, as "SCENE.blocked", a moment at which the other was waiting.
#pragma once

#include <stdatomic.h>

#include "workload.h"

struct scene {
    const char *name;
    void (*prepare)(void); // on the waker's thread; may be NULL
    void (*wait)(void);
    void (*wake)(void);
};

static const struct scene *scene;
static _Atomic pid_t waiter_tid;
static pthread_t waiter_thread, waker_thread;

static void *be_waiter(void *unused)
{
    name_thread(scene->name);
    waiter_tid = gettid();
    scene->wait();
    return unused;
}

static void *be_waker(void *unused)
{
    name_thread("waker");
    waker_thread = pthread_self();
    waiter_tid = 0;
    if (scene->prepare)
        scene->prepare();
    waiter_thread = start_thread(be_waiter, NULL);
    while (!waiter_tid)
        sleep_ms(1);
    // Twice, since a buffer may fill in stages.
    for (int i = 0; i < 2; i++) {
        await_state(waiter_tid, 'S');
        sleep_ms(5);
    }
    report(scene->name, "blocked", now_ns());
    report(scene->name, "waker", gettid());
    scene->wake();
    pthread_join(waiter_thread, NULL);
    return unused;
}

static inline void play(const struct scene *scenes, size_t count)
{
    for (scene = scenes; scene < scenes + count; scene++)
        pthread_join(start_thread(be_waker, NULL), NULL);
}
