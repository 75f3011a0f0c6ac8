// Two contended locks. `gate_lock` limits the run. `crowd_lock` has far more summed waiting, but
// nobody needs its threads.
#include "../workload.h"

enum { CROWD = 8, TURNS = 5, TURN_MS = 10 };

static pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t crowd_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t gate_is_shut;

static void *jostle(void *unused)
{
    name_thread("crowd");
    while (true) {
        pthread_mutex_lock(&crowd_lock);
        sleep_ms(2);
        pthread_mutex_unlock(&crowd_lock);
        sleep_ms(1);
    }
    return unused;
}

static void *keep_gate(void *main_tid)
{
    name_thread("keeper");
    pthread_mutex_lock(&gate_lock);
    pthread_barrier_wait(&gate_is_shut);
    await_state(*(pid_t *)main_tid, 'S');
    sleep_ms(TURN_MS);
    pthread_mutex_unlock(&gate_lock);
    return NULL;
}

int main(void)
{
    pid_t tid = getpid();
    int64_t waited = 0;
    pthread_barrier_init(&gate_is_shut, NULL, 2);
    for (int i = 0; i < CROWD; i++)
        start_thread(jostle, NULL);
    for (int i = 0; i < TURNS; i++) {
        pthread_detach(start_thread(keep_gate, &tid));
        pthread_barrier_wait(&gate_is_shut);
        int64_t start = now_ns();
        pthread_mutex_lock(&gate_lock);
        waited += now_ns() - start;
        pthread_mutex_unlock(&gate_lock);
    }
    report("gate", "waited", waited);
    return EXIT_SUCCESS;
}
