// Stalls with a known cause: `stall SCENE broken|fixed`.
#pragma once

#include <stdatomic.h>

#include "../workload.h"

typedef void scene_function(bool broken);

// calls.c
scene_function serial_calls, worker_pool, semaphore_pool, connection_pool, straggler, repeated_join,
    delayed_ack, busy_server, idle_server;
// threads.c
scene_function cpu_starved, cpu_bursts, back_pressure, thundering_herd, hot_mutex, one_arena,
    held_across_call, long_reader;

// Starts `count` threads, each given its number, and joins them.
static inline void run_threads(void *(*run)(void *), long count)
{
    pthread_t threads[64];
    CHECK(count <= (long)COUNT(threads));
    for (long i = 0; i < count; i++)
        threads[i] = start_thread(run, (void *)i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}
